/* From cells to the network's input planes. */
#ifndef INPUTS_H
#define INPUTS_H
#include "calibration.h"
#include "cells.h"

/* Fills the calibration's tables. */
void inputs_prepare(const struct calibration *calibration, const struct blob_header *model);

/* Finds a run's reflectances, and adds its counted cells to `plausibility`. */
void inputs_measure(const struct calibration *calibration, const struct blob_header *model,
                    const struct scene_fields *scene, const struct run *run,
                    struct plausibility *plausibility);
/* Then writes its planes at `out`. This overwrites its textures. */
void inputs_compute(const struct calibration *calibration, const struct blob_header *model,
                    const struct scene_fields *scene, const struct grid *grid, struct run *run,
                    uint8_t *out, unsigned plane_bytes);

#endif
