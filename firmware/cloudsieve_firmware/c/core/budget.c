#include "budget.h"

#include "budget_forecast.h"
#include "kernels.h"

#define MAX_GAIN (8 * GAIN_STEPS) /* No sub-band's gain, or its inverse, comes near 2^8. */

struct coding {
    struct scene_fields fields;
    uint32_t is_finest;
};

struct budget {
    uint32_t checksum; /* of all that follows */
    struct demand demand;
    struct scene_fields asked;
    struct coding current, following;
    int64_t stored_bytes, room, max_room; /* The finest coding may have the preview's bytes too. */
    unsigned first_row, next_row, runs;
    bool is_kept, has_bound, is_exact, blanks, coarsens, is_finest_tried, keeps_preview;
    struct cell_sums sums;
    struct forecast forecast;
};

size_t budget_memory_bytes(const struct scene_fields *scene)
{
    const struct forecast *forecast;
    return offsetof(struct budget, forecast.costs) + scene->bands * sizeof forecast->costs[0];
}

static uint32_t checksum_of(const struct budget *budget, const struct scene_fields *scene)
{
    return sum_words(&budget->checksum + 1, budget_memory_bytes(scene) / 4 - 1);
}

static int64_t share_of(uint32_t size, unsigned share)
{
    return (wide_product(size, share) + SHARE_UNITS - 1) / SHARE_UNITS;
}

static unsigned kept_resolutions(const struct scene_fields *scene)
{
    return scene->levels + 1 - scene->omitted_resolutions;
}

static int64_t kept_bytes(const struct scene_fields *scene, const uint32_t queues[QUEUES])
{
    int64_t size = kept_resolutions(scene) ? queues[0] : 0;
    for (unsigned resolution = 0; resolution < kept_resolutions(scene); resolution++)
        size += queues[1 + resolution];
    return size;
}

static void make_asked(const struct budget *budget, struct coding *coding)
{
    coding->fields = budget->asked;
    coding->is_finest = false;
}

static void make_finest(const struct budget *budget, struct coding *coding)
{
    make_asked(budget, coding);
    coding->is_finest = true;
    for (unsigned band = 0; band < MAX_BANDS; band++)
        coding->fields.band[band].max_error = 0;
}

/* Whether the finest coding is untried, and its empty packets at least would fit. */
static bool finest_could_fit(const struct budget *budget)
{
    int64_t framing = 0;
    for (unsigned resolution = 0; resolution <= budget->asked.levels; resolution++)
        framing += budget->forecast.framing[resolution];
    return !budget->is_finest_tried && framing <= budget->max_room;
}

static int64_t finest_size(const struct budget *budget)
{
    int64_t size = 0;
    for (unsigned resolution = 0; resolution <= budget->asked.levels; resolution++)
        size += budget->forecast.bases[resolution] +
                forecast_payload(&budget->forecast, &budget->asked, resolution);
    return size;
}

static void drop_every_plane(struct budget *budget, unsigned kept)
{
    struct scene_fields *fields = &budget->following.fields;
    make_asked(budget, &budget->following);
    fields->cloud_floor = budget->coarsens * CLOUD_FLOOR;
    fields->omitted_resolutions = fields->levels + 1 - kept;
    for (unsigned band = 0; band < fields->bands; band++) {
        memset(fields->band[band].dropped, max_dropped(fields), subbands(fields));
        fields->band[band].blank_value =
            budget->blanks ? forecast_blank_value(&budget->sums, fields, band) : 0;
    }
}

/* Restores each plane that fits, those that remove most error first. True if any did not fit. */
static bool restore_planes(struct budget *budget, int64_t spare_bytes)
{
    struct scene_fields *fields = &budget->following.fields;
    unsigned row = fields->wavelet * (MAX_LEVELS - MIN_LEVELS + 1) + fields->levels - MIN_LEVELS;
    const int8_t *gains = &subband_gains[row * SUBBANDS];
    int64_t spare = spare_bytes * BYTE_UNITS;
    bool is_full = false;
    for (int step = MAX_GAIN + GAIN_STEPS * MAX_DROPPED_PLANES; step > -MAX_GAIN; step--)
        for (unsigned band = 0; band < fields->bands; band++) {
            uint8_t *dropped = fields->band[band].dropped;
            int own_step = step - (fields->colour_transform && band < 3 ? colour_gains[band] : 0);
            for (unsigned subband = 0; subband < subbands(fields); subband++) {
                int plane = dropped[subband] - 1;
                if (gains[subband] + GAIN_STEPS * plane != own_step ||
                    plane < budget->asked.band[band].dropped[subband] ||
                    resolution_of(fields, subband) >= kept_resolutions(fields))
                    continue;
                uint32_t cost = budget->forecast.costs[band][subband][plane];
                if (cost <= spare) {
                    dropped[subband] = plane;
                    spare -= cost;
                } else {
                    is_full = true;
                }
            }
        }
    return is_full;
}

/* False if not even the low-pass band fits. */
static bool plan_lossy(struct budget *budget)
{
    const struct forecast *forecast = &budget->forecast;
    for (unsigned kept = budget->asked.levels + 1; kept; kept--) {
        int64_t spare = budget->room - share_of(budget->room, margin_shares[budget->runs]);
        for (unsigned resolution = 0; resolution < kept; resolution++)
            spare -= forecast->bases[resolution];
        if (spare < 0)
            continue;
        drop_every_plane(budget, kept);
        bool is_full = restore_planes(budget, spare);
        /* A resolution of nearly empty packets is not worth their framing. */
        bool is_sparse = 2 * forecast_payload(forecast, &budget->following.fields, kept - 1) <
                         forecast->framing[kept - 1];
        if (!(is_sparse && is_full && kept > 1))
            return true;
    }
    drop_every_plane(budget, 0);
    return false;
}

static void plan_following(struct budget *budget)
{
    int64_t hoped = budget->max_room + share_of(budget->max_room, HOPE_SHARE);
    bool could_fit = finest_could_fit(budget);
    if ((could_fit && finest_size(budget) <= hoped) || (!plan_lossy(budget) && could_fit))
        make_finest(budget, &budget->following);
}

static void finish(struct budget *budget, int64_t size)
{
    budget->demand.want = WANT_DONE;
    budget->keeps_preview = size + budget->stored_bytes <= budget->asked.max_bytes;
}

static void try_following(struct budget *budget)
{
    budget->current = budget->following;
    budget->demand = (struct demand){.want = WANT_SIZES};
    if (!kept_resolutions(&budget->current.fields))
        finish(budget, 0);
}

static bool is_stuck(const struct budget *budget)
{
    const uint8_t *current = (const void *)&budget->current;
    const uint8_t *following = (const void *)&budget->following;
    for (size_t at = 0; at < sizeof budget->current; at++)
        if (current[at] != following[at])
            return false;
    return true;
}

/* The fewest planes that any sub-band of a resolution drops beyond those asked for. */
static unsigned min_extra_dropped(const struct budget *budget, unsigned resolution)
{
    const struct scene_fields *fields = &budget->current.fields;
    int planes = MAX_DROPPED_PLANES;
    for (unsigned band = 0; band < fields->bands; band++)
        for (unsigned subband = 0; subband < subbands(fields); subband++)
            if (resolution_of(fields, subband) == resolution)
                planes = min(planes, fields->band[band].dropped[subband] -
                                         budget->asked.band[band].dropped[subband]);
    return planes;
}

/* Whether either of two low estimates of its extra bytes fits beside this run's `size`. One is a
 * quarter of the forecast. The other gives each coefficient that was sent a bit for each dropped
 * plane, and takes it to have 16 already; it counts unless the forecast is far. */
static bool finest_is_near(const struct budget *budget, int64_t size, const uint32_t queues[QUEUES])
{
    int64_t slack = budget->max_room - size, expected = finest_size(budget), extra = 0;
    if (expected <= size + 4 * slack + (budget->max_room >> 4))
        return true;
    if (expected > budget->max_room + (budget->max_room >> 1) + FORECAST_NOISE_BYTES)
        return false;
    for (unsigned resolution = 0; resolution <= budget->asked.levels; resolution++) {
        uint32_t framing = budget->forecast.framing[resolution], sent = queues[1 + resolution];
        if (resolution >= kept_resolutions(&budget->current.fields))
            extra += framing;
        else if (sent > framing)
            extra += wide_product(sent - framing, min_extra_dropped(budget, resolution)) >> 4;
    }
    return extra <= slack;
}

static void settle_or_retry(struct budget *budget, int64_t size, const uint32_t queues[QUEUES])
{
    plan_following(budget);
    bool is_enough = size + budget->stored_bytes >= share_of(budget->asked.max_bytes, ENOUGH_SHARE);
    if (size > budget->room || !(is_enough || is_stuck(budget) || budget->runs >= PATIENT_RUNS))
        try_following(budget);
    else if (finest_could_fit(budget) && finest_is_near(budget, size, queues))
        make_finest(budget, &budget->current);
    else
        finish(budget, size);
}

static void count_run(struct budget *budget, const uint32_t queues[QUEUES])
{
    struct coding *current = &budget->current;
    int64_t size = kept_bytes(&current->fields, queues);
    budget->runs++;
    budget->is_finest_tried |= current->is_finest;
    bool is_bounded = budget->has_bound || budget->is_exact;
    if ((current->is_finest && size <= budget->max_room) || (is_bounded && !current->is_finest)) {
        finish(budget, size);
    } else if (is_bounded) {
        make_asked(budget, current);
    } else if (budget->runs == MAX_BUDGET_RUNS) {
        for (; size > budget->room; size = kept_bytes(&current->fields, queues))
            current->fields.omitted_resolutions++;
        finish(budget, size);
    } else {
        forecast_correct(&budget->forecast, &current->fields, queues);
        settle_or_retry(budget, size, queues);
    }
}

/* Cells from one sampled cell to the next. The first is half a step in. */
static unsigned sampling_step(unsigned cells, unsigned max_count)
{
    return quotient(cells + max_count - 1, max_count);
}

/* Demands the next row of sampled cells or, after the last, the first run. */
static void demand_cells(struct budget *budget)
{
    const struct scene_fields *scene = &budget->asked;
    unsigned rows = ceil_shift(scene->height, scene->levels);
    unsigned columns = ceil_shift(scene->width, scene->levels);
    unsigned down = sampling_step(rows, MAX_SAMPLED_ROWS);
    unsigned across = sampling_step(columns, MAX_SAMPLED_COLUMNS);
    unsigned row = down / 2 + down * budget->next_row++;
    if (row < rows) {
        budget->demand = (struct demand){WANT_SAMPLED_CELLS, budget->first_row + row, across,
                                         sampling_step(columns - across / 2, across)};
        return;
    }
    forecast_init(&budget->forecast, scene, &budget->sums);
    plan_following(budget);
    try_following(budget);
}

void budget_begin(struct budget *budget, const struct begin *begin,
                  const struct verdict_fields *verdict, uint32_t stored_bytes,
                  uint32_t preview_bytes)
{
    const struct scene_fields *scene = &begin->scene;
    memset(budget, 0, budget_memory_bytes(scene));
    memcpy(&budget->asked, scene, sizeof *scene);
    make_asked(budget, &budget->current);
    budget->stored_bytes = stored_bytes;
    int64_t room = scene->max_bytes - budget->stored_bytes, max_room = room + preview_bytes;
    budget->room = room > 0 ? room : 0;
    budget->max_room = max_room > 0 ? max_room : 0;
    budget->first_row = begin->above >> scene->levels;
    for (unsigned band = 0; band < scene->bands; band++)
        budget->has_bound |= scene->band[band].max_error != 0;
    budget->is_exact = begin->exact;
    budget->is_kept = verdict->keep;
    budget->blanks = verdict->blanking;
    budget->coarsens = verdict->reason == REASON_SCREENED && trusts_mask(scene) &&
                       verdict->anomaly_state % (1 << ANOMALY_BITS) != ANOMALY_ANOMALOUS;
    budget->checksum = checksum_of(budget, scene);
}

enum refusal budget_feed(struct budget *budget, const struct scene_fields *scene, const void *bytes,
                         size_t size, struct demand *demand)
{
    if (budget->checksum != checksum_of(budget, scene))
        return REFUSAL_NO_SCENE;
    const struct sampled_cell *cells = bytes;
    const struct demand last = budget->demand;
    if (size != (last.want == WANT_SIZES ? QUEUES * sizeof(uint32_t) : last.count * sizeof *cells))
        return REFUSAL_BAD_LENGTH;
    if (last.want == WANT_SIZES) {
        count_run(budget, bytes);
    } else if (!budget->is_kept) {
        finish(budget, 0);
    } else if (budget->has_bound) {
        make_finest(budget, &budget->following);
        try_following(budget);
    } else if (budget->is_exact) {
        budget->demand.want = WANT_SIZES;
    } else {
        for (unsigned at = 0; at < last.count; at++)
            forecast_add_cell(&budget->sums, scene, &cells[at], budget->blanks, budget->coarsens);
        demand_cells(budget);
    }
    *demand = budget->demand;
    budget->checksum = checksum_of(budget, scene);
    return REFUSAL_NONE;
}

const struct scene_fields *budget_coding(const struct budget *budget)
{
    return &budget->current.fields;
}

bool budget_keeps_preview(const struct budget *budget) { return budget->keeps_preview; }
