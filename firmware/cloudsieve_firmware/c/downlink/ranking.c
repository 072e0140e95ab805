#include "ranking.h"

#include "index.h"

/* What ranking one scene has found so far. */
struct ranking {
    struct table *table;
    uint32_t slot;
    uint16_t best[LADDERS];
    uint64_t value_left;
};

/* Rises with the value per byte, in 16 steps to each doubling. */
static unsigned worth_key(uint64_t value, uint32_t cost)
{
    for (; value >= 1u << QUEUE_VALUE_BITS; cost >>= 1)
        value >>= 1;
    if (!cost || !value)
        return cost ? 0 : KEY_COSTLESS;
    uint32_t worth = quotient((uint32_t)value << QUEUE_WORTH_BITS, cost), shift = 0;
    for (; worth >= 2u << QUEUE_MANTISSA_BITS; shift++)
        worth >>= 1;
    return KEY_GROUND + (shift << QUEUE_MANTISSA_BITS) + worth;
}

static uint32_t owed_bytes(struct ranking *ranking, uint32_t number)
{
    const struct block *block = block_at(ranking->table, ranking->slot, number);
    uint32_t owed = 0, end = granules_in(block->stop), next;
    for (uint32_t at = block->start >> QUEUE_GRANULE_BITS; at < end; at = next) {
        bool is_owed = granule_state(ranking->table, ranking->slot, at) == GRANULE_OWED;
        next = run_end(ranking->table, ranking->slot, at, end);
        owed += is_owed ? next - at : 0;
    }
    return owed << QUEUE_GRANULE_BITS;
}

static void set_key(struct ranking *ranking, uint32_t number, unsigned key, bool is_owed)
{
    const struct block *block = block_at(ranking->table, ranking->slot, number);
    if (block->priority)
        key = KEY_REGION + block->priority;
    if (!is_owed)
        key = 0;
    if (key != block->key)
        block_edit(ranking->table, ranking->slot, number)->key = key;
    ranking->best[ladder_of(key)] = max(ranking->best[ladder_of(key)], key);
}

/* A node takes in its best descendants for as long as they do not lower its worth. This is Horn's
 * rule for jobs under tree precedence. Returns the root's key. */
static OUT_OF_LINE unsigned rank_tree(struct ranking *ranking, const struct index_part *part,
                                      unsigned tree, uint32_t lead_cost)
{
    uint32_t values[MAX_TREE_NODES], costs[MAX_TREE_NODES], merged = 0;
    uint16_t keys[MAX_TREE_NODES];
    uint8_t owed_groups[MAX_TREE_NODES];
    for (unsigned node = part->node_count; node--;) {
        uint32_t block = node_block(part, tree, node);
        values[node] = block_at(ranking->table, ranking->slot, block)->value;
        costs[node] = node ? 0 : lead_cost;
        owed_groups[node] = 0;
        for (unsigned group = 0; group < part->groups; group++) {
            uint32_t owed = owed_bytes(ranking, block + group);
            costs[node] += owed;
            owed_groups[node] |= (owed > 0) << group;
        }
        for (;;) {
            keys[node] = worth_key(values[node], costs[node]);
            unsigned best = 0;
            for (unsigned below = node + 1; below < part->nodes[node].end; below++)
                if (!(merged >> below & 1) && (!best || keys[below] > keys[best]))
                    best = below;
            if (!best || keys[best] < keys[node])
                break;
            merged |= 1u << best;
            values[node] += values[best];
            costs[node] += costs[best];
        }
    }
    for (unsigned node = 0; node < part->node_count; node++) {
        if (costs[node] && !(merged >> node & 1))
            ranking->value_left += values[node];
        keys[node] = part->is_urgent ? KEY_REGION : min(keys[node], keys[part->nodes[node].parent]);
        for (unsigned group = 0; group < part->groups; group++)
            set_key(ranking, node_block(part, tree, node) + group, keys[node],
                    owed_groups[node] >> group & 1);
    }
    return keys[0];
}

/* The ground most needs a preview of a clear scene that it has seen nothing of. */
static unsigned preview_key(const struct verdict_fields *verdict, bool unseen)
{
    uint32_t step = verdict->valid_pixels / QUEUE_CLEARNESS_STEPS + 1;
    uint32_t cloudiness = min_u32(quotient(verdict->cloud_pixels, step), QUEUE_CLEARNESS_STEPS - 1);
    return KEY_PREVIEW + QUEUE_CLEARNESS_STEPS * (1 + unseen) - 1 - cloudiness;
}

static void rank_part(struct ranking *ranking, const struct index_part *part)
{
    uint32_t owed[LEADS];
    for (unsigned lead = 0; lead < LEADS; lead++)
        owed[lead] = owed_bytes(ranking, part->first + lead);
    /* Any one tree may be all that is sent of the part, so each pays for the whole header. */
    uint32_t shared = quotient(owed[LEAD_MASK] + owed[LEAD_NO_DATA], max(part->trees, 1));
    unsigned best = part->is_urgent ? KEY_REGION : 0;
    for (unsigned tree = 0; tree < part->trees; tree++)
        best = max(best, rank_tree(ranking, part, tree, owed[LEAD_HEADER] + shared));
    unsigned preview = preview_key(&part->verdict, owed[LEAD_HEADER]);
    for (unsigned lead = 0; lead < LEADS; lead++)
        set_key(ranking, part->first + lead, lead == LEAD_PREVIEW ? preview : best, owed[lead]);
}

static unsigned scene_worth(const struct entry *entry, uint64_t value_left)
{
    unsigned best = entry->best[LADDER_MAIN];
    if (best >= KEY_REGION || !best)
        return best;
    if (entry->anomalous)
        return KEY_ANOMALY;
    return max(worth_key(value_left, file_size(entry->id)), KEY_REST);
}

void rank_slot(struct table *table, uint32_t slot, bool uplink)
{
    struct entry entry = *entry_at(table, slot);
    struct ranking ranking = {.table = table, .slot = slot};
    struct index_part part;
    set_key(&ranking, 0, KEY_REST, owed_bytes(&ranking, 0));
    for (part.end = 1; index_next_part(table, slot, entry.blocks, &part);)
        rank_part(&ranking, &part);
    memcpy(entry.best, ranking.best, sizeof entry.best);
    if (!entry.unconfirmed || !uplink)
        entry.worth = scene_worth(&entry, ranking.value_left);
    entry_save(table, slot, &entry);
    entry.stale = false; /* In a write of its own, which a reset cannot tear. */
    entry_save(table, slot, &entry);
}

void rank_stale(struct table *table, bool uplink)
{
    for (uint32_t slot = 0; slot < table->slots; slot++) {
        const struct entry *entry = entry_at(table, slot);
        if (entry->status == SLOT_LIVE && entry->stale)
            rank_slot(table, slot, uplink);
    }
}

/* Whether `size` pixels from `start` meet those from `low` up to `high`. */
static bool meets(uint32_t start, uint32_t size, int64_t low, int64_t high)
{
    return start < high && low < (int64_t)start + size;
}

static void raise_priority(struct table *table, uint32_t slot, uint32_t first, unsigned count,
                           unsigned priority)
{
    for (; count--; first++)
        if (block_at(table, slot, first)->priority < priority)
            block_edit(table, slot, first)->priority = priority;
}

static void request_part(struct table *table, uint32_t slot, const struct index_part *part,
                         const struct wanted_area *area, unsigned priority)
{
    int64_t right = (int64_t)part->left + part->width, bottom = (int64_t)part->top + part->height;
    if (!meets(area->left, area->width, part->left, right) ||
        !meets(area->top, area->height, part->top, bottom))
        return;
    bool whole = area->left <= part->left && (int64_t)area->left + area->width >= right &&
                 area->top <= part->top && (int64_t)area->top + area->height >= bottom;
    raise_priority(table, slot, part->first, whole ? LEADS : LEAD_PREVIEW, priority);
    for (unsigned strip = 0, tree = 0; strip < part->strips; strip++) {
        uint32_t left = part->left + (strip << part->strip_bits);
        bool across = meets(area->left, area->width, left, left + (1u << part->strip_bits));
        for (unsigned row = 0; row < part->tree_rows; row++, tree++) {
            for (unsigned node = 0; across && node < part->node_count; node++) {
                unsigned resolution = part->nodes[node].resolution;
                int64_t top = part->top + (row << part->height_bits[0]) + part->nodes[node].top;
                int reach = QUEUE_REACH << level_of(part, resolution);
                int height = 1 << part->height_bits[resolution];
                if (meets(area->top, area->height, top - reach, top + height + reach))
                    raise_priority(table, slot, node_block(part, tree, node), part->groups,
                                   priority);
            }
        }
    }
}

void rank_request(struct table *table, uint32_t slot, const struct wanted_area *area,
                  unsigned priority)
{
    uint32_t blocks = entry_at(table, slot)->blocks;
    struct index_part part;
    entry_mark_stale(table, slot, false);
    for (uint32_t block = 0; !priority && block < blocks; block++)
        if (block_at(table, slot, block)->priority)
            block_edit(table, slot, block)->priority = 0;
    for (part.end = 1; index_next_part(table, slot, blocks, &part);)
        request_part(table, slot, &part, area, priority);
    table_flush(table);
}
