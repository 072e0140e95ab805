#include "preview.h"

static unsigned bits_of(unsigned power_of_two) { return 31 - __builtin_clz(power_of_two); }
static unsigned sample_bytes(unsigned depth) { return ceil_shift(depth, 3); }

/* A record spans 2^across_bits by 2^down_bits thinned cells. */
static unsigned across_bits(unsigned bits)
{
    return bits < bits_of(BLOCK_COLUMNS) ? bits_of(BLOCK_COLUMNS) - bits : 0;
}

static unsigned down_bits(unsigned bits)
{
    return bits_of(PREVIEW_BLOCK_SAMPLES) - across_bits(bits);
}

RARELY_RUN void preview_tiling(const struct scene_fields *scene, unsigned step, unsigned *down,
                               unsigned *across)
{
    unsigned bits = bits_of(step);
    *down = ceil_shift(scene->height, scene->levels + bits + down_bits(bits));
    *across = ceil_shift(scene->width, scene->levels + bits + across_bits(bits));
}

RARELY_RUN unsigned preview_step(const struct scene_fields *scene)
{
    for (unsigned bits = 0; bits <= bits_of(MAX_PREVIEW_STEP); bits++) {
        unsigned rows = ceil_shift(scene->height, scene->levels + bits);
        unsigned columns = ceil_shift(scene->width, scene->levels + bits);
        unsigned down, across;
        preview_tiling(scene, 1u << bits, &down, &across);
        unsigned records = down * across;
        uint32_t size = rows * columns * surveyed_bands(scene) * sample_bytes(scene->depth) +
                        records * (RECORD_HEAD_BYTES + RECORD_CRC_BYTES);
        if (size <= scene->preview_budget)
            return 1u << bits;
    }
    return 0;
}

unsigned preview_block_bytes(unsigned bands, unsigned depth)
{
    return PREVIEW_BLOCK_SAMPLES * bands * sample_bytes(depth);
}

static uint8_t *block_at(const struct walk *walk, const struct scene_fields *scene, int column)
{
    unsigned block = (unsigned)(column - walk->first) / BLOCK_COLUMNS;
    return walk->blocks + block * preview_block_bytes(surveyed_bands(scene), scene->depth);
}

/* The bytes of one thinned row of the block that starts at `column`. */
static unsigned row_bytes(const struct walk *walk, const struct scene_fields *scene, int column,
                          unsigned bits)
{
    unsigned cells = ceil_shift(min(BLOCK_COLUMNS, walk->end - column), bits);
    return cells * surveyed_bands(scene) * sample_bytes(scene->depth);
}

/* Clips the low-pass values of one cell into samples of `size` bytes. */
static ALWAYS_INLINE void put_cell(uint8_t *out, unsigned size, const uint8_t *cell,
                                   unsigned mll_bytes, unsigned bands, int low, int high)
{
#pragma GCC unroll 4
    for (unsigned band = 0; band < bands; band++) {
        int sample = clamp(mll_at(cell + band * mll_bytes, mll_bytes) >> ZERO_BITS, low, high);
        if (size == 1)
            out[band] = sample;
        else
            ((uint16_t *)out)[band] = sample;
    }
}

/* Takes `count` cells that lie `step` bytes apart. */
OUT_OF_LINE static void put_cells(uint8_t *out, const uint8_t *cell, unsigned step, unsigned count,
                                  const struct scene_fields *scene, unsigned mll_bytes)
{
    const int low = min_sample(scene), high = max_sample(scene);
    const unsigned size = sample_bytes(scene->depth), bands = surveyed_bands(scene);
    if (size == 2 && bands == LANES && mll_bytes == 3)
        for (; count; count--, cell += step, out += 2 * LANES)
            put_cell(out, 2, cell, 3, LANES, low, high);
    else if (size == 2 && bands == LANES && mll_bytes == 4)
        for (; count; count--, cell += step, out += 2 * LANES)
            put_cell(out, 2, cell, 4, LANES, low, high);
    else
        for (; count; count--, cell += step)
            for (unsigned band = 0; band < bands; band++, out += size)
                put_cell(out, size, cell + band * mll_bytes, mll_bytes, 1, low, high);
}

void preview_take_cells(const struct walk *walk, const struct scene_fields *scene, unsigned step,
                        const struct run *run)
{
    const unsigned own_row = run->row - walk->plan.first_wanted;
    const int end = run->column + run->counted.end;
    if (!step || run->counted.first >= run->counted.end || own_row & (step - 1))
        return;
    const unsigned bits = bits_of(step),
                   spacing = surveyed_bands(scene) * sample_bytes(scene->depth);
    const unsigned row = own_row >> bits & ((1u << down_bits(bits)) - 1);
    int column = ceil_shift(run->column + run->counted.first, bits) << bits;
    while (column < end) {
        int start = column & -BLOCK_COLUMNS;
        unsigned count = ceil_shift(min(start + BLOCK_COLUMNS, end) - column, bits);
        uint8_t *out = block_at(walk, scene, start) + row * row_bytes(walk, scene, start, bits) +
                       ((column - start) >> bits) * spacing;
        put_cells(out, run->mll + (column - run->column) * run->cell_bytes, run->cell_bytes << bits,
                  count, scene, run->mll_bytes);
        column += count << bits;
    }
}

void preview_end_row(struct preview *preview, const struct walk *walk, unsigned step, int rows)
{
    int own_row = walk->step - walk->plan.first_wanted;
    if (!step || !within(own_row, 0, rows - 1) || own_row & (step - 1))
        return;
    unsigned bits = bits_of(step), row = own_row >> bits;
    bool fills_blocks = ((row + 1) & ((1u << down_bits(bits)) - 1)) == 0;
    if (fills_blocks || row + 1 == ceil_shift(rows, bits))
        *preview = (struct preview){row, ceil_shift(walk->first, bits) << bits, true};
}

RARELY_RUN bool preview_drain(struct preview *preview, const struct walk *walk,
                              const struct scene_fields *scene, unsigned step,
                              struct output *output)
{
    while (preview->is_sending && preview->unsent_from < walk->end) {
        unsigned bits = bits_of(step), column = preview->unsent_from, last = preview->sending_row;
        unsigned rows = (last & ((1u << down_bits(bits)) - 1)) + 1;
        uint32_t address =
            last >> down_bits(bits) << BLOCK_COLUMN_BITS | column >> bits >> across_bits(bits);
        if (!output_record(output, RECORD_PREVIEW, address, block_at(walk, scene, column),
                           rows * row_bytes(walk, scene, column, bits)))
            return false;
        preview->unsent_from += max(step, BLOCK_COLUMNS);
    }
    preview->is_sending = false;
    return true;
}
