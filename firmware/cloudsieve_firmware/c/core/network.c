#include "network.h"

#include "kernels.h"
#include "layers.h"
#include "port.h"

#define SIGNED_ZEROS 0x80808080u

bool network_open(struct network *network, const struct blob_header *blob, unsigned rows,
                  unsigned columns, struct arena *arena)
{
    size_t size = blob->nodes * sizeof(struct tensor);
    *network = (struct network){
        .blob = blob,
        .nodes = blob_nodes(blob),
        .tensors = arena_take(arena, size),
        .rows = ceil_shift(rows, blob->halvings) << blob->halvings,
        .columns = ceil_shift(columns, blob->halvings) << blob->halvings,
    };
    if (network->tensors)
        memset(network->tensors, 0, size);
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

void network_want_rows(struct network *network, int first, int end)
{
    fix_ranges(network, true, first, end);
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

bool network_plan(struct network *network, int first, int end, struct arena *arena)
{
    fix_ranges(network, false, first, end);
    for (unsigned index = 0; index < network->blob->nodes; index++) {
        const struct blob_node *node = &network->nodes[index];
        struct tensor *tensor = &network->tensors[index];
        tensor->plane_bytes = columns_held(node, tensor) * BLOCK_CHANNELS;
        tensor->row_bytes = tensor->plane_bytes * blocks_of(node);
    }
    if (!place_rings(network, arena))
        return false;
    for (unsigned is_signed = 0; is_signed < 2; is_signed++) {
        uint32_t size = constant_row_bytes(network, is_signed);
        if (!(network->constant_rows[is_signed] = arena_take(arena, size)))
            return false;
    }
    return arena_take(arena, KERNEL_OVERREAD_BYTES);
}

static uint32_t sum_of_newest(const struct network *network, unsigned index)
{
    const struct tensor *tensor = &network->tensors[index];
    if (network->nodes[index].depth == 1)
        return 0;
    return sum_words((const uint32_t *)tensor->newest, tensor->row_bytes / 4);
}

void network_clear(struct network *network)
{
    for (unsigned is_signed = 0; is_signed < 2; is_signed++)
        memset(network->constant_rows[is_signed], is_signed << 7,
               constant_row_bytes(network, is_signed));
    for (unsigned index = 0; index < network->blob->nodes; index++) {
        struct tensor *tensor = &network->tensors[index];
        tensor->newest = tensor->ring;
        tensor->newest_row = tensor->first_row - 1;
    }
}

void network_advance(struct network *network, unsigned index)
{
    struct tensor *tensor = &network->tensors[index];
    tensor->newest_row++;
    tensor->newest += tensor->row_bytes;
    if (tensor->newest == tensor->ring + tensor->row_bytes * network->nodes[index].depth)
        tensor->newest = tensor->ring;
    if (tensor->newest_row - tensor->first_row >= network->nodes[index].depth)
        network->balance -= sum_of_newest(network, index);
}

void network_close(struct network *network)
{
    for (unsigned index = 0; index < network->blob->nodes; index++)
        for (unsigned rows = network->nodes[index].depth; rows; rows--)
            network_advance(network, index);
}

/* Sets columns `first` to `end` of the newest row to the column that `border` shows there. */
static void fill_columns(const struct network *network, unsigned index, enum border border,
                         int columns, int first, int end)
{
    const struct blob_node *node = &network->nodes[index];
    const struct tensor *tensor = &network->tensors[index];
    const uint8_t *row_end = tensor->newest + tensor->row_bytes;
    for (int column = first; column < end; column++) {
        int shown = clamp(border_source(border, column, columns), tensor->low, tensor->high - 1);
        for (uint8_t *plane = tensor->newest; plane < row_end; plane += tensor->plane_bytes) {
            uint32_t *words = (uint32_t *)plane;
            words[column - tensor->first] = border == BORDER_CONSTANT
                                                ? node->is_signed * SIGNED_ZEROS
                                                : words[shown - tensor->first];
        }
    }
}

static void fill_border(const struct network *network, unsigned index)
{
    const struct blob_node *node = &network->nodes[index];
    const struct tensor *tensor = &network->tensors[index];
    int columns = network->columns >> node->halvings;
    if (tensor->first < tensor->low)
        fill_columns(network, index, node->border, columns, tensor->first, tensor->low);
    if (tensor->high < tensor->end)
        fill_columns(network, index, node->border, columns, tensor->high, tensor->end);
}

void network_pad_input(struct network *network, int columns)
{
    const struct tensor *input = &network->tensors[0];
    if (columns) {
        fill_columns(network, 0, BORDER_EDGE, columns, columns, input->high);
        fill_border(network, 0);
    } else {
        const uint8_t *above = tensor_word(network, 0, input->newest_row - 1, input->first);
        copy_words((uint32_t *)input->newest, (const uint32_t *)above, input->row_bytes / 4);
    }
    network->balance += sum_of_newest(network, 0);
}

void network_step(struct network *network, int step)
{
    for (unsigned index = 1; index < network->blob->nodes; index++) {
        const struct blob_node *node = &network->nodes[index];
        const struct tensor *tensor = &network->tensors[index];
        int due = step - node->lag, row = due >> node->halvings;
        if (due & ((1 << node->halvings) - 1) || row < tensor->first_row || row >= tensor->end_row)
            continue;
        uint32_t started = port_ticks();
        network_advance(network, index);
        layer_run(network, index);
        fill_border(network, index);
        network->balance += sum_of_newest(network, index);
        network->tensors[index].ticks += port_ticks() - started;
    }
}
