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

OUT_OF_LINE static int32_t reflectance_of(const struct water_band *band, const struct run *run,
                                          int cell)
{
    const uint8_t *field = run->mll + cell * run->cell_bytes + band->band * run->mll_bytes;
    int32_t above_zero = (uint32_t)mll_at(field, run->mll_bytes) - band->zero;
    int64_t value = (int64_t)above_zero * (int32_t)band->gain >> (ZERO_BITS + GAIN_BITS - VALUE_BITS);
    return value < -REFLECTANCE_LIMIT ? -REFLECTANCE_LIMIT : min(value, REFLECTANCE_LIMIT - 1);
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

void water_take_cells(const struct water_bands *bands, const struct run *run, int first_column,
                      uint8_t *ballots, int32_t *left_red)
{
    if (!bands->green.gain || !(bands->nir.gain || (bands->blue.gain && bands->red.gain)))
        return;
    for (int cell = run->counted.first; cell < run->counted.end; cell++) {
        unsigned column = run->column + cell - first_column;
        if (column % 2 == 0) {
            if (!bands->nir.gain)
                *left_red = reflectance_of(&bands->red, run, cell);
            continue;
        }
        int32_t green = reflectance_of(&bands->green, run, cell);
        enum ballot ballot = bands->nir.gain
                                 ? by_infrared(green, reflectance_of(&bands->nir, run, cell))
                                 : by_colour(reflectance_of(&bands->blue, run, cell), green,
                                             reflectance_of(&bands->red, run, cell), *left_red);
        ballots[column / BLOCK_COLUMNS] |= ballot << (column % BLOCK_COLUMNS - 1);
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
