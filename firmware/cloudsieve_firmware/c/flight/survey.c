#include "survey.h"

#include "kernels.h"
#include "port.h"

_Static_assert(MIN_STRETCH_ROWS % FILL_IN_ROWS == 0, "filling in starts afresh with each stretch");

static unsigned overlap_rows(const struct order *order)
{
    return (CELLS_BEFORE + CELLS_AFTER) << order->scene.levels;
}

static unsigned rows_of(const struct survey *survey, unsigned stretch)
{
    unsigned rows_left = survey->order->rows - (stretch << survey->stretch_bits);
    return min((1u << survey->stretch_bits) + overlap_rows(survey->order), rows_left);
}

static uint32_t grid_bytes(const struct survey *survey, unsigned stretch)
{
    return ceil_shift(rows_of(survey, stretch), survey->order->scene.levels) * survey->row_bytes;
}

RARELY_RUN void survey_plan(struct survey *survey, const struct order *order)
{
    const struct scene_fields *scene = &order->scene;
    int wanted_rows = clamp(order->rows / WANTED_STRETCHES, MIN_STRETCH_ROWS, MAX_STRETCH_ROWS);
    int rows_to_begin_in = max((int)order->rows - (int)overlap_rows(order), 1);
    survey->order = order;
    for (survey->stretch_bits = 0; 2 << survey->stretch_bits <= wanted_rows;)
        survey->stretch_bits++;
    survey->stretches = ceil_shift(rows_to_begin_in, survey->stretch_bits);
    survey->row_bytes = ceil_shift(scene->width, scene->levels) * sizeof(struct payload_cell);
    survey->stretch_bytes = whole_lines(grid_bytes(survey, 0));
}

RARELY_RUN uint64_t survey_bytes(const struct survey *survey)
{
    unsigned last = survey->stretches - 1;
    return wide_product(last, survey->stretch_bytes) + whole_lines(grid_bytes(survey, last));
}

RARELY_RUN void survey_describe_pass(const struct survey *survey, unsigned stretch,
                                     struct pass *pass)
{
    pass_describe(pass, survey->order, &survey->order->scene);
    pass->is_survey = true;
    pass->part.scene.left = 0;
    pass->part.scene.top = stretch << survey->stretch_bits;
    pass->part.scene.height = rows_of(survey, stretch);
    pass->cells.address = survey->address + stretch * survey->stretch_bytes;
    pass->cells.bytes = grid_bytes(survey, stretch);
}

unsigned survey_stretch_of(const struct survey *survey, unsigned row)
{
    int pixel_row = max((int)row - CELLS_BEFORE, 0) << survey->order->scene.levels;
    return min(pixel_row >> survey->stretch_bits, survey->stretches - 1);
}

const struct payload_cell *survey_row(const struct survey *survey, unsigned row)
{
    unsigned stretch = survey_stretch_of(survey, row);
    unsigned first_row = stretch << survey->stretch_bits >> survey->order->scene.levels;
    return port_memory(survey->address + stretch * survey->stretch_bytes +
                       (row - first_row) * survey->row_bytes);
}

bool survey_read(const struct survey *survey, unsigned row, unsigned column, unsigned count,
                 struct payload_cell *cells)
{
    const struct order *order = survey->order;
    if (row >= ceil_shift(order->rows, order->scene.levels) || !count ||
        (column + count) * sizeof *cells > survey->row_bytes)
        return false;
    copy_words((uint32_t *)cells, (const uint32_t *)(survey_row(survey, row) + column),
               count * (sizeof *cells / sizeof(uint32_t)));
    return true;
}
