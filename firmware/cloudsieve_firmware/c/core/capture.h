/* What follows from a scene's fields alone: its cells, its calibration and the FPGA's settings. */
#ifndef CAPTURE_H
#define CAPTURE_H
#include "support.h"

#define MAX_SETTINGS 24

struct settings {
    unsigned count;
    struct setting writes[MAX_SETTINGS];
};

bool capture_is_valid(const struct scene_fields *scene);
bool capture_is_sunlit(const struct scene_fields *scene);
/* A band's gain under the scene's sun, or 0 if it is not known. */
uint32_t capture_gain(const struct scene_fields *scene, unsigned band);
/* Along a side of `side` pixels: the cell that holds a pixel, and the pixels that a cell spans. */
unsigned capture_cell(const struct scene_fields *scene, unsigned side, unsigned pixel);
unsigned capture_span(const struct scene_fields *scene, unsigned side, unsigned cell);

static inline int32_t min_sample(const struct scene_fields *scene)
{
    return scene->is_signed ? -(1 << (scene->depth - 1)) : 0;
}

static inline int32_t max_sample(const struct scene_fields *scene)
{
    return min_sample(scene) + (1 << scene->depth) - 1;
}

void survey_settings(const struct scene_fields *scene, struct settings *settings);
void encode_settings(const struct scene_fields *scene, bool blank, struct settings *settings);

#endif
