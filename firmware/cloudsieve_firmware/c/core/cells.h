/* A run: some adjacent cells of one row, as pass 1 gave them. */
#ifndef CELLS_H
#define CELLS_H
#include "grid.h"

/* Longer than the link's runs, since each has a fixed cost; but it must stay in the data cache. */
#define MAX_FLIGHT_RUN 128

struct run {
    int row, column;
    unsigned count;
    struct range counted;    /* the cells that are not just context, counted from `column` */
    uint8_t *mll, *textures; /* the first cell's; each next cell's are `cell_bytes` on */
    unsigned mll_bytes, texture_count, cell_bytes;
    const uint16_t *valid; /* each cell's pixels with data; NULL if the grid has no gaps */
    uint16_t valid_buffer[MAX_FLIGHT_RUN];
};

/* Fills in a run whose row, column and count are set. A cell in a margin has no valid pixel. */
void run_unpack(struct run *run, const struct cell_format *format, const struct grid *grid,
                uint8_t *cells);
/* How many of the counted cells have data, and, if the grid has gaps, their pixels. */
void run_sum_valid(const struct run *run, unsigned *cells, unsigned *pixels);

/* A low-pass value, with ZERO_BITS of fraction. One of four bytes lies on a word boundary. */
static ALWAYS_INLINE int32_t mll_at(const uint8_t *field, unsigned mll_bytes)
{
    _Static_assert(ZERO_BITS == 8, "a low-pass value moves up by one byte");
    if (mll_bytes == 4)
        return *(const uint32_t *)field << 8;
    if (mll_bytes == 3)
        return ((int8_t)field[2] * 0x10000 | field[1] << 8 | field[0]) * 0x100;
    return ((int8_t)field[1] * 0x100 | field[0]) * 0x100;
}

/* Its reflectance, within REFLECTANCE_LIMIT. */
static ALWAYS_INLINE int32_t mll_reflectance(const uint8_t *field, unsigned mll_bytes, int32_t zero,
                                             int32_t gain)
{
    const int shift = ZERO_BITS + GAIN_BITS - VALUE_BITS, limit = REFLECTANCE_LIMIT >> (32 - shift);
    int64_t product = (int64_t)(int32_t)((uint32_t)mll_at(field, mll_bytes) - zero) * gain;
    int32_t top = product >> 32;
    if (__builtin_expect(within(top, -limit, limit - 1), true))
        return product >> shift;
    return top < 0 ? -REFLECTANCE_LIMIT : REFLECTANCE_LIMIT - 1;
}

/* The FPGA's count of valid pixels, for the cell whose textures end at `field`. */
static inline unsigned valid_pixels_at(const uint8_t *field) { return field[0] | field[1] << 8; }

#endif
