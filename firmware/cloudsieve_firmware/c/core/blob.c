#include "blob.h"

#define MAX_STRIDE_BITS 2

static bool plane_is_valid(const struct blob_header *blob, const struct blob_plane *plane)
{
    bool has_level = plane->kind == PLANE_TEXTURE;
    return plane->kind <= PLANE_NO_DATA && plane->band < blob->bands &&
           plane->other < blob->bands && plane->level <= blob->levels &&
           (plane->level > 0) == has_level &&
           within(plane->log_floor, -(VALUE_BITS << LOG_BITS), 0);
}

static bool tensor_is_valid(const struct blob_header *blob, const struct blob_node *node)
{
    return within(node->channels, 1, MAX_CHANNELS) && node->halvings <= blob->halvings &&
           node->border <= BORDER_REFLECT && node->is_signed <= 1 && node->lag <= MAX_LAG &&
           within(node->depth, 1, node->shared ? 1 : 2 * MAX_LAG) && node->shared <= SHARED_BUFFERS;
}

static bool window_is_valid(const struct blob_node *node)
{
    if (node->stride_bits > MAX_STRIDE_BITS || node->height > MAX_WINDOW ||
        node->width > MAX_WINDOW || node->top >= node->height || node->left >= node->width)
        return false;
    switch (node->op) {
    case OP_CONV:
    case OP_DEPTHWISE:
    case OP_MAX_POOL:
        return true;
    case OP_TRANSPOSED:
        return node->stride_bits && min(node->height, node->width) >= 1 << node->stride_bits;
    case OP_UPSAMPLE:
        return node->height * node->width == 1;
    case OP_CONCAT:
    case OP_ADD:
    case OP_LOOKUP:
        return is_cellwise(node);
    }
    return false;
}

static bool sources_fit(const struct blob_node *nodes, unsigned index)
{
    const struct blob_node *node = &nodes[index];
    bool joins = node->op == OP_CONCAT || node->op == OP_ADD || node->op == OP_CONV;
    bool mixes = node->op == OP_CONV || node->op == OP_TRANSPOSED;
    bool enlarges = node->op == OP_TRANSPOSED || node->op == OP_UPSAMPLE;
    if (!within(node->sources, 1 + (node->op == OP_ADD), 1 + joins))
        return false;
    unsigned channels = 0;
    for (unsigned which = 0; which < node->sources; which++) {
        if (node->source[which] >= index)
            return false;
        const struct blob_node *source = &nodes[node->source[which]];
        int change = enlarges ? -node->stride_bits : node->stride_bits;
        if (source->halvings + change != node->halvings)
            return false;
        if (!mixes && node->op != OP_CONCAT && source->channels != node->channels)
            return false;
        channels += source->channels;
    }
    bool reads_all = !node->unread[0] && !node->unread[1];
    if (node->op != OP_CONV)
        return reads_all && (node->op != OP_CONCAT || channels == node->channels);
    return node->sources == 1 ? blocks_read(nodes, node) >= 1
                              : reads_all && is_pointwise(nodes, node);
}

static size_t data_bytes(const struct blob_node *nodes, const struct blob_node *node)
{
    unsigned phases = node->op == OP_TRANSPOSED ? 1u << 2 * node->stride_bits : 1;
    switch (node->op) {
    case OP_CONV:
    case OP_DEPTHWISE:
    case OP_TRANSPOSED:
        return blocks_of(node) *
               (phases * TERMS_BYTES + node->height * node->width * tap_bytes(nodes, node));
    case OP_ADD:
        return 3 * sizeof(uint32_t);
    case OP_LOOKUP:
        return 256;
    }
    return 0;
}

static bool nodes_are_valid(const struct blob_header *blob)
{
    const struct blob_node *nodes = blob_nodes(blob), *last = &nodes[blob->nodes - 1];
    if (nodes[0].channels != blob->planes || nodes[0].halvings || nodes[0].lag ||
        nodes[0].op != OP_CONCAT || nodes[0].sources || last->halvings)
        return false;
    const struct blob_node *rebuilt = &nodes[blob->rebuilt];
    if (rebuilt->halvings || rebuilt->channels > blob->planes)
        return false;
    bool is_read[MAX_NODES] = {false};
    is_read[blob->rebuilt] = is_read[blob->nodes - 1] = true;
    for (unsigned index = blob->nodes; index--;) {
        const struct blob_node *node = &nodes[index];
        if (!is_read[index] || !tensor_is_valid(blob, node))
            return false;
        if (!index)
            break;
        if (!window_is_valid(node) || !sources_fit(nodes, index))
            return false;
        const struct blob_node *source = &nodes[node->source[0]];
        if (!tensor_is_valid(blob, source) || node->data % 4 || node->data > blob->bytes ||
            data_bytes(nodes, node) > blob->bytes - node->data)
            return false;
        for (unsigned which = 0; which < node->sources; which++)
            is_read[node->source[which]] = true;
    }
    return true;
}

enum refusal blob_check(const struct blob_header *blob, size_t room)
{
    if (room < sizeof *blob || blob->bytes < sizeof *blob || blob->bytes > room ||
        crc32_of(0, &blob->magic, blob->bytes - sizeof blob->crc) != blob->crc)
        return REFUSAL_TORN_MODEL;
    size_t tables =
        blob->planes * sizeof(struct blob_plane) + blob->nodes * sizeof(struct blob_node);
    if (blob->magic != BLOB_MAGIC || blob->bytes % 4 || tables > blob->bytes - sizeof *blob ||
        !within(blob->bands, 1, LANES) || !within(blob->planes, 1, MAX_PLANES) ||
        !within(blob->nodes, 2, MAX_NODES) || blob->halvings > MAX_HALVINGS ||
        blob->rebuilt >= blob->nodes || blob->cloud_threshold > blob->sure_threshold ||
        blob->despeckle > 1 || !within(blob->logit_shift, -MAX_LOGIT_SHIFT, MAX_LOGIT_SHIFT))
        return REFUSAL_BAD_MODEL;
    for (unsigned plane = 0; plane < blob->planes; plane++)
        if (!plane_is_valid(blob, &blob_planes(blob)[plane]))
            return REFUSAL_BAD_MODEL;
    return nodes_are_valid(blob) ? REFUSAL_NONE : REFUSAL_BAD_MODEL;
}
