#include "index.h"

#include "port.h"

enum {
    FRAMING = RECORD_HEAD_BYTES + RECORD_CRC_BYTES,
    /* A version 1 header has the same first fields, none for parts, and its verdict here. */
    VERSION_1_VERDICT_AT = 136,
};

static unsigned log2_of(unsigned power)
{
    unsigned bits = 0;
    while (power >>= 1)
        bits++;
    return bits;
}

static void grow_tree(struct index_part *part, unsigned resolution, unsigned top, unsigned parent)
{
    unsigned number = part->node_count++, bottom = top + (1u << part->height_bits[resolution]);
    if (resolution < part->levels)
        for (unsigned row = top; row < bottom; row += 1u << part->height_bits[resolution + 1])
            grow_tree(part, resolution + 1, row, number);
    part->nodes[number] = (struct tree_node){top, resolution, parent, part->node_count};
}

/* Reads the header record at `start`, for a part whose blocks begin at `first`. Functions with
 * large frames stay out of line, so that their stack does not add up. */
static OUT_OF_LINE bool read_part(uint32_t slot, uint32_t start, uint32_t first,
                                  struct index_part *part)
{
    struct scene_fields scene;
    uint32_t payload = start + RECORD_HEAD_BYTES, fixed = offsetof(struct scene_fields, band);
    mass_read(MASS_SCENE, slot, payload, &scene, fixed);
    if (!within(scene.version, 1, FORMAT_VERSION) || !within(scene.bands, 1, MAX_BANDS) ||
        !within(scene.levels, MIN_LEVELS, MAX_LEVELS) || !within(scene.width, 1, MAX_SIDE) ||
        !within(scene.height, 1, MAX_SIDE) ||
        !within(scene.strip_width, MIN_STRIP_WIDTH, MAX_STRIP_WIDTH))
        return false;
    uint32_t verdict_at = fixed + scene.bands * sizeof *scene.band;
    if (scene.version == 1) {
        scene.top = scene.left = scene.part_kind = scene.omitted_resolutions = 0;
        verdict_at = VERSION_1_VERDICT_AT;
    }
    mass_read(MASS_SCENE, slot, payload + verdict_at, &part->verdict, sizeof part->verdict);
    part->top = scene.top;
    part->left = scene.left;
    part->width = scene.width;
    part->height = scene.height;
    part->is_urgent = scene.part_kind != PART_SEGMENT;
    part->levels = scene.levels;
    for (unsigned resolution = 0; resolution <= part->levels; resolution++) {
        unsigned level = level_of(part, resolution);
        part->height_bits[resolution] = log2_of(block_rows[level]) + level;
    }
    part->node_count = 0;
    grow_tree(part, 0, 0, 0);
    part->groups = (scene.bands + LANES - 1) / LANES;
    part->strip_bits = log2_of(scene.strip_width);
    bool has_packets = part->verdict.keep && scene.omitted_resolutions <= scene.levels;
    part->strips = has_packets ? ceil_shift(part->width, part->strip_bits) : 0;
    part->tree_rows = ceil_shift(part->height, part->height_bits[0]);
    part->trees = part->strips * part->tree_rows;
    part->first = first;
    part->end = node_block(part, part->trees, 0);
    return true;
}

bool index_next_part(struct table *table, uint32_t slot, uint32_t blocks, struct index_part *part)
{
    uint32_t first = part->end;
    return first < blocks &&
           read_part(slot, block_at(table, slot, first + LEAD_HEADER)->start, first, part);
}

/* The first block of the node that spans this row of a strip. */
static uint32_t block_over(const struct index_part *part, unsigned resolution, unsigned strip,
                           unsigned row)
{
    unsigned node = 0, within_tree = row & ((1u << part->height_bits[0]) - 1);
    while (part->nodes[node].resolution < resolution) {
        unsigned bits = part->height_bits[part->nodes[++node].resolution];
        while (within_tree - part->nodes[node].top >= 1u << bits)
            node = part->nodes[node].end;
    }
    return node_block(part, strip * part->tree_rows + (row >> part->height_bits[0]), node);
}

/* Adds the value of a mask block's cells to their leaves. With no `mask`, all count the same. */
static void add_values(struct table *table, uint32_t slot, const struct index_part *part,
                       unsigned block_row, unsigned block_column, const uint16_t *mask,
                       unsigned words)
{
    static const uint8_t class_values[4] = {
        [CELL_CLEAR] = QUEUE_CLEAR_VALUE,
        [CELL_CLOUD] = QUEUE_CLOUD_VALUE,
    };
    unsigned side = 1u << part->levels, leaf_rows = 1u << part->height_bits[part->levels];
    unsigned top = block_row * MASK_BLOCK_ROWS * side;
    unsigned bottom = min(top + MASK_BLOCK_ROWS * side, part->height);
    for (unsigned column = 0; column < BLOCK_COLUMNS; column++) {
        unsigned x = (block_column * BLOCK_COLUMNS + column) * side, word = 0;
        for (unsigned leaf = top; x < part->width && leaf < bottom; leaf += leaf_rows) {
            uint32_t sum = 0;
            for (unsigned y = leaf; y < leaf + leaf_rows && y < bottom; y += side, word++) {
                unsigned value = QUEUE_UNSCREENED_VALUE;
                if (mask)
                    value = class_values[mask[min(word, words - 1)] >> 2 * column & 3];
                sum += value * min(side, bottom - y);
            }
            uint32_t block = block_over(part, part->levels, x >> part->strip_bits, leaf);
            block_edit(table, slot, block)->value += sum * min(side, part->width - x);
        }
    }
}

static void add_unscreened_values(struct table *table, uint32_t slot, const struct index_part *part)
{
    unsigned across = blocks_across(ceil_shift(part->width, part->levels));
    for (unsigned row = 0; row * MASK_BLOCK_ROWS << part->levels < part->height; row++)
        for (unsigned column = 0; column < across; column++)
            add_values(table, slot, part, row, column, NULL, 0);
}

static OUT_OF_LINE void add_mask_values(struct table *table, uint32_t slot,
                                        const struct index_part *part, uint32_t address,
                                        uint32_t start, uint32_t stop)
{
    uint16_t mask[MASK_BLOCK_ROWS];
    uint32_t size = stop - start - FRAMING;
    if (!size || size % sizeof *mask || size > sizeof mask)
        return;
    mass_read(MASS_SCENE, slot, start + RECORD_HEAD_BYTES, mask, size);
    add_values(table, slot, part, address >> BLOCK_COLUMN_BITS, address % (1 << BLOCK_COLUMN_BITS),
               mask, size / sizeof *mask);
}

static void cover(struct table *table, uint32_t slot, uint32_t number, uint32_t start,
                  uint32_t stop)
{
    struct block *block = block_edit(table, slot, number);
    if (!block->stop)
        block->start = start;
    block->stop = stop;
}

/* `tag` is the record's kind, group and address; docs/rhb.md gives their bits. */
static void place_record(struct table *table, uint32_t slot, const struct index_part *part,
                         uint32_t tag, uint32_t start, uint32_t stop)
{
    unsigned kind = tag & 0x3F, group = tag >> 6 & 3, address = tag >> 8;
    if (kind == RECORD_HEADER || kind == RECORD_MASK || kind == RECORD_PREVIEW)
        cover(table, slot, part->first + LEAD_PREVIEW, start, stop);
    if (kind == RECORD_HEADER) {
        cover(table, slot, part->first + LEAD_HEADER, start, stop);
        block_edit(table, slot, part->first + LEAD_HEADER)->is_header = true;
        if (part->trees && part->verdict.reason != REASON_SCREENED)
            add_unscreened_values(table, slot, part);
    } else if (kind == RECORD_MASK) {
        cover(table, slot, part->first + LEAD_MASK, start, stop);
        if (part->trees && part->verdict.reason == REASON_SCREENED)
            add_mask_values(table, slot, part, address, start, stop);
    } else if (kind == RECORD_NO_DATA) {
        cover(table, slot, part->first + LEAD_NO_DATA, start, stop);
    } else if (kind == RECORD_PACKET) {
        unsigned resolution = address >> 20, strip = address >> 12 & 0xFF;
        if (resolution > part->levels || strip >= part->strips || group >= part->groups)
            return;
        unsigned row = (address >> 2 & 0x3FF) << part->height_bits[resolution];
        if (row < part->height)
            cover(table, slot, block_over(part, resolution, strip, row) + group, start, stop);
    }
}

/* Returns whether the part was a sensor fault. */
static bool note_anomaly(const struct verdict_fields *verdict, struct entry *entry)
{
    unsigned anomaly = verdict->anomaly_state % (1 << ANOMALY_BITS);
    if (anomaly == ANOMALY_ANOMALOUS) {
        entry->anomalous = true;
        entry->anomaly_score = max(entry->anomaly_score, verdict->anomaly_score);
    }
    entry->anomaly_run = max(entry->anomaly_run, verdict->anomaly_state >> ANOMALY_BITS);
    return anomaly == ANOMALY_SENSOR_FAULT;
}

static uint32_t digest_rest(uint32_t digest, uint32_t slot, uint32_t start, uint32_t size)
{
    uint8_t bytes[64];
    for (; start < size; start += sizeof bytes) {
        uint32_t count = min_u32(sizeof bytes, size - start);
        mass_read(MASS_SCENE, slot, start, bytes, count);
        digest = crc32_of(digest, bytes, count);
        port_kick_watchdog();
    }
    return digest;
}

bool index_build(struct table *table, uint32_t slot, uint32_t size, struct entry *entry)
{
    struct index_part part;
    bool in_part = false, sensor_fault = false;
    uint32_t start = 0, digest = 0;
    /* One read gives a record's CRC and the next record's head. */
    uint8_t joint[FRAMING], *head = joint + RECORD_CRC_BYTES;
    mass_read(MASS_SCENE, slot, 0, head, RECORD_HEAD_BYTES);
    cover(table, slot, 0, 0, size);
    entry->blocks = 1;
    while (read_little(head, 2) == RECORD_SYNC) {
        uint32_t tag = read_little(head + 2, 4), length = FRAMING + read_little(head + 6, 2);
        if (length > size - start)
            break;
        uint32_t stop = start + length;
        if ((tag & 0x3F) == RECORD_HEADER) {
            /* A damaged header must not claim an index out of all proportion to the file. */
            in_part = read_part(slot, start, entry->blocks, &part) &&
                      part.trees * part.groups * FRAMING <= size - stop;
            if (in_part) {
                entry->blocks = part.end;
                sensor_fault |= note_anomaly(&part.verdict, entry);
            }
        }
        if (in_part)
            place_record(table, slot, &part, tag, start, stop);
        mass_read(MASS_SCENE, slot, stop - RECORD_CRC_BYTES, joint, sizeof joint);
        digest = crc32_of(digest, joint, RECORD_CRC_BYTES);
        start = stop;
        port_kick_watchdog();
    }
    write_big(entry->id, 4, digest_rest(digest, slot, start, size));
    write_big(entry->id + 4, 4, size);
    return sensor_fault;
}
