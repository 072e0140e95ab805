#include "walk.h"

#include "port.h"
#include "rows.h"

RARELY_RUN static bool plan_strip(struct walk *walk, int first, int end)
{
    struct arena arena = walk->arena;
    unsigned blocks = blocks_across(end - first);
    walk->blocks = arena_take(&arena, blocks * walk->plan.block_bytes);
    if (!walk->blocks || (walk->plan.model && !network_plan(&walk->network, first, end, &arena)))
        return false;
    walk->first = walk->fed_first = first;
    walk->end = walk->fed_end = end;
    if (arena.left < walk->min_left)
        walk->min_left = arena.left;
    return true;
}

RARELY_RUN static bool fit_strip(struct walk *walk, int first)
{
    int end = min(first + walk->plan.widest_strip, walk->plan.columns);
    for (; !plan_strip(walk, first, end); end = (end - 1) & -BLOCK_COLUMNS)
        if (end <= first + BLOCK_COLUMNS)
            return false;
    if (walk->plan.model) {
        walk->fed_first = walk->network.tensors[0].low;
        walk->fed_end = min(walk->network.tensors[0].high, walk->plan.columns);
    }
    walk->column = walk->fed_first;
    return true;
}

RARELY_RUN static bool open_strip(struct walk *walk, int first)
{
    if (!fit_strip(walk, first))
        return false;
    if (walk->plan.model)
        network_clear(&walk->network);
    walk->step = walk->first_new_step = walk->fed_rows.first;
    return true;
}

RARELY_RUN static bool open_walk(struct walk *walk, const struct walk_plan *plan,
                                 struct arena arena)
{
    *walk = (struct walk){.plan = *plan, .arena = arena, .min_left = arena.left};
    walk->plan.widest_strip = clamp(plan->widest_strip & -BLOCK_COLUMNS, BLOCK_COLUMNS, MAX_STRIP);
    struct network *network = &walk->network;
    walk->fed_rows = (struct range){plan->first_wanted, plan->end_wanted};
    if (!plan->model)
        return true;
    if (!network_open(network, plan->model, plan->rows, plan->columns, &walk->arena))
        return false;
    network_want_rows(network, plan->first_wanted);
    walk->fed_rows = (struct range){network->tensors[0].first_row, network->tensors[0].end_row};
    return true;
}

RARELY_RUN bool walk_begin(struct walk *walk, const struct walk_plan *plan, struct arena arena)
{
    return open_walk(walk, plan, arena) && open_strip(walk, 0);
}

/* The rings must hold the grid's whole width, where the new plan will put them, and nothing that
 * was made from the last grid's lower edge. A detector's output is read too early to be kept. */
RARELY_RUN static bool can_go_on(const struct walk *last, const struct walk_plan *plan)
{
    return plan->model && plan->model == last->plan.model && !plan->model->rebuilt &&
           last->first == 0 && last->end == plan->columns && plan->max_run == last->plan.max_run &&
           plan->block_bytes == last->plan.block_bytes && last->step < last->plan.rows;
}

RARELY_RUN bool walk_go_on(struct walk *walk, const struct walk_plan *plan, struct arena arena,
                           int moved_rows)
{
    if (!can_go_on(walk, plan))
        return walk_begin(walk, plan, arena);
    const int first_new_step = walk->step - moved_rows;
    if (!open_walk(walk, plan, arena) || !fit_strip(walk, 0))
        return false;
    network_go_on(&walk->network, moved_rows);
    walk->step = plan->first_wanted;
    walk->first_new_step = first_new_step;
    return true;
}

RARELY_RUN bool walk_always_fits(const struct blob_header *model, unsigned block_bytes,
                                 struct arena arena)
{
    const int side = MAX_SIDE >> MIN_LEVELS;
    struct walk_plan plan = {.model = model,
                             .rows = side,
                             .columns = side,
                             .end_wanted = side,
                             .block_bytes = block_bytes};
    struct walk walk;
    bool fits = open_walk(&walk, &plan, arena);
    /* The middle of a grid needs the most, and the need repeats with the network's stride. */
    for (int phase = 0; phase < 1 << MAX_HALVINGS; phase += BLOCK_COLUMNS)
        fits = fits && plan_strip(&walk, side / 2 + phase, side / 2 + phase + BLOCK_COLUMNS);
    return fits;
}

/* Whether this step takes in a row of cells. Below the grid, the network's input is padded. */
static bool is_fed(const struct walk *walk)
{
    return walk->step < min(walk->fed_rows.end, walk->plan.rows);
}

static void run_step(struct walk *walk)
{
    struct network *network = &walk->network;
    if (walk_runs_network(walk)) {
        if (is_fed(walk)) {
            rows_pad_input(network);
        } else if (walk->step < walk->fed_rows.end) {
            rows_advance_input(network);
            rows_pad_input(network);
        }
        rows_step(network, walk->step);
    }
    walk->plan.client->end_step(walk, walk->step - walk_lag(walk->plan.model));
    walk->step++;
    walk->column = walk->fed_first;
    port_kick_watchdog();
}

enum refusal walk_feed(struct walk *walk, uint8_t *cells, size_t size, struct demand *demand,
                       struct output *output)
{
    if (size != walk->awaited * walk->plan.cell_bytes)
        return REFUSAL_BAD_LENGTH;
    if (walk->awaited) {
        if (walk_runs_network(walk) && walk->column == walk->fed_first)
            rows_advance_input(&walk->network);
        walk->plan.client->take_cells(walk, cells, walk->awaited);
        walk->column += walk->awaited;
        walk->awaited = 0;
    }
    *demand = (struct demand){.want = WANT_NOTHING};
    while (walk->plan.client->drain(walk, output)) {
        bool has_steps = walk->step < walk->plan.end_wanted + walk_lag(walk->plan.model);
        if (has_steps && is_fed(walk) && walk->column < walk->fed_end) {
            walk->awaited = min(walk->fed_end - walk->column, walk->plan.max_run);
            *demand = (struct demand){WANT_CELLS, walk->step, walk->column, walk->awaited};
            break;
        } else if (has_steps) {
            run_step(walk);
        } else {
            if (walk->plan.model)
                network_close(&walk->network);
            if (walk->end == walk->plan.columns) {
                demand->want = WANT_DONE;
                break;
            }
            if (!open_strip(walk, walk->end))
                return REFUSAL_NO_SCENE; /* Strips were shown to fit, so this is an upset. */
        }
    }
    return REFUSAL_NONE;
}
