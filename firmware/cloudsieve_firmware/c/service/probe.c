#include "probe.h"

#include "store.h"

static unsigned unsent_blocks, sending_row;

static void take_cells(const struct walk *walk, uint8_t *cells, unsigned count)
{
    const struct tensor *input = &walk->network.tensors[0];
    for (uint8_t *out = newest_word(input, walk->column); count--; out += BLOCK_CHANNELS)
        for (unsigned plane = 0; plane < walk->plan.cell_bytes; plane++)
            out[plane / BLOCK_CHANNELS * input->plane_bytes + plane % BLOCK_CHANNELS] =
                *cells++ ^ 0x80;
}

static void end_step(const struct walk *walk, int row)
{
    sending_row = row;
    unsent_blocks = row < 0 ? 0 : blocks_of(&walk->network.nodes[walk->plan.model->nodes - 1]);
}

static bool drain(const struct walk *walk, struct output *output)
{
    const struct tensor *result = &walk->network.tensors[walk->plan.model->nodes - 1];
    for (; unsent_blocks; unsent_blocks--) {
        unsigned block = unsent_blocks - 1, count = walk->end - walk->first;
        struct probe_row head = {block * BLOCK_CHANNELS, sending_row, walk->first, count};
        if (output->room < sizeof head + count * BLOCK_CHANNELS)
            return false;
        output_put(output, &head, sizeof head);
        output_put(output, newest_word(result, walk->first) + block * result->plane_bytes,
                   count * BLOCK_CHANNELS);
    }
    return true;
}

enum refusal probe_begin(struct walk *walk, const struct probe *probe)
{
    static const struct walk_client client = {take_cells, end_step, drain};
    const struct blob_header *model = store_model();
    if (!model)
        return REFUSAL_NO_MODEL;
    if (!within(probe->rows, 1, MAX_SIDE >> MIN_LEVELS) ||
        !within(probe->columns, 1, MAX_SIDE >> MIN_LEVELS))
        return REFUSAL_BAD_SCENE;
    struct walk_plan plan = {
        .client = &client,
        .model = model,
        .rows = probe->rows,
        .columns = probe->columns,
        .end_wanted = probe->rows,
        .cell_bytes = model->planes,
        .max_run = run_within_frame(model->planes),
        .widest_strip = min(probe->widest_strip, MAX_PROBE_STRIP),
    };
    unsent_blocks = 0;
    return walk_begin(walk, &plan, store_arena()) ? REFUSAL_NONE : REFUSAL_NO_MEMORY;
}
