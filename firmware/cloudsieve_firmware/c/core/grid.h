/* The grid of cells that pass 1 gives for a segment and its context. */
#ifndef GRID_H
#define GRID_H
#include "capture.h"

/* One side of the grid. */
struct axis {
    int pixels, cells;
    int levels, lead;   /* A cell starts `lead` pixels before a multiple of 2^levels. */
    struct range inner; /* the cells that touch no margin */
};

struct grid {
    struct axis across, down;
    struct range own_rows; /* the segment's; the others are context */
    int mask_rows;         /* the same, and one more if its last pixels lie in the next row */
    bool has_gaps;         /* whether any pixel can lack data, through a fill or a margin */
};

/* Which of the scene's rows of cells is the first in a part's grid. */
static inline int grid_origin(const struct begin *begin)
{
    return (begin->scene.top - begin->above) >> begin->scene.levels;
}

void grid_init(struct grid *grid, const struct begin *begin);
/* The pixels that cells `first` to `end` span. */
int axis_span(const struct axis *axis, int first, int end);

static inline int cell_span(const struct axis *axis, int cell)
{
    return axis_span(axis, cell, cell + 1);
}

#endif
