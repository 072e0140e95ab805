#include "scene.h"

#include "budget.h"
#include "inputs.h"
#include "kernels.h"
#include "preview.h"
#include "store.h"
#include "verdict.h"

#define NOTES_RUN (SCENE_OUTPUT_BYTES - RECORD_CRC_BYTES)
#define AFRESH (-1) /* in place of the origin of a grid to go on from */

enum stage { STAGE_IDLE, STAGE_CELLS, STAGE_VERDICT, STAGE_BUDGET, STAGE_NOTES, STAGE_DONE };

/* Fixed when the scene begins, and trusted only while its checksum holds. */
static struct {
    struct begin begin;
    struct grid grid;
    struct cell_format format;
    struct calibration calibration;
    struct run *run;
    struct arena walk_arena;
    struct budget *budget; /* NULL if the part has none */
    uint32_t reason;       /* why the scene cannot be screened, if that is known before its cells */
    uint32_t preview_step, preview_bytes, tables_checksum;
    uint32_t repairs; /* as it began; a repair reloads the model, which overwrites the arena */
} setup;

static struct {
    enum stage stage;
    uint32_t setup_checksum, verdict_checksum;
    struct {
        struct findings findings;
        struct preview preview;
        struct tally preview_sent, mask_sent; /* in bytes */
        /* Not a CRC of the records, which their own CRCs would cancel. */
        uint32_t crc_sum;
    } walked; /* all that a walk over the grid gives */
    uint32_t has_rehearsed, rehearsal_crc;
    struct verdict_fields verdict;
    uint32_t header_crc, notes_sent;
} state;

static struct walk walk;
static struct scene_fields *const scene = &setup.begin.scene;

/* Any one flipped bit changes it. */
static uint32_t checksum_of(const void *words, size_t size) { return sum_words(words, size / 4); }

static uint8_t *mask_memory(void)
{
    return walk.blocks + strip_blocks(&walk) * setup.preview_bytes;
}

static void take_cells(const struct walk *at, uint8_t *cells, unsigned count)
{
    struct run *run = setup.run;
    struct findings *findings = &state.walked.findings;
    run->row = at->step;
    run->column = at->column;
    run->count = count;
    /* Other cells only give the network its context; they count in another strip or segment. */
    run->counted.first = max(at->first - at->column, 0);
    run->counted.end =
        in_range(run->row, setup.grid.own_rows) ? min(at->end - at->column, count) : 0;
    run_unpack(run, &setup.format, &setup.grid, cells);
    unsigned valid_cells, valid_pixels;
    run_sum_valid(run, &valid_cells, &valid_pixels);
    tally_add(&findings->plausibility.cells, valid_cells);
    tally_add(&findings->valid_pixels, valid_pixels);
    preview_take_cells(at, scene, setup.preview_step, run);
    if (at->plan.model) {
        const struct tensor *input = &at->network.tensors[0];
        inputs_measure(&setup.calibration, at->plan.model, scene, run, &findings->plausibility);
        if (walk_runs_network(at))
            inputs_compute(&setup.calibration, at->plan.model, scene, &setup.grid, run,
                           newest_word(input, at->column), input->plane_bytes);
        mask_take_cells(&findings->mask, at, mask_memory(), &setup.grid, &setup.calibration, run);
    }
}

static void end_step(const struct walk *at, int row)
{
    const struct grid *grid = &setup.grid;
    preview_end_row(&state.walked.preview, at, setup.preview_step,
                    grid->own_rows.end - grid->own_rows.first);
    if (!at->plan.model)
        return;
    if (at->plan.model->rebuilt && in_range(at->step, grid->own_rows))
        anomaly_add_row(&state.walked.findings.error, at,
                        grid->has_gaps ? mask_valid_row(at, mask_memory(), at->step) : NULL);
    if (row >= grid->own_rows.first)
        mask_classify(&state.walked.findings.mask, at, mask_memory(), grid, &setup.calibration,
                      row);
}

RARELY_RUN static bool send_records(const struct walk *at, struct output *output)
{
    output->crc_sum = 0;
    size_t room = output->room;
    bool is_drained = preview_drain(&state.walked.preview, at, scene, setup.preview_step, output);
    tally_add(&state.walked.preview_sent, room - output->room);
    room = output->room;
    is_drained = is_drained && mask_drain(&state.walked.findings.mask, at, mask_memory(), output);
    tally_add(&state.walked.mask_sent, room - output->room);
    state.walked.crc_sum += output->crc_sum;
    return is_drained;
}

/* A rehearsal is the first of two walks. Only a CRC of its results is kept. */
static bool is_rehearsal(void) { return setup.begin.repeat && !state.has_rehearsed; }
static uint32_t crc_of_walk(void) { return crc32_of(0, &state.walked, sizeof state.walked); }

static bool drain(const struct walk *at, struct output *output)
{
    if (!state.walked.preview.is_sending && !state.walked.findings.mask.unsent)
        return true;
    if (!is_rehearsal())
        return send_records(at, output);
    for (struct output discarded = *output; !send_records(at, &discarded);)
        discarded = *output;
    return true;
}

static const struct walk_client client = {take_cells, end_step, drain};

static uint32_t tables_checksum(void)
{
    return checksum_of(setup.calibration.tables, setup.calibration.table_bytes);
}

static void finish_smallest_format(struct cell_format *format)
{
    format->bands = surveyed_bands(scene);
    format->mll_bytes = scene->depth <= SHORT_MLL_DEPTH ? 2 : 3;
    format->valid_bytes = setup.grid.has_gaps * sizeof(uint16_t);
    format->cell_bytes = format->bands * format->mll_bytes + format->textures + format->valid_bytes;
}

/* False if the pool is too small. */
RARELY_RUN static bool begin_walk(struct walk_plan plan, int last_origin)
{
    const struct grid *grid = &setup.grid;
    memset(&state.walked, 0, sizeof state.walked);
    if (!grid->has_gaps)
        tally_add(&state.walked.findings.valid_pixels,
                  scene->width * axis_span(&grid->down, grid->own_rows.first, grid->own_rows.end));
    if (!(last_origin == AFRESH ? walk_begin(&walk, &plan, setup.walk_arena)
                                : walk_go_on(&walk, &plan, setup.walk_arena,
                                             grid_origin(&setup.begin) - last_origin)))
        return false;
    if (!scene->max_bytes)
        return true;
    struct arena arena = walk.arena; /* The strips' memory is free once the verdict is made. */
    setup.budget = arena_take(&arena, budget_memory_bytes(scene));
    walk.min_left = arena.left < walk.min_left ? arena.left : walk.min_left;
    return setup.budget;
}

RARELY_RUN static bool take_memory(struct walk_plan plan, int last_origin)
{
    struct arena *arena = &setup.walk_arena;
    *arena = store_arena();
    setup.run = arena_take(arena, sizeof *setup.run);
    return setup.run &&
           (!plan.model ||
            calibration_reserve(&setup.calibration, plan.model, plan.max_run, arena)) &&
           begin_walk(plan, last_origin);
}

/* False if the pool is too small. */
RARELY_RUN static bool begin_segment(struct cell_format *format, int last_origin)
{
    const struct grid *grid = &setup.grid;
    bool is_format_given = format->cell_bytes;
    grid_init(&setup.grid, &setup.begin);
    setup.reason = calibration_match(&setup.calibration, store_model(), scene, format);
    if (!is_format_given)
        finish_smallest_format(format);
    setup.format = *format;
    setup.preview_step = preview_step(scene);
    setup.preview_bytes =
        setup.preview_step ? preview_block_bytes(surveyed_bands(scene), scene->depth) : 0;

    const struct blob_header *model = setup.reason ? NULL : store_model();
    struct walk_plan plan = {
        .client = &client,
        .model = model,
        .rows = grid->down.cells,
        .columns = grid->across.cells,
        .first_wanted = grid->own_rows.first,
        .end_wanted = grid->own_rows.first + grid->mask_rows,
        .cell_bytes = format->cell_bytes,
        .max_run = is_format_given ? MAX_FLIGHT_RUN : run_within_frame(format->cell_bytes),
        .block_bytes = setup.preview_bytes + (model ? mask_block_bytes(model, grid->has_gaps) : 0),
        .widest_strip = setup.begin.widest_strip,
    };
    /* A model that loads is sure of room only for the link's runs. */
    if (!take_memory(plan, last_origin)) {
        plan.max_run = min(plan.max_run, MAX_RUN);
        if (!take_memory(plan, AFRESH))
            return false;
    }
    if (model)
        inputs_prepare(&setup.calibration, model);
    setup.tables_checksum = tables_checksum();
    return true;
}

RARELY_RUN static enum refusal begin_part(const struct begin *begin, struct cell_format *format,
                                          int last_origin)
{
    memset(&setup, 0, sizeof setup);
    memset(&state, 0, sizeof state);
    setup.begin = *begin;
    setup.repairs = store_repairs();
    if (!capture_is_valid(&setup.begin))
        return REFUSAL_BAD_SCENE;
    if (scene->part_kind == PART_REGION)
        setup.reason = REASON_REGION;
    else if (!begin_segment(format, last_origin))
        return REFUSAL_NO_MEMORY;
    state.setup_checksum = checksum_of(&setup, sizeof setup);
    state.stage = scene->part_kind == PART_REGION ? STAGE_VERDICT : STAGE_CELLS;
    return REFUSAL_NONE;
}

static void decide(void)
{
    store_repair();
    enum reason reason = setup.reason;
    bool walks_differ = setup.begin.repeat && crc_of_walk() != state.rehearsal_crc;
    if (!reason && (store_repairs() != setup.repairs || walk.network.balance || walks_differ ||
                    tables_checksum() != setup.tables_checksum))
        reason = REASON_UPSET;
    verdict_decide(&state.verdict, &setup.begin, store_model(), &state.walked.findings, reason);
    state.verdict.preview_step = setup.preview_step;
    state.verdict_checksum = checksum_of(&state.verdict, sizeof state.verdict);
}

static size_t header_payload_bytes(void)
{
    return stored_field_bytes(scene) + sizeof state.verdict + scene->notes_bytes;
}

static void start_header(struct output *output)
{
    _Static_assert(RECORD_HEAD_BYTES + sizeof *scene + sizeof state.verdict <= NOTES_RUN,
                   "the header's fixed part is one piece of output");
    const uint8_t *start = output->next;
    output_record_head(output, RECORD_HEADER, 0, header_payload_bytes());
    output_put(output, scene, stored_field_bytes(scene));
    output_put(output, &state.verdict, sizeof state.verdict);
    state.header_crc = crc32_of(0, start, output->next - start);
}

static unsigned notes_awaited(void)
{
    return min(scene->notes_bytes - state.notes_sent, NOTES_RUN);
}

static bool setup_is_sound(void)
{
    return state.stage != STAGE_IDLE && checksum_of(&setup, sizeof setup) == state.setup_checksum;
}

RARELY_RUN enum refusal scene_begin(const struct begin *begin, struct cell_format *format)
{
    scene_abandon();
    store_repair();
    return begin_part(begin, format, AFRESH);
}

/* A budget, or a repair, has written over what the last walk left. */
RARELY_RUN enum refusal scene_begin_next(const struct begin *begin, struct cell_format *format)
{
    store_repair();
    bool has_walk = setup_is_sound() && state.stage == STAGE_DONE && walk.plan.model &&
                    state.verdict.reason != REASON_UPSET && !setup.budget &&
                    store_repairs() == setup.repairs;
    return begin_part(begin, format, has_walk ? grid_origin(&setup.begin) : AFRESH);
}

static bool verdict_is_sound(void)
{
    return checksum_of(&state.verdict, sizeof state.verdict) == state.verdict_checksum;
}

/* False if an upset has spoiled the count of what the segment holds so far. */
static bool begin_budget(void)
{
    uint32_t own_bytes =
        RECORD_HEAD_BYTES + header_payload_bytes() + RECORD_CRC_BYTES +
        state.walked.preview_sent.count +
        (state.verdict.reason == REASON_SCREENED ? state.walked.mask_sent.count : 0);
    budget_begin(setup.budget, &setup.begin, &state.verdict, own_bytes,
                 state.walked.preview_sent.count);
    return tally_is_sound(state.walked.preview_sent) && tally_is_sound(state.walked.mask_sent);
}

/* The budget's choices replace the scene's fields, so both checksums are made again. */
static enum refusal feed_budget(const uint8_t *bytes, size_t size, struct demand *demand)
{
    enum refusal refusal = budget_feed(setup.budget, scene, bytes, size, demand);
    if (refusal)
        return refusal;
    if (!setup_is_sound() || !verdict_is_sound())
        return REFUSAL_NO_SCENE;
    *scene = *budget_coding(setup.budget);
    if (demand->want == WANT_DONE && !budget_keeps_preview(setup.budget))
        state.verdict.preview_step = 0;
    state.setup_checksum = checksum_of(&setup, sizeof setup);
    state.verdict_checksum = checksum_of(&state.verdict, sizeof state.verdict);
    return REFUSAL_NONE;
}

RARELY_RUN static enum refusal feed_header(const uint8_t *bytes, size_t size, struct demand *demand,
                                           struct output *output)
{
    if (state.stage != STAGE_BUDGET && size != (state.stage == STAGE_NOTES ? notes_awaited() : 0))
        return REFUSAL_BAD_LENGTH;
    if (state.stage == STAGE_VERDICT) {
        decide();
        if (setup.budget && !begin_budget())
            return REFUSAL_NO_SCENE;
        state.stage = STAGE_BUDGET;
    }
    if (state.stage == STAGE_BUDGET) {
        enum refusal refusal = setup.budget ? feed_budget(bytes, size, demand) : REFUSAL_NONE;
        if (refusal || (setup.budget && demand->want != WANT_DONE))
            return refusal;
        start_header(output);
        state.stage = STAGE_NOTES;
    } else if (size) {
        output_put(output, bytes, size);
        state.header_crc = crc32_of(state.header_crc, bytes, size);
        state.notes_sent += size;
    }
    if (state.stage == STAGE_NOTES && !notes_awaited()) {
        uint32_t crc = state.header_crc ^ output->stamp;
        output_put(output, &crc, sizeof crc);
        state.stage = STAGE_DONE;
    }
    *demand = (struct demand){state.stage == STAGE_DONE ? WANT_DONE : WANT_NOTES, 0,
                              state.notes_sent, notes_awaited()};
    return REFUSAL_NONE;
}

static enum refusal end_walk(void)
{
    if (!is_rehearsal()) {
        state.stage = STAGE_VERDICT;
        return REFUSAL_NONE;
    }
    state.rehearsal_crc = crc_of_walk();
    state.has_rehearsed = true;
    return begin_walk(walk.plan, AFRESH) ? REFUSAL_NONE : REFUSAL_NO_SCENE;
}

enum refusal scene_feed(uint8_t *bytes, size_t size, struct demand *demand, struct output *output)
{
    if (!setup_is_sound())
        return REFUSAL_NO_SCENE;
    output->stamp = stamp_of(scene);
    if (state.stage != STAGE_CELLS)
        return feed_header(bytes, size, demand, output);
    enum refusal refusal = store_repairs() != setup.repairs
                               ? REFUSAL_NO_SCENE
                               : walk_feed(&walk, bytes, size, demand, output);
    if (!refusal && demand->want == WANT_DONE) {
        demand->want = WANT_NOTHING;
        refusal = end_walk();
    }
    if (refusal == REFUSAL_NO_SCENE)
        state.stage = STAGE_IDLE;
    return refusal;
}

RARELY_RUN enum refusal scene_result(const struct scene_fields **fields,
                                     const struct verdict_fields **verdict)
{
    if (state.stage < STAGE_BUDGET || !setup_is_sound() || !verdict_is_sound())
        return REFUSAL_NO_SCENE;
    *fields = scene;
    *verdict = &state.verdict;
    return REFUSAL_NONE;
}

RARELY_RUN void scene_abandon(void)
{
    memset(&setup, 0, sizeof setup);
    memset(&state, 0, sizeof state);
    memset(&walk, 0, sizeof walk);
}

const struct walk *scene_walk(void) { return &walk; }
