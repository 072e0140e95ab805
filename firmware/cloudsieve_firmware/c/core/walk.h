/* The walk over a grid: strips as wide as memory allows, each from top to bottom.
 *
 * The walk says which cells it wants next, so whoever holds the grid needs no knowledge of the
 * model. A scene and a probe are its two clients. */
#ifndef WALK_H
#define WALK_H
#include "network.h"

struct walk;

struct walk_client {
    /* Takes cells of row `step`, from `column` on. */
    void (*take_cells)(const struct walk *walk, uint8_t *cells, unsigned count);
    /* Ends a step, which gave the network's output for `row`. That may be a row of context, or
     * negative while the network fills. */
    void (*end_step)(const struct walk *walk, int row);
    /* Sends what the last step finished; false if some must wait for more room. */
    bool (*drain)(const struct walk *walk, struct output *output);
};

struct walk_plan {
    const struct walk_client *client;
    const struct blob_header *model; /* NULL to walk with no network */
    int rows, columns;
    int first_wanted, end_wanted; /* the rows whose output the client needs */
    unsigned cell_bytes, max_run;
    unsigned block_bytes; /* what the client needs for each block of a strip's columns */
    unsigned widest_strip;
};

struct walk {
    struct walk_plan plan;
    struct network network;
    struct arena arena;     /* what each strip starts with */
    size_t min_left;        /* of the arena, over all strips so far */
    uint8_t *blocks;        /* the client's memory for this strip */
    int first, end;         /* the strip's own columns */
    int fed_first, fed_end; /* the columns that it reads */
    struct range fed_rows;  /* the rows that a wanted one depends on */
    int step, column;       /* A step takes in the row of its own number. */
    int first_new_step;     /* Before it, the network has had the row in an earlier walk. */
    unsigned awaited;       /* cells */
};

static inline int walk_lag(const struct blob_header *model)
{
    return model ? blob_nodes(model)[model->nodes - 1].lag : 0;
}

static inline bool walk_runs_network(const struct walk *walk)
{
    return walk->plan.model && walk->step >= walk->first_new_step;
}

static inline unsigned strip_blocks(const struct walk *walk)
{
    return blocks_across(walk->end - walk->first);
}

/* The longest run of such cells that one frame of the link carries. */
static inline unsigned run_within_frame(unsigned cell_bytes)
{
    unsigned count = MAX_RUN;
    while (count * cell_bytes > FRAME_MAX_PAYLOAD)
        count /= 2;
    return count;
}

/* False if even the narrowest strip does not fit. */
bool walk_begin(struct walk *walk, const struct walk_plan *plan, struct arena arena);
/* The same, for the next rows of the image that `walk` has just finished, in a grid that begins
 * `moved_rows` below the last. If it can, the network carries on, and computes no row twice. */
bool walk_go_on(struct walk *walk, const struct walk_plan *plan, struct arena arena,
                int moved_rows);
/* Whether the narrowest strip fits everywhere in the largest grid. */
bool walk_always_fits(const struct blob_header *model, unsigned block_bytes, struct arena arena);
/* Takes the cells that were last demanded, works until it needs more or `output` is full, and says
 * which. WANT_DONE ends the walk. */
enum refusal walk_feed(struct walk *walk, uint8_t *cells, size_t size, struct demand *demand,
                       struct output *output);

#endif
