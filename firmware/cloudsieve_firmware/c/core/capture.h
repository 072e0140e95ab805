/* What follows from a part's fields alone. */
#ifndef CAPTURE_H
#define CAPTURE_H
#include "support.h"

bool capture_is_valid(const struct begin *begin);
bool capture_is_sunlit(const struct scene_fields *scene);
/* A surveyed band's gain under the scene's sun, or 0 if it is not known. */
uint32_t capture_gain(const struct scene_fields *scene, unsigned band);

static inline int32_t min_sample(const struct scene_fields *scene)
{
    return scene->is_signed ? -(1 << (scene->depth - 1)) : 0;
}

static inline int32_t max_sample(const struct scene_fields *scene)
{
    return min_sample(scene) + (1 << scene->depth) - 1;
}

static inline unsigned subbands(const struct scene_fields *scene) { return 3 * scene->levels + 1; }

/* Pass 1 reads only the first group of bands; pass 2 runs once for each group. */
static inline unsigned surveyed_bands(const struct scene_fields *scene)
{
    return min(scene->bands, LANES);
}

static inline unsigned band_groups(const struct scene_fields *scene)
{
    return (scene->bands + LANES - 1u) / LANES;
}

/* Whether another segment follows below. */
static inline bool is_continued(const struct scene_fields *scene)
{
    return scene->bottom && scene->part_kind != PART_REGION;
}

/* Whether the mission lets a verdict drop the part, or blank some of it. */
static inline bool may_destroy(const struct scene_fields *scene)
{
    return scene->may_blank || scene->max_cloud < MILLION;
}

static inline uint32_t stamp_of(const struct scene_fields *scene)
{
    return scene->part * RECORD_STAMP_FACTOR;
}

/* The header holds the fields up to the last band in use. */
static inline size_t stored_field_bytes(const struct scene_fields *scene)
{
    return offsetof(struct scene_fields, band) + scene->bands * sizeof(struct band_fields);
}

#endif
