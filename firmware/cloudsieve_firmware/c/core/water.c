#include "water.h"

#include "capture.h"

enum ballot { ABSTAINS, WATER, NEITHER, LAND };

RARELY_RUN void water_find_bands(struct water_bands *bands, const struct scene_fields *scene,
                                 int mll_bias)
{
    struct water_band *const found[] = {&bands->blue, &bands->green, &bands->red, &bands->nir};
    for (unsigned wanted = 0; wanted < sizeof found / sizeof *found; wanted++)
        for (unsigned band = surveyed_bands(scene); band--;)
            if (scene->tag[band] == water_tags[wanted])
                *found[wanted] = (struct water_band){band, (uint32_t)scene->zero[band] + mll_bias,
                                                     capture_gain(scene, band)};
}

static ALWAYS_INLINE int32_t reflectance_of(struct water_band band, const uint8_t *cell,
                                            unsigned mll_bytes)
{
    return mll_reflectance(cell + band.band * mll_bytes, mll_bytes, band.zero, band.gain);
}

OUT_OF_LINE static int32_t reflectance_at(const struct water_band *band, const struct run *run,
                                          int cell)
{
    return reflectance_of(*band, run->mll + cell * run->cell_bytes, run->mll_bytes);
}

static enum ballot by_infrared(int32_t green, int32_t nir)
{
    if (nir < MAX_WATER_NIR && 8 * nir < 7 * green)
        return WATER;
    return 4 * nir > 5 * green ? LAND : NEITHER;
}

/* Forest is as dark as the sea, but greener and less even. */
static enum ballot by_colour(int32_t blue, int32_t green, int32_t red, int32_t left_red)
{
    if (red < MAX_WATER_RED && 16 * red < 13 * green && 32 * green < 25 * blue &&
        32 * max(red - left_red, left_red - red) < red)
        return WATER;
    return 8 * red > 7 * blue ? LAND : NEITHER;
}

static inline void cast(uint8_t *ballots, unsigned column, enum ballot ballot)
{
    ballots[column / BLOCK_COLUMNS] |= ballot << (column % BLOCK_COLUMNS - 1);
}

/* The usual case, kept in registers: NIR, and the FPGA's own cells. */
OUT_OF_LINE static void vote_on_words(const struct water_bands *bands, const struct run *run,
                                      int offset, uint8_t *ballots)
{
    const struct water_band green = bands->green, nir = bands->nir;
    const int end = offset + run->counted.end, step = 2 * run->cell_bytes;
    int column = (offset + run->counted.first) | 1;
    for (const uint8_t *cell = run->mll + (column - offset) * run->cell_bytes; column < end;
         column += 2, cell += step)
        cast(ballots, column,
             by_infrared(reflectance_of(green, cell, 4), reflectance_of(nir, cell, 4)));
}

void water_take_cells(const struct water_bands *bands, const struct run *run, int first_column,
                      uint8_t *ballots, int32_t *left_red)
{
    if (!bands->green.gain || !(bands->nir.gain || (bands->blue.gain && bands->red.gain)))
        return;
    if (bands->nir.gain && run->mll_bytes == 4) {
        vote_on_words(bands, run, run->column - first_column, ballots);
        return;
    }
    for (int cell = run->counted.first; cell < run->counted.end; cell++) {
        unsigned column = run->column + cell - first_column;
        if (column % 2 == 0) {
            if (!bands->nir.gain)
                *left_red = reflectance_at(&bands->red, run, cell);
            continue;
        }
        int32_t green = reflectance_at(&bands->green, run, cell);
        cast(ballots, column,
             bands->nir.gain ? by_infrared(green, reflectance_at(&bands->nir, run, cell))
                             : by_colour(reflectance_at(&bands->blue, run, cell), green,
                                         reflectance_at(&bands->red, run, cell), *left_red));
    }
}

int water_votes(unsigned ballots, unsigned classes)
{
    static const int8_t votes[] = {[WATER] = 1, [NEITHER] = -1, [LAND] = -LAND_VOTES};
    int sum = 0;
    for (; ballots; ballots >>= 2, classes >>= 4)
        if ((classes >> 2 & 3) == CELL_CLEAR)
            sum += votes[ballots & 3];
    return sum;
}
