#include "network.h"

#include "kernels.h"

bool network_open(struct network *network, const struct blob_header *blob, unsigned rows,
                  unsigned columns, struct arena *arena)
{
    size_t size = blob->nodes * sizeof(struct tensor);
    *network = (struct network){
        .blob = blob,
        .nodes = blob_nodes(blob),
        .tensors = arena_take(arena, size),
        .given_rows = rows,
        .given_columns = columns,
        .rows = ceil_shift(rows, blob->halvings) << blob->halvings,
        .columns = ceil_shift(columns, blob->halvings) << blob->halvings,
    };
    for (unsigned index = 0; network->tensors && index < blob->nodes; index++)
        network->tensors[index].ticks = 0;
    return network->tensors;
}

static void widen(struct tensor *tensor, int first, int end)
{
    tensor->first = min(tensor->first, first);
    tensor->end = max(tensor->end, end);
}

/* A layer's window, and its grid, along one axis. */
struct side {
    int window, pad, cells;
};

/* Fixes a tensor's range along an axis, once all its readers have widened it, and widens its
 * sources to cover that range. */
static void fix_range(struct network *network, unsigned index, struct side side)
{
    const struct blob_node *node = &network->nodes[index];
    struct tensor *tensor = &network->tensors[index];
    int cells = side.cells >> node->halvings, bits = node->stride_bits;
    if (node->border == BORDER_REFLECT)
        widen(tensor, max(2 * cells - 1 - tensor->end, 0), min(1 - tensor->first, cells));
    /* Every window overlaps the grid, so this leaves at least one cell. */
    tensor->low = max(tensor->first, 0);
    tensor->high = min(tensor->end, cells);
    int low = tensor->low, last = tensor->high - 1;
    for (unsigned which = 0; which < node->sources; which++) {
        struct tensor *source = &network->tensors[node->source[which]];
        if (node->op == OP_TRANSPOSED || node->op == OP_UPSAMPLE)
            widen(source, (low + side.pad - side.window + 1) >> bits,
                  ((last + side.pad) >> bits) + 1);
        else
            widen(source, (low << bits) - side.pad, (last << bits) - side.pad + side.window);
    }
}

/* Finds each tensor's range, down or across, that outputs `first` to `end` depend on. */
static void fix_ranges(struct network *network, bool is_down, int first, int end)
{
    unsigned nodes = network->blob->nodes;
    for (unsigned index = 0; index < nodes; index++) {
        bool is_an_end = !index || index == nodes - 1 || index == network->blob->rebuilt;
        network->tensors[index].first = is_an_end ? first : INT16_MAX;
        network->tensors[index].end = is_an_end ? end : INT16_MIN;
    }
    for (unsigned index = nodes; index--;) {
        const struct blob_node *node = &network->nodes[index];
        fix_range(network, index,
                  is_down ? (struct side){node->height, node->top, network->rows}
                          : (struct side){node->width, node->left, network->columns});
    }
}

void network_want_rows(struct network *network, int first)
{
    fix_ranges(network, true, first, network->given_rows);
    for (unsigned index = 0; index < network->blob->nodes; index++) {
        struct tensor *tensor = &network->tensors[index];
        tensor->first_row = tensor->low;
        tensor->end_row = tensor->high;
    }
}

/* The longest row of zeros that any window can see above or below the grid. */
static uint32_t constant_row_bytes(const struct network *network, unsigned is_signed)
{
    uint32_t longest = 0;
    for (unsigned index = 1; index < network->blob->nodes; index++) {
        const struct blob_node *node = &network->nodes[index];
        const struct blob_node *source = &network->nodes[node->source[0]];
        if (node->height > 1 && source->border == BORDER_CONSTANT && source->is_signed == is_signed)
            longest = max(longest, network->tensors[node->source[0]].row_bytes);
    }
    return longest;
}

/* Convolutions work on pairs, so they may write past the columns that they were asked for. */
static int columns_held(const struct blob_node *node, const struct tensor *tensor)
{
    unsigned bits = node->op > OP_TRANSPOSED    ? 0
                    : node->op == OP_TRANSPOSED ? node->stride_bits + 1
                                                : 1;
    int written = tensor->low + (ceil_shift(tensor->high - tensor->low, bits) << bits);
    return max(tensor->end, written) - tensor->first;
}

static bool place_rings(struct network *network, struct arena *arena)
{
    uint32_t shared_bytes[1 + SHARED_BUFFERS] = {0};
    uint8_t *shared[1 + SHARED_BUFFERS];
    for (unsigned index = 0; index < network->blob->nodes; index++) {
        uint32_t *size = &shared_bytes[network->nodes[index].shared];
        *size = max(*size, network->tensors[index].row_bytes);
    }
    for (unsigned buffer = 1; buffer <= SHARED_BUFFERS; buffer++)
        shared[buffer] = arena_take(arena, shared_bytes[buffer]);
    for (unsigned index = 0; index < network->blob->nodes; index++) {
        const struct blob_node *node = &network->nodes[index];
        struct tensor *tensor = &network->tensors[index];
        uint64_t size = wide_product(tensor->row_bytes, node->depth);
        if (!node->shared && size > arena->left)
            return false;
        tensor->ring = node->shared ? shared[node->shared] : arena_take(arena, size);
        if (!tensor->ring)
            return false;
    }
    return true;
}

/* The input's padding repeats its last row and column, and so does a 1x1 layer on it. A shared
 * buffer would no longer hold the row above. */
static bool repeats_padding(const struct blob_node *node)
{
    return !node->sources || (node->op == OP_CONV && is_cellwise(node) && node->sources == 1 &&
                              !node->source[0] && !node->shared);
}

bool network_plan(struct network *network, int first, int end, struct arena *arena)
{
    fix_ranges(network, false, first, end);
    for (unsigned index = 0; index < network->blob->nodes; index++) {
        const struct blob_node *node = &network->nodes[index];
        struct tensor *tensor = &network->tensors[index];
        tensor->plane_bytes = columns_held(node, tensor) * BLOCK_CHANNELS;
        tensor->row_bytes = tensor->plane_bytes * blocks_of(node);
        tensor->is_pointwise = is_pointwise(network->nodes, node);
        bool repeats = repeats_padding(node);
        tensor->computed_end = min(tensor->high, repeats ? network->given_columns : INT16_MAX);
        tensor->computed_rows = repeats ? network->given_rows : INT16_MAX;
    }
    if (!place_rings(network, arena))
        return false;
    for (unsigned is_signed = 0; is_signed < 2; is_signed++) {
        uint32_t size = network->constant_bytes[is_signed] = constant_row_bytes(network, is_signed);
        if (!(network->constant_rows[is_signed] = arena_take(arena, size)))
            return false;
    }
    return arena_take(arena, KERNEL_OVERREAD_BYTES);
}

/* Covers what stays the same while a strip is run. */
static uint32_t sum_of_plan(const struct network *network)
{
    uint32_t sum = sum_words((const uint32_t *)network, offsetof(struct network, balance) / 4);
    for (unsigned is_signed = 0; is_signed < 2; is_signed++)
        sum += sum_words((const uint32_t *)network->constant_rows[is_signed],
                         network->constant_bytes[is_signed] / 4);
    for (unsigned index = 0; index < network->blob->nodes; index++)
        sum += sum_words((const uint32_t *)&network->tensors[index],
                         offsetof(struct tensor, newest) / 4);
    return sum;
}

void network_clear(struct network *network)
{
    for (unsigned is_signed = 0; is_signed < 2; is_signed++)
        memset(network->constant_rows[is_signed], is_signed << 7,
               network->constant_bytes[is_signed]);
    for (unsigned index = 0; index < network->blob->nodes; index++) {
        struct tensor *tensor = &network->tensors[index];
        tensor->newest = tensor->ring;
        tensor->newest_row = tensor->first_row - 1;
    }
    network->balance += sum_of_plan(network);
}

void network_go_on(struct network *network, int moved_rows)
{
    for (unsigned index = 0; index < network->blob->nodes; index++)
        network->tensors[index].newest_row -= moved_rows >> network->nodes[index].halvings;
    network->balance += sum_of_plan(network);
}

void network_close(struct network *network) { network->balance -= sum_of_plan(network); }
