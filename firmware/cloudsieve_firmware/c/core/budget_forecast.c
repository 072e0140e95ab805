#include "budget_forecast.h"

uint32_t multiply_divide(uint32_t value, uint32_t numerator, uint32_t denominator)
{
    uint64_t product = wide_product(value, numerator), remainder = product >> 32;
    if (remainder >= denominator)
        return UINT32_MAX;
    uint32_t bits = product; /* The dividend's leave at the top as the quotient's come in. */
    for (int step = 0; step < 32; step++) {
        remainder = remainder << 1 | bits >> 31;
        bits <<= 1;
        if (remainder >= denominator) {
            remainder -= denominator;
            bits++;
        }
    }
    return bits;
}

static uint32_t clamp_size(int64_t size, uint32_t low)
{
    return size < low ? low : size > UINT32_MAX ? UINT32_MAX : size;
}

/* Pass 1 saw only the first group. Its last band stands for all the others. */
static unsigned lane_of(unsigned band) { return min(band, LANES - 1); }

static unsigned level_of(const struct scene_fields *scene, unsigned resolution)
{
    return min(scene->levels, scene->levels + 1 - resolution);
}

static int chroma_detail(int green, int other, unsigned level)
{
    int high = max(green, other), gap = high - min(green, other);
    return ((7 * high + 3 * gap) >> 3) + chroma_offsets[level - 1];
}

/* Pass 1 skips the colour transform, so its three components are estimated from the bands. */
static void levels_of_detail(const struct scene_fields *scene, const uint8_t codes[LANES],
                             unsigned level, int details[LANES])
{
    for (unsigned lane = 0; lane < LANES; lane++)
        details[lane] = codes[lane] + DETAIL_OFFSET - 2 * CODES_A_PLANE * (scene->levels - level);
    if (scene->colour_transform) {
        int first = details[0], green = details[1], third = details[2];
        details[0] = (first + 2 * green + third) >> 2;
        details[1] = chroma_detail(green, third, level);
        details[2] = chroma_detail(green, first, level);
    }
}

void forecast_add_cell(struct cell_sums *sums, const struct scene_fields *scene,
                       const struct sampled_cell *cell, bool blanks, bool coarsens)
{
    unsigned weight = cell->cell_class == CELL_CLOUD ? DOUBTFUL_WEIGHT : 1;
    int32_t lowest = min_sample(scene), highest = max_sample(scene);
    sums->cells++;
    sums->weights += weight;
    for (unsigned lane = 0; lane < LANES; lane++)
        sums->brightness[lane] += weight * (clamp(cell->mll[lane], lowest, highest) - lowest);

    bool is_sure = cell->cell_class == CELL_SURE_CLOUD;
    if (!cell->valid || (blanks && is_sure))
        return;
    bool is_coarse = coarsens && (is_sure || cell->cell_class == CELL_CLOUD);
    const uint16_t *plane_bits =
        is_coarse ? &cloud_plane_bits[blanks * DETAIL_LEVELS] : clear_plane_bits;
    for (unsigned level = 1; level <= scene->levels; level++) {
        int details[LANES];
        levels_of_detail(scene, cell->texture[level - 1], level, details);
        for (unsigned lane = 0; lane < surveyed_bands(scene); lane++) {
            uint32_t *bits = sums->bits[scene->levels + 1 - level][lane];
            int detail = details[lane];
            for (int plane = 0; plane <= MAX_DROPPED_PLANES && detail > 0; plane++) {
                bits[plane] += detail < DETAIL_LEVELS ? plane_bits[detail] : BIT_UNITS;
                detail -= CODES_A_PLANE;
            }
        }
    }
}

int32_t forecast_blank_value(const struct cell_sums *sums, const struct scene_fields *scene,
                             unsigned band)
{
    return min_sample(scene) + quotient(sums->brightness[lane_of(band)], sums->weights);
}

static uint32_t summed_bits(const struct cell_sums *sums, const struct scene_fields *scene,
                            unsigned lane, unsigned subband, unsigned plane)
{
    if (!subband) {
        bool is_centred = scene->is_signed || (scene->colour_transform && within(lane, 1, 2));
        return plane <= scene->depth - is_centred * (unsigned)CENTRED_BITS ? sums->cells * BIT_UNITS
                                                                           : 0;
    }
    const uint32_t *bits = &sums->bits[resolution_of(scene, subband)][lane][plane];
    return subband == FINEST_DIAGONAL ? (bits[0] + bits[1]) >> 1 : bits[0];
}

void forecast_init(struct forecast *forecast, const struct scene_fields *scene,
                   const struct cell_sums *sums)
{
    unsigned strips = quotient(scene->width + scene->strip_width - 1, scene->strip_width);
    for (unsigned resolution = 0; resolution <= scene->levels; resolution++) {
        unsigned level = level_of(scene, resolution), rows = block_rows[level] << level;
        forecast->bases[resolution] = forecast->framing[resolution] =
            strips * quotient(scene->height + rows - 1, rows) * scene->bands * EMPTY_PACKET_BYTES;
    }
    for (unsigned band = 0; band < scene->bands; band++)
        for (unsigned subband = 0; subband < subbands(scene); subband++) {
            unsigned level = level_of(scene, resolution_of(scene, subband));
            uint32_t count = ceil_shift(scene->width, level) * ceil_shift(scene->height, level);
            /* Never 0, or no correction could find the detail between the sampled cells. */
            for (unsigned plane = 0; plane < MAX_DROPPED_PLANES; plane++)
                forecast->costs[band][subband][plane] =
                    1 + multiply_divide(summed_bits(sums, scene, lane_of(band), subband, plane),
                                        count, sums->cells * (8 * BIT_UNITS / BYTE_UNITS));
        }
}

/* The bytes of the planes that one of the two codings keeps; `other` may be NULL, for none. */
static int64_t differing_bytes(const struct forecast *forecast, const struct scene_fields *scene,
                               const struct band_fields *other, unsigned resolution)
{
    uint64_t sum = 0;
    for (unsigned band = 0; band < scene->bands; band++)
        for (unsigned subband = 0; subband < subbands(scene); subband++) {
            if (resolution_of(scene, subband) != resolution)
                continue;
            int own = scene->band[band].dropped[subband];
            int theirs = other ? other[band].dropped[subband] : max_dropped(scene);
            for (int plane = min(own, theirs); plane < max(own, theirs); plane++)
                sum += forecast->costs[band][subband][plane];
        }
    return sum / BYTE_UNITS;
}

int64_t forecast_payload(const struct forecast *forecast, const struct scene_fields *scene,
                         unsigned resolution)
{
    return differing_bytes(forecast, scene, NULL, resolution);
}

/* The first run scales every plane's cost. A later one scales only the planes in which it differs
 * from the run before, since they alone explain the surprise. */
static void scale_costs(struct forecast *forecast, const struct scene_fields *scene,
                        unsigned resolution, int64_t surprise)
{
    const struct band_fields *last = forecast->has_run ? forecast->last_run : NULL;
    uint32_t weight =
        clamp_size(differing_bytes(forecast, scene, last, resolution) + SMOOTHING_BYTES, 0);
    for (unsigned band = 0; band < scene->bands; band++)
        for (unsigned subband = 0; subband < subbands(scene); subband++) {
            if (resolution_of(scene, subband) != resolution)
                continue;
            int now = last ? scene->band[band].dropped[subband] : 0;
            int before = last ? last[band].dropped[subband] : MAX_DROPPED_PLANES;
            uint32_t factor = clamp_size(now < before ? weight + surprise : weight - surprise,
                                         weight >> MAX_SHRINK_BITS);
            for (int plane = min(now, before); plane < max(now, before); plane++) {
                uint32_t *cost = &forecast->costs[band][subband][plane];
                *cost = clamp_size(multiply_divide(*cost, factor, weight), 1);
            }
        }
}

void forecast_correct(struct forecast *forecast, const struct scene_fields *scene,
                      const uint32_t queues[QUEUES])
{
    for (unsigned resolution = 0; resolution <= scene->levels; resolution++) {
        int64_t *base = &forecast->bases[resolution], found = queues[1 + resolution];
        if (!resolution) {
            found += queues[0];
            *base += forecast->has_run ? 0 : queues[0]; /* No-data records are no surprise. */
        }
        int64_t surprise = found - *base - forecast_payload(forecast, scene, resolution);
        scale_costs(forecast, scene, resolution, surprise);
        *base = found - forecast_payload(forecast, scene, resolution);
    }
    memcpy(forecast->last_run, scene->band, sizeof forecast->last_run);
    forecast->has_run = true;
}
