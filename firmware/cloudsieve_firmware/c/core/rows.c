#include "rows.h"

#include "kernels.h"
#include "layers.h"
#include "port.h"

#define SIGNED_ZEROS 0x80808080u

static ALWAYS_INLINE void advance(const struct blob_node *node, struct tensor *tensor)
{
    int depth = node->depth;
    tensor->newest_row++;
    if (depth == 1)
        return;
    tensor->newest += tensor->row_bytes;
    if (tensor->newest == tensor->ring + tensor->row_bytes * depth)
        tensor->newest = tensor->ring;
}

void rows_advance_input(struct network *network) { advance(network->nodes, network->tensors); }

/* Sets columns `first` to `end` of the newest row to the column that `border` shows there. */
OUT_OF_LINE static void fill_columns(const struct blob_node *node, const struct tensor *tensor,
                                     enum border border, int columns, int first, int end)
{
    const unsigned plane_words = tensor->plane_bytes / 4;
    const int offset = tensor->first, edge = first < 0 ? tensor->low : tensor->high - 1;
    uint32_t *plane = (uint32_t *)tensor->newest, *const row_end = plane + tensor->row_bytes / 4;
    for (; plane < row_end; plane += plane_words) {
        uint32_t *word = plane + (first - offset), *last = word + (end - first);
        if (border == BORDER_REFLECT) {
            for (int column = first; word != last; column++)
                *word++ = plane[clamp(border_source(border, column, columns), tensor->low,
                                      tensor->high - 1) -
                                offset];
        } else {
            uint32_t shown = border == BORDER_EDGE ? plane[min(edge, columns - 1) - offset]
                                                   : node->is_signed * SIGNED_ZEROS;
            do
                *word++ = shown;
            while (word != last);
        }
    }
}

OUT_OF_LINE static void repeat_row_above(const struct network *network, unsigned index)
{
    const struct tensor *tensor = &network->tensors[index];
    const uint8_t *above = tensor_word(network, index, tensor->newest_row - 1, tensor->first);
    copy_words((uint32_t *)tensor->newest, (const uint32_t *)above, tensor->row_bytes / 4);
}

/* Fills the columns of the newest row that are not computed. */
OUT_OF_LINE static void fill_borders(const struct network *network, const struct blob_node *node,
                                     const struct tensor *tensor)
{
    int columns = network->columns >> node->halvings, end = tensor->computed_end;
    if (end < tensor->high)
        fill_columns(node, tensor, BORDER_EDGE, end, end, tensor->high);
    if (tensor->first < tensor->low)
        fill_columns(node, tensor, node->border, columns, tensor->first, tensor->low);
    if (tensor->high < tensor->end)
        fill_columns(node, tensor, node->border, columns, tensor->high, tensor->end);
}

static ALWAYS_INLINE void finish_row(struct network *network, unsigned index,
                                     const struct blob_node *node, const struct tensor *tensor)
{
    if (tensor->newest_row >= tensor->computed_rows)
        repeat_row_above(network, index);
    else if (tensor->first < tensor->low || tensor->computed_end < tensor->end)
        fill_borders(network, node, tensor);
}

void rows_pad_input(struct network *network)
{
    finish_row(network, 0, network->nodes, network->tensors);
}

void rows_step(struct network *network, int step)
{
    const struct blob_node *node = network->nodes + 1;
    struct tensor *tensor = network->tensors + 1;
    uint32_t started = port_ticks();
    for (unsigned index = 1, nodes = network->blob->nodes; index < nodes;
         index++, node++, tensor++) {
        int row = tensor->newest_row + 1;
        if ((row << node->halvings) + node->lag != step || row >= tensor->end_row)
            continue;
        advance(node, tensor);
        if (row < tensor->computed_rows)
            layer_run(network, index);
        finish_row(network, index, node, tensor);
        uint32_t now = port_ticks();
        tensor->ticks += now - started;
        started = now;
    }
}
