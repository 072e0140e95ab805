#include "cells.h"

static void count_valid(struct run *run, const uint8_t *in)
{
    unsigned step = run->cell_bytes;
    for (uint16_t *out = run->counted, *end = out + run->count; out != end; in += step)
        *out++ = in[0] | in[1] << 8;
}

void run_sum_valid(const struct run *run, int first, int end, unsigned *cells, unsigned *pixels)
{
    unsigned empty = 0, sum = 0;
    if (run->valid)
        for (int cell = first; cell < end; cell++) {
            sum += run->valid[cell];
            empty += !run->valid[cell];
        }
    *cells = max(end - first, 0) - empty;
    *pixels = sum;
}

void run_unpack(struct run *run, const struct cell_format *format, unsigned bands, uint8_t *cells,
                unsigned count)
{
    unsigned step = format->cell_bytes;
    for (unsigned band = 0; band < bands; band++, cells += format->mll_bytes) {
        const uint8_t *in = cells;
        int32_t *out = run->mll[band], *end = out + count;
        if (format->mll_bytes == 2)
            for (; out != end; in += step)
                *out++ = (int8_t)in[1] * 0x10000 | in[0] << 8;
        else
            for (; out != end; in += step)
                *out++ = (uint32_t)in[2] << 24 | in[1] << 16 | in[0] << 8;
    }
    run->count = count;
    run->textures = cells;
    run->texture_count = format->textures;
    run->cell_bytes = step;
    run->valid = format->valid_bytes ? run->counted : NULL;
    if (run->valid)
        count_valid(run, cells + format->textures);
}
