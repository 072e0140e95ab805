/* A scene's index: its records as blocks, in trees that say which block needs which.
 *
 * A packet is useless without the coarser ones over the same rows. So the packets under one
 * coarsest packet of a strip form a tree, whose leaves are the finest packets. A node has one block
 * for each group of bands. Block 0 spans the whole file. Then come the parts, each with its
 * `enum lead` blocks and its trees. */
#ifndef INDEX_H
#define INDEX_H
#include "table.h"

enum { LEADS = LEAD_PREVIEW + 1, MAX_TREE_NODES = 28 };

/* Nodes are numbered depth first, so a node's descendants run up to `end`. */
struct tree_node {
    uint16_t top; /* In rows of pixels from the tree's top. */
    uint8_t resolution, parent, end;
};

struct index_part {
    struct verdict_fields verdict;
    uint32_t top, left, width, height;
    bool is_urgent; /* It is a region, or mostly regions. */
    unsigned levels, groups, strip_bits, strips, tree_rows, trees, node_count;
    unsigned height_bits[MAX_LEVELS + 1]; /* A packet spans 2^height_bits[resolution] rows. */
    struct tree_node nodes[MAX_TREE_NODES];
    uint32_t first, end; /* Its blocks. */
};

/* Writes a slot's blocks, and fills in what `entry` says of the scene. Returns whether the scene
 * was a sensor fault. Records that have no place in a part are left to block 0. */
bool index_build(struct table *table, uint32_t slot, uint32_t size, struct entry *entry);

/* Steps through an indexed scene's parts. Start with `part->end` at 1. */
bool index_next_part(struct table *table, uint32_t slot, uint32_t blocks, struct index_part *part);

static inline uint32_t node_block(const struct index_part *part, unsigned tree, unsigned node)
{
    return part->first + LEADS + (tree * part->node_count + node) * part->groups;
}

static inline unsigned level_of(const struct index_part *part, unsigned resolution)
{
    return min(part->levels, part->levels + 1 - resolution);
}

#endif
