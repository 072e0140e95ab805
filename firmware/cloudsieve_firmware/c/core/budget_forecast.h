/* A forecast of the bytes that each bit plane will take, from a sample of pass 1's cells. */
#ifndef BUDGET_FORECAST_H
#define BUDGET_FORECAST_H
#include "capture.h"

#define RESOLUTIONS (MAX_LEVELS + 1)

/* What the sampled cells add up to. It starts as zeros. */
struct cell_sums {
    uint32_t cells, weights, brightness[LANES];
    /* The bits that a plane adds to one coefficient of each cell, in BIT_UNITS. */
    uint32_t bits[RESOLUTIONS][LANES][MAX_DROPPED_PLANES + 1];
};

struct forecast {
    uint32_t framing[RESOLUTIONS]; /* of empty packets */
    /* All that `costs` leave out: the framing, the last run's error, and the no-data records. */
    int64_t bases[RESOLUTIONS];
    uint32_t has_run;
    struct band_fields last_run[MAX_BANDS];
    /* What keeping one plane adds, in BYTE_UNITS. Only the scene's bands have memory. */
    uint32_t costs[MAX_BANDS][SUBBANDS][MAX_DROPPED_PLANES];
};

static inline unsigned resolution_of(const struct scene_fields *scene, unsigned subband)
{
    return subband ? scene->levels - ((subband - 1) * 11 >> 5) : 0; /* 11/32 divides by 3 here. */
}

static inline unsigned max_dropped(const struct scene_fields *scene)
{
    return min(MAX_DROPPED_PLANES, scene->depth + scene->colour_transform + GROWTH_PLANES - 1);
}

/* value * numerator / denominator, or UINT32_MAX if that is less. */
uint32_t multiply_divide(uint32_t value, uint32_t numerator, uint32_t denominator);

void forecast_add_cell(struct cell_sums *sums, const struct scene_fields *scene,
                       const struct sampled_cell *cell, bool blanks, bool coarsens);
/* The value that leaves the least edge where this band is blanked. */
int32_t forecast_blank_value(const struct cell_sums *sums, const struct scene_fields *scene,
                             unsigned band);
void forecast_init(struct forecast *forecast, const struct scene_fields *scene,
                   const struct cell_sums *sums);
/* The bytes of a resolution beyond its base, if the scene is coded as its fields say. */
int64_t forecast_payload(const struct forecast *forecast, const struct scene_fields *scene,
                         unsigned resolution);
/* Learns from the sizes of the queues that a run with these fields filled. */
void forecast_correct(struct forecast *forecast, const struct scene_fields *scene,
                      const uint32_t queues[QUEUES]);

#endif
