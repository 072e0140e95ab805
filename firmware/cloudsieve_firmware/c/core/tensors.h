/* Where the network's activations lie.
 *
 * Each tensor keeps a ring of rows, and only the columns that the strip's output depends on.
 * A row is a plane for each block of four channels, and a plane is a word for each column. */
#ifndef TENSORS_H
#define TENSORS_H
#include "blob.h"

struct tensor {
    uint8_t *ring;
    int first, end;             /* the columns held, which may reach beyond the grid */
    int low, high;              /* those of them within the grid */
    int16_t first_row, end_row; /* the rows that a wanted output depends on */
    uint32_t plane_bytes, row_bytes;
    /* Columns from `computed_end` on repeat the one before, and rows from `computed_rows` on do. */
    int16_t computed_end, computed_rows;
    uint32_t is_pointwise;
    /* Only the fields below change while a strip is run. */
    uint8_t *newest; /* the row in the ring that was written last */
    int newest_row;  /* its number in the grid */
    uint32_t ticks;  /* spent computing the tensor */
};

struct network {
    const struct blob_header *blob;
    const struct blob_node *nodes;
    struct tensor *tensors;
    int given_rows, given_columns;
    int rows, columns;         /* padded to the network's stride */
    uint8_t *constant_rows[2]; /* zeros for unsigned and for signed tensors */
    uint32_t constant_bytes[2];
    /* The plan's checksum is added as a strip begins and subtracted as it ends. So this is then 0,
     * unless a bit flipped meanwhile. */
    uint32_t balance;
};

/* The row or column within the grid that an edge or mirror border repeats at `place`. */
int border_source(enum border border, int place, int size);
/* Any row of a tensor that is still held; beyond the grid it gives the border. */
const uint8_t *tensor_row(const struct network *network, unsigned tensor, int row);

static inline const uint8_t *tensor_word(const struct network *network, unsigned index, int row,
                                         int column)
{
    const struct tensor *tensor = &network->tensors[index];
    const uint8_t *start =
        row == tensor->newest_row && row >= 0 ? tensor->newest : tensor_row(network, index, row);
    return start + (column - tensor->first) * BLOCK_CHANNELS;
}

static inline uint8_t *newest_word(const struct tensor *tensor, int column)
{
    return tensor->newest + (column - tensor->first) * BLOCK_CHANNELS;
}

#endif
