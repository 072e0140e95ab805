#include "inputs.h"

#include "kernels.h"

_Static_assert(PRODUCT_BITS - (VALUE_BITS - LOG_BITS) == 16, "what add_wide_product drops");
#define LOG_OF_ONE (VALUE_BITS << LOG_BITS)

static inline int log2_fixed(uint32_t value)
{
    int zeros = __builtin_clz(value);
    return ((31 - zeros) << LOG_BITS) + log_table[(value << zeros >> 23) - 256];
}

static inline uint8_t saturated(uint32_t sum) { return to_byte((int32_t)sum >> SUM_BITS); }

static inline uint8_t scaled(const struct blob_plane *plane, int32_t value)
{
    return saturated((uint32_t)((int64_t)value * plane->multiplier >> PRODUCT_BITS) +
                     plane->addend);
}

static inline uint8_t scaled_log(const struct blob_plane *plane, int log)
{
    return saturated(add_wide_product(plane->multiplier, log, plane->addend));
}

/* `log` is that of code 0. Most codes lie under the floor or saturate, and need no arithmetic. */
static void fill_table(uint8_t *table, const struct blob_plane *plane, int log)
{
    const int floor = plane->log_floor;
    const uint8_t last = scaled_log(plane, max(log + 255 * TEXTURE_STEP, floor));
    int code = clamp((floor - log + TEXTURE_STEP - 1) / TEXTURE_STEP, 0, 255);
    memset(table, last, 256);
    memset(table, scaled_log(plane, floor), code);
    for (uint8_t value;
         code < 255 && (value = scaled_log(plane, log + code * TEXTURE_STEP)) != last;)
        table[code++] = value;
}

RARELY_RUN void inputs_prepare(const struct calibration *calibration,
                               const struct blob_header *model)
{
    uint8_t (*table)[256] = calibration->tables;
    for (unsigned index = 0; index < model->planes; index++) {
        const struct blob_plane plane = blob_planes(model)[index];
        if (!is_texture(&plane))
            continue;
        /* From the log of a cell's sum to the log of a mean reflectance. */
        int log = log2_fixed(calibration->gain[plane.band]) - (GAIN_BITS << LOG_BITS) -
                  (2 * (model->levels - plane.level) << LOG_BITS);
        fill_table(*table++, &plane, log);
    }
}

static inline bool has_data(const struct run *run, int cell)
{
    return !run->valid || run->valid[cell];
}

/* The link's values are shorter than a word, so they are widened in their measurements' places. */
OUT_OF_LINE static void widen(struct measurement *out, const uint8_t *field, const struct run *run)
{
    const struct measurement *end = out + run->count;
    const unsigned step = run->cell_bytes;
    if (run->mll_bytes == 3)
        for (; out != end; out++, field += step)
            out->reflectance = mll_at(field, 3) >> ZERO_BITS;
    else
        for (; out != end; out++, field += step)
            out->reflectance = mll_at(field, 2) >> ZERO_BITS;
}

/* Turns one band's low-pass values into reflectance and its log. Returns whether all were
 * plausible. */
OUT_OF_LINE static bool measure(struct measurement *out, const struct run *run, unsigned band,
                                int32_t zero, int32_t gain)
{
    struct measuring measuring = {run->cell_bytes, zero, gain, log_table};
    const uint8_t *words = run->mll + band * run->mll_bytes;
    if (run->mll_bytes < sizeof(int32_t)) {
        widen(out, words, run);
        words = (const uint8_t *)&out->reflectance;
        measuring.step = sizeof *out;
    }
    bool all_plausible = true;
    for (unsigned cell = 0, count = run->count; cell < count; cell++) {
        cell +=
            measure_ordinary(out + cell, words + cell * measuring.step, &measuring, count - cell);
        if (cell == count)
            break;
        int32_t value = mll_reflectance(words + cell * measuring.step, sizeof value, zero, gain);
        out[cell] = (struct measurement){value, log2_fixed(max(value, 1)) - LOG_OF_ONE};
        all_plausible &= within(value, MIN_PLAUSIBLE, MAX_PLAUSIBLE);
    }
    return all_plausible;
}

static void check_plausibility(struct plausibility *plausibility, unsigned band,
                               const struct measurement *cells, bool all_plausible,
                               const struct run *run)
{
    const int first = run->counted.first, end = run->counted.end;
    for (int cell = first; cell < end && !plausibility->sunlit.count; cell++)
        tally_add(&plausibility->sunlit,
                  has_data(run, cell) && cells[cell].reflectance >= DARKEST_DAY);
    for (int cell = first; cell < end && !all_plausible; cell++)
        if (!within(cells[cell].reflectance, MIN_PLAUSIBLE, MAX_PLAUSIBLE))
            tally_add(&plausibility->implausible[band], has_data(run, cell));
}

static ALWAYS_INLINE int floored_log(const struct measurement **own,
                                     const struct measurement **other, bool is_ratio, int floor)
{
    int log = max((*own)++->log, floor);
    return is_ratio ? log - max((*other)++->log, floor) : log;
}

/* Two at a time, so that neither waits for its load or its product. */
static ALWAYS_INLINE void put_logs(uint8_t *out, struct blob_plane plane,
                                   const struct measurement *own, const struct measurement *other,
                                   bool is_ratio, unsigned count)
{
    if (count % 2) {
        *out = scaled_log(&plane, floored_log(&own, &other, is_ratio, plane.log_floor));
        out += BLOCK_CHANNELS;
    }
    for (const uint8_t *end = out + count / 2 * 2 * BLOCK_CHANNELS; out != end;
         out += 2 * BLOCK_CHANNELS) {
        int left = floored_log(&own, &other, is_ratio, plane.log_floor);
        int right = floored_log(&own, &other, is_ratio, plane.log_floor);
        uint32_t left_sum = add_wide_product(plane.multiplier, left, plane.addend);
        uint32_t right_sum = add_wide_product(plane.multiplier, right, plane.addend);
        out[0] = saturated(left_sum);
        out[BLOCK_CHANNELS] = saturated(right_sum);
    }
}

OUT_OF_LINE static void colour_plane(const struct calibration *calibration,
                                     const struct blob_plane *plane, const struct run *run,
                                     uint8_t *out)
{
    unsigned count = run->count;
    const struct measurement *own = calibration->measured[plane->band];
    const struct measurement *other = calibration->measured[plane->other];
    const struct blob_plane held = *plane; /* in registers, since `out` could alias the blob */
    if (plane->kind == PLANE_REFLECTANCE)
        for (; count; count--, out += BLOCK_CHANNELS)
            *out = scaled(&held, own++->reflectance);
    else if (plane->kind == PLANE_LOG)
        put_logs(out, held, own, other, false, count);
    else
        put_logs(out, held, own, other, true, count);
}

static inline uint8_t next_code(const uint8_t **codes, unsigned step)
{
    uint8_t code = **codes;
    *codes += step;
    return code;
}

OUT_OF_LINE static void look_up_textures(uint8_t *out, const uint8_t *codes, unsigned step,
                                         const uint8_t *table, unsigned count)
{
    for (unsigned left = count / 16; left; left--) {
#pragma GCC unroll 4
        for (unsigned quarter = 0; quarter < 4; quarter++, out += 4 * BLOCK_CHANNELS) {
            uint8_t a = next_code(&codes, step), b = next_code(&codes, step);
            uint8_t c = next_code(&codes, step), d = next_code(&codes, step);
            a = table[a], b = table[b], c = table[c], d = table[d];
            out[0] = a, out[BLOCK_CHANNELS] = b, out[2 * BLOCK_CHANNELS] = c,
            out[3 * BLOCK_CHANNELS] = d;
        }
    }
    count %= 16;
    for (; count; count--, out += BLOCK_CHANNELS, codes += step)
        *out = table[*codes];
}

/* Scales the textures of cells `first` to `end`, each of this `area`, to a cell of usual size. */
OUT_OF_LINE static void resize_textures(unsigned levels, struct run *run, unsigned first,
                                        unsigned end, unsigned area)
{
    int shortfall = (2 * levels << LOG_BITS) - log2_fixed(area);
    int steps = (shortfall + TEXTURE_STEP / 2) >> __builtin_ctz(TEXTURE_STEP);
    for (unsigned cell = first; steps && cell < end; cell++) {
        uint8_t *code = run->textures + cell * run->cell_bytes;
        for (unsigned left = run->texture_count; left; left--, code++)
            *code = to_byte(*code + steps);
    }
}

/* Only cells at the grid's edges differ in area. */
static void resize_edges(const struct grid *grid, struct run *run)
{
    const struct axis *across = &grid->across;
    unsigned levels = across->levels, height = cell_span(&grid->down, run->row);
    int first = 0, end = run->count;
    if (!run->column)
        resize_textures(levels, run, 0, ++first, height * cell_span(across, 0));
    if (first < end && run->column + end == across->cells) {
        end--;
        resize_textures(levels, run, end, end + 1, height * cell_span(across, run->column + end));
    }
    if (height != 1u << levels)
        resize_textures(levels, run, first, end, height << levels);
}

/* Each cell's pixels that equal the fill, as a share of a usual cell. Margins do not count. */
OUT_OF_LINE static void no_data_plane(const struct blob_plane *plane, const struct grid *grid,
                                      const struct run *run, bool has_fill, uint8_t *out)
{
    const uint8_t none_missing = scaled(plane, 0);
#pragma GCC unroll 4
    for (unsigned cell = 0, count = run->count; cell < count; cell++)
        out[cell * BLOCK_CHANNELS] = none_missing;
    if (!has_fill)
        return;
    const struct axis *across = &grid->across;
    const int levels = across->levels, height = cell_span(&grid->down, run->row);
    const uint8_t *field = run->textures + run->texture_count;
    for (int column = run->column, end = column + run->count; column < end;
         column++, field += run->cell_bytes, out += BLOCK_CHANNELS) {
        bool is_at_an_edge = !column || column + 1 == across->cells;
        int area = is_at_an_edge ? height * cell_span(across, column) : height << levels;
        int missing = area - valid_pixels_at(field);
        if (missing)
            *out = scaled(plane, missing * (1 << (VALUE_BITS - 2 * levels)));
    }
}

void inputs_measure(const struct calibration *calibration, const struct blob_header *model,
                    const struct scene_fields *scene, const struct run *run,
                    struct plausibility *plausibility)
{
    for (unsigned index = 0; index < model->bands; index++) {
        unsigned band = calibration->band[index];
        struct measurement *measured = calibration->measured[index];
        bool all_plausible =
            measure(measured, run, band, (uint32_t)scene->zero[band] + model->mll_bias,
                    calibration->gain[index]);
        check_plausibility(plausibility, index, measured, all_plausible, run);
    }
}

void inputs_compute(const struct calibration *calibration, const struct blob_header *model,
                    const struct scene_fields *scene, const struct grid *grid, struct run *run,
                    uint8_t *out, unsigned plane_bytes)
{
    resize_edges(grid, run);
    for (unsigned index = 0, texture = 0, planes = model->planes; index < planes; index++) {
        const struct blob_plane *plane = &blob_planes(model)[index];
        uint8_t *inputs = out + index / BLOCK_CHANNELS * plane_bytes + index % BLOCK_CHANNELS;
        if (is_texture(plane)) {
            look_up_textures(inputs, run->textures + calibration->texture[texture], run->cell_bytes,
                             calibration->tables[texture], run->count);
            texture++;
        } else if (plane->kind == PLANE_NO_DATA) {
            no_data_plane(plane, grid, run, scene->has_fill, inputs);
        } else {
            colour_plane(calibration, plane, run, inputs);
        }
    }
}
