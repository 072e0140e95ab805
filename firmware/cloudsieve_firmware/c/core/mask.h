/* Cell classes, the counts of cloud, and mask records. */
#ifndef MASK_H
#define MASK_H
#include "calibration.h"
#include "cells.h"
#include "walk.h"

struct mask {
    struct tally cloud_pixels, sure_pixels;
    uint32_t balance; /* the sum of the words classified, less those sent: 0 unless a bit flipped */
    int sending_row;  /* the last row of the blocks that are ready */
    int unsent;       /* blocks */
    int32_t left_red; /* for water_take_cells */
};

/* Memory for each block of a strip. The other functions take the strip's, as `memory`. */
unsigned mask_block_bytes(const struct blob_header *model, bool has_gaps);
/* Holds the valid pixels and the ballots of a run's cells until their row is classified. */
void mask_take_cells(struct mask *mask, const struct walk *walk, uint8_t *memory,
                     const struct grid *grid, const struct calibration *calibration,
                     const struct run *run);
uint16_t *mask_valid_row(const struct walk *walk, uint8_t *memory, int row);
/* Classifies the network's newest output, which is this row of the grid and one of the mask's. */
void mask_classify(struct mask *mask, const struct walk *walk, uint8_t *memory,
                   const struct grid *grid, const struct calibration *calibration, int row);
bool mask_drain(struct mask *mask, const struct walk *walk, uint8_t *memory, struct output *output);

#endif
