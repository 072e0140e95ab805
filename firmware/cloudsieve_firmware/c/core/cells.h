/* A run: some adjacent cells of one row, as pass 1 gave them. */
#ifndef CELLS_H
#define CELLS_H
#include "grid.h"

struct run {
    int row, column;
    unsigned count;
    struct range counted; /* the cells that are not just context, counted from `column` */
    uint8_t *textures;    /* the first cell's; each next cell's are `cell_bytes` on */
    unsigned texture_count, cell_bytes;
    const uint16_t *valid;       /* each cell's pixels with data; NULL if the grid has no gaps */
    int32_t mll[LANES][MAX_RUN]; /* with ZERO_BITS of fraction */
    uint16_t valid_buffer[MAX_RUN];
};

/* Fills in a run whose row, column and count are set. A cell in a margin has no valid pixel. */
void run_unpack(struct run *run, const struct cell_format *format, const struct grid *grid,
                uint8_t *cells);
/* How many of the counted cells have data, and, if the grid has gaps, their pixels. */
void run_sum_valid(const struct run *run, unsigned *cells, unsigned *pixels);

/* The FPGA's count of valid pixels, for the cell whose textures end at `field`. */
static inline unsigned valid_pixels_at(const uint8_t *field) { return field[0] | field[1] << 8; }

#endif
