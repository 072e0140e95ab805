#include "layers.h"

#include "kernels.h"

/* One row of one layer, to be computed. */
struct layer_row {
    const struct network *network;
    const struct blob_node *node;
    const struct tensor *result, *source;
    const uint8_t *data;
    int row, count;
};

static inline const uint8_t *source_word(const struct layer_row *work, unsigned which, int row,
                                         int column)
{
    return tensor_word(work->network, work->node->source[which], row, column);
}

/* The source's row under the top of the window. */
static inline int top_row(const struct layer_row *work)
{
    return (work->row << work->node->stride_bits) - work->node->top;
}

/* Lists where each position in these rows of the window lies for the first result, `tap_width`
 * columns apart. */
static void list_taps(const struct layer_row *work, struct range rows, unsigned tap_width,
                      const uint8_t **taps)
{
    const struct blob_node *node = work->node;
    const int left = (work->result->low << node->stride_bits) - node->left, width = node->width;
    const unsigned unread_bytes = node->unread[0] * work->source->plane_bytes;
    for (int row = rows.first; row < rows.end; row++) {
        const uint8_t *word = source_word(work, 0, row, left) + unread_bytes;
        for (int x = 0; x < width; x += tap_width)
            *taps++ = word + x * BLOCK_CHANNELS;
    }
    *taps = NULL;
}

/* The source's rows that a convolution must read. Those that hold bytes of 0 add nothing. */
static struct range rows_to_read(const struct layer_row *work)
{
    const struct blob_node *source = &work->network->nodes[work->node->source[0]];
    struct range rows = {top_row(work), top_row(work) + work->node->height};
    if (source->border != BORDER_CONSTANT || source->is_signed)
        return rows;
    return (struct range){max(rows.first, 0),
                          min(rows.end, work->network->rows >> source->halvings)};
}

static enum shape shape_of(const struct sweep *sweep)
{
    enum shape plain = sweep->is_depthwise ? SHAPE_DEPTHWISE : SHAPE_DENSE;
    if (sweep->tap_width == 3)
        return plain + (SHAPE_DENSE_TRIPLE - SHAPE_DENSE);
    if (sweep->in_step > BLOCK_CHANNELS)
        return sweep->in_step > 2 * BLOCK_CHANNELS ? SHAPE_OTHER : plain + SHAPE_DENSE_STRIDED;
    return plain;
}

/* Sweeps each block of outputs in turn, given the first one's sweep. */
static void sweep_blocks(const struct layer_row *work, struct sweep *sweep, unsigned weights)
{
    unsigned terms_bytes = TERMS_BYTES + weights * tap_bytes(work->network->nodes, work->node);
    sweep->is_depthwise = work->node->op == OP_DEPTHWISE;
    sweep->plane_bytes = work->source->plane_bytes;
    sweep->blocks = blocks_read(work->network->nodes, work->node);
    sweep->offset = 0;
    sweep->shape = shape_of(sweep);
    for (unsigned blocks = blocks_of(work->node); blocks; blocks--) {
        convolve(sweep);
        sweep->terms += terms_bytes;
        sweep->out += work->result->plane_bytes;
        sweep->offset += sweep->is_depthwise ? sweep->plane_bytes : 0;
    }
}

static void convolution(const struct layer_row *work)
{
    const struct blob_node *node = work->node;
    const uint8_t *taps[MAX_WINDOW * MAX_WINDOW + 1];
    struct sweep sweep;
    sweep.tap_width = node->width == 3 && !node->stride_bits ? 3 : 1;
    struct range rows = rows_to_read(work);
    list_taps(work, rows, sweep.tap_width, taps);
    sweep.skipped_bytes =
        (rows.first - top_row(work)) * node->width * tap_bytes(work->network->nodes, node);
    sweep.taps = taps;
    sweep.terms = work->data;
    sweep.out = newest_word(work->result, work->result->low);
    sweep.in_step = BLOCK_CHANNELS << node->stride_bits;
    sweep.out_step = BLOCK_CHANNELS;
    sweep.count = work->count;
    sweep_blocks(work, &sweep, node->height * node->width);
}

static void pointwise(const struct layer_row *work)
{
    const struct blob_node *node = work->node;
    const uint8_t *taps[POINTWISE_BLOCKS + 1], **tap = taps;
    for (unsigned which = 0; which < node->sources; which++) {
        unsigned source = node->source[which], step = work->network->tensors[source].plane_bytes;
        const uint8_t *word = source_word(work, which, work->row, work->result->low);
        unsigned end = blocks_of(&work->network->nodes[source]) - node->unread[1];
        for (unsigned block = node->unread[0]; block < end; block++)
            *tap++ = word + block * step;
    }
    *tap = NULL;
    const struct blob_node *first = &work->network->nodes[node->source[0]];
    bool is_doubled = first->op == OP_UPSAMPLE && first->stride_bits &&
                      work->result->low % 2 == 0 && tap - taps > 1;
    struct sweep sweep = {
        .terms = work->data,
        .out = newest_word(work->result, work->result->low),
        .out_step = BLOCK_CHANNELS,
        .in_step = BLOCK_CHANNELS,
        .count = work->count,
        .taps = taps,
        .blocks = 1,
        .shape = node->channels == 1 ? SHAPE_ONE_CHANNEL
                 : is_doubled        ? SHAPE_DOUBLED
                                     : SHAPE_POINTWISE,
        .tap_width = 1,
        .tap_count = tap - taps,
    };
    for (unsigned blocks = blocks_of(node); blocks; blocks--) {
        convolve(&sweep);
        sweep.terms += TERMS_BYTES + sweep.tap_count * BLOCK_CHANNELS * BLOCK_CHANNELS;
        sweep.out += work->result->plane_bytes;
    }
}

/* How many positions along a window's side belong to a phase, and to the phases before it. */
static unsigned taps_in_phase(unsigned side, unsigned phase, unsigned bits)
{
    return ceil_shift(side - phase, bits);
}

static unsigned taps_before_phase(unsigned side, unsigned phase, unsigned bits)
{
    return (side >> bits) * phase + min(side & ((1u << bits) - 1), phase);
}

RARELY_RUN static void transposed(const struct layer_row *work)
{
    const struct blob_node *node = work->node;
    const struct tensor *result = work->result;
    unsigned bits = node->stride_bits, stride = 1u << bits;
    unsigned row = work->row + node->top, row_phase = row & (stride - 1);
    unsigned height = taps_in_phase(node->height, row_phase, bits);
    for (int start = result->low; start < min(result->low + stride, result->high); start++) {
        unsigned column = start + node->left, column_phase = column & (stride - 1);
        unsigned width = taps_in_phase(node->width, column_phase, bits);
        const uint8_t *taps[MAX_WINDOW * MAX_WINDOW + 1], **tap = taps;
        for (unsigned y = 0; y < height; y++) {
            const uint8_t *word = source_word(work, 0, (row >> bits) - y, column >> bits);
            for (unsigned x = 0; x < width; x++)
                *tap++ = word - x * BLOCK_CHANNELS;
        }
        *tap = NULL;
        unsigned taps_before = taps_before_phase(node->height, row_phase, bits) * node->width +
                               height * taps_before_phase(node->width, column_phase, bits);
        unsigned bytes_before = (row_phase * stride + column_phase) * TERMS_BYTES +
                                taps_before * tap_bytes(work->network->nodes, node);
        struct sweep sweep;
        sweep.tap_width = 1;
        sweep.skipped_bytes = 0;
        sweep.taps = taps;
        sweep.terms = work->data + bytes_before * blocks_of(node);
        sweep.out = newest_word(result, start);
        sweep.in_step = BLOCK_CHANNELS;
        sweep.out_step = BLOCK_CHANNELS << bits;
        sweep.count = ceil_shift(result->high - start, bits);
        sweep_blocks(work, &sweep, height * width);
    }
}

static void max_pool(const struct layer_row *work)
{
    const uint8_t *taps[MAX_WINDOW * MAX_WINDOW + 1];
    const struct blob_node *node = work->node;
    list_taps(work, (struct range){top_row(work), top_row(work) + node->height}, 1, taps);
    bool is_2x2 = node->height == 2 && node->width == 2 && node->stride_bits == 1;
    uint8_t *out = newest_word(work->result, work->result->low);
    for (unsigned blocks = blocks_of(node), offset = 0; blocks; blocks--) {
        if (is_2x2)
            maxima_2x2((uint32_t *)out, (const uint32_t *)(taps[0] + offset),
                       (const uint32_t *)(taps[2] + offset), work->count);
        else
            maxima((uint32_t *)out, taps, offset, BLOCK_CHANNELS << node->stride_bits, work->count);
        out += work->result->plane_bytes;
        offset += work->source->plane_bytes;
    }
}

static void upsample(const struct layer_row *work)
{
    const struct tensor *result = work->result;
    unsigned bits = work->node->stride_bits, phase = result->low & ((1u << bits) - 1);
    const uint8_t *in = source_word(work, 0, work->row >> bits, result->low >> bits);
    uint8_t *out = newest_word(result, result->low);
    for (unsigned blocks = blocks_of(work->node); blocks; blocks--) {
        repeat_words((uint32_t *)out, (const uint32_t *)in, phase, bits, work->count);
        in += work->source->plane_bytes;
        out += result->plane_bytes;
    }
}

static void concatenate(const struct layer_row *work)
{
    const struct tensor *result = work->result;
    unsigned placed = 0;
    for (unsigned which = 0; which < work->node->sources; which++) {
        unsigned source = work->node->source[which],
                 channels = work->network->nodes[source].channels;
        unsigned in_plane = work->network->tensors[source].plane_bytes;
        const uint8_t *in = source_word(work, which, work->row, result->low);
        uint8_t *out = newest_word(result, result->low);
        for (unsigned channel = 0; channel < channels;
             channel += placed % BLOCK_CHANNELS ? 1 : BLOCK_CHANNELS) {
            unsigned to = placed + channel;
            const uint8_t *from =
                in + channel / BLOCK_CHANNELS * in_plane + channel % BLOCK_CHANNELS;
            uint8_t *into = out + to / BLOCK_CHANNELS * result->plane_bytes + to % BLOCK_CHANNELS;
            if (placed % BLOCK_CHANNELS == 0)
                copy_words((uint32_t *)into, (const uint32_t *)from, work->count);
            else
                for (int column = 0; column < work->count; column++)
                    into[column * BLOCK_CHANNELS] = from[column * BLOCK_CHANNELS];
        }
        placed += channels;
    }
}

RARELY_RUN static void elementwise(const struct layer_row *work)
{
    const struct tensor *result = work->result;
    unsigned last = work->node->sources - 1;
    unsigned other_plane = work->network->tensors[work->node->source[last]].plane_bytes;
    const uint8_t *in = source_word(work, 0, work->row, result->low);
    const uint8_t *other = source_word(work, last, work->row, result->low);
    uint8_t *out = newest_word(result, result->low);
    for (unsigned blocks = blocks_of(work->node); blocks; blocks--) {
        if (work->node->op == OP_ADD)
            add_words(out, in, other, (const uint32_t *)work->data, work->count);
        else
            look_up_words(out, in, work->data, work->count);
        in += work->source->plane_bytes;
        other += other_plane;
        out += result->plane_bytes;
    }
}

void layer_run(const struct network *network, unsigned index)
{
    static void (*const kinds[])(const struct layer_row *) = {
        [OP_CONV] = convolution,  [OP_DEPTHWISE] = convolution, [OP_TRANSPOSED] = transposed,
        [OP_MAX_POOL] = max_pool, [OP_UPSAMPLE] = upsample,     [OP_CONCAT] = concatenate,
        [OP_ADD] = elementwise,   [OP_LOOKUP] = elementwise,
    };
    const struct blob_node *node = &network->nodes[index];
    const struct tensor *result = &network->tensors[index];
    struct layer_row work = {
        .network = network,
        .node = node,
        .result = result,
        .source = &network->tensors[node->source[0]],
        .data = (const uint8_t *)network->blob + node->data,
        .row = result->newest_row,
        .count = result->computed_end - result->low,
    };
    if (result->is_pointwise)
        pointwise(&work);
    else
        kinds[node->op](&work);
}
