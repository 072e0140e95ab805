/* Cell classes, the cloud count, and mask records. */
#ifndef MASK_H
#define MASK_H
#include "capture.h"
#include "cells.h"
#include "walk.h"

struct mask {
    struct tally cloud_pixels;
    uint32_t balance; /* rows' words as classified, less the same as sent: 0 at the end */
    int sending_row;  /* the last row of the blocks that are ready */
    int unsent;       /* blocks */
};

/* Memory for each block of a strip. The other functions take the strip's, as `memory`. */
unsigned mask_block_bytes(const struct blob_header *model, bool has_fill);
/* Holds the valid pixels of a run's cells `first` to `end` until their row is classified. */
void mask_take_cells(const struct walk *walk, uint8_t *memory, const struct run *run, int first,
                     int end);
uint16_t *mask_valid_row(const struct walk *walk, uint8_t *memory, int row);
void mask_classify(struct mask *mask, const struct walk *walk, uint8_t *memory,
                   const struct scene_fields *scene, int row);
bool mask_drain(struct mask *mask, const struct walk *walk, const uint8_t *memory,
                struct output *output);

#endif
