/* From cells to the network's input planes. */
#ifndef INPUTS_H
#define INPUTS_H
#include "calibration.h"
#include "cells.h"

/* Fills the calibration's tables. */
void inputs_prepare(const struct calibration *calibration, const struct blob_header *model);

/* Writes a run's planes at `out`, and overwrites the run's values. Its counted cells are added to
 * `plausibility`. */
void inputs_compute(const struct calibration *calibration, const struct blob_header *model,
                    const struct scene_fields *scene, const struct grid *grid, struct run *run,
                    struct plausibility *plausibility, uint8_t *out, unsigned plane_bytes);

#endif
