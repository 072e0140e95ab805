/* Which patches of the mask are open water. The clear cells in even rows and odd columns vote. */
#ifndef WATER_H
#define WATER_H
#include "blob.h"
#include "cells.h"

struct water_band {
    uint32_t band, zero, gain; /* The gain is 0 if the scene lacks the band, or its calibration. */
};

struct water_bands {
    struct water_band blue, green, red, nir;
};

void water_find_bands(struct water_bands *bands, const struct scene_fields *scene, int mll_bias);
/* Gives a byte of `ballots` to each block, from the block at `first_column`, for the run's counted
 * cells. `left_red` is kept between runs, which may part a cell from its neighbour. */
void water_take_cells(const struct water_bands *bands, const struct run *run, int first_column,
                      uint8_t *ballots, int32_t *left_red);
/* The sum of one row of a block's votes, given its word of classes. Above 0 is for water. */
int water_votes(unsigned ballots, unsigned classes);

#endif
