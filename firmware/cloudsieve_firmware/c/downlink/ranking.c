#include "ranking.h"

static unsigned tile_value(const struct queue *queue, const struct tile_head *tile)
{
    unsigned weighted = tile->share * settings_of(queue)->water_steps >> QUEUE_WEIGHT_BITS;
    return tile->is_water ? weighted : tile->share;
}

static uint32_t tile_bytes(const struct item *tile)
{
    uint32_t size = 0;
    for (unsigned span = 0; span < tile->head.spans; span++)
        size += tile->spans[span].size;
    return size;
}

static uint32_t saturated(uint64_t value) { return value >> 32 ? UINT32_MAX : value; }

static uint32_t per_byte(uint64_t total, uint32_t size)
{
    for (; size >> QUEUE_SIZE_BITS; size >>= 1)
        total >>= 1;
    return quotient(saturated(total), size);
}

/* Once a tile's finest bytes have begun, what is owed buys the whole tile: repairs go first. */
unsigned tile_key(const struct queue *queue)
{
    const struct ranges *spent = &queue->scene.spent;
    const struct item *part = &queue->scene.stored.part, *tile = &queue->scene.stored.tile;
    uint32_t owed = lack_of(spent, tile);
    owed = owed ? owed : ranges_lack(spent, part->spans, LEAD_PREVIEW);
    if (!owed || tile->head.grade == GRADE_REGION)
        return owed ? KEY_REGION : 0;
    uint32_t value = tile_value(queue, &tile->head);
    const struct stored_span *finest = &tile->spans[tile->head.spans - 1];
    if (ranges_lack(spent, finest, 1) < finest->size)
        value = per_byte(wide_product(value, tile_bytes(tile)), owed);
    return KEY_CLOUD + min_u32(value, KEY_REGION - 1 - KEY_CLOUD);
}

/* A preview that has begun, then one of a part not yet heard of; the clearest of each. */
unsigned preview_key(const struct scene *scene)
{
    const struct item *part = &scene->stored.part;
    const struct stored_span *preview = &part->spans[LEAD_PREVIEW];
    if (!lack_of(&scene->spent, part))
        return 0;
    bool has_begun = ranges_lack(&scene->spent, preview, 1) < preview->size;
    unsigned tier = has_begun ? 2 : ranges_lack(&scene->spent, &part->spans[LEAD_HEADER], 1) > 0;
    return 1 + tier * (FULL_SHARE + 1) + part->head.share;
}

static bool overlaps(uint32_t start, uint32_t size, int64_t first, int64_t end)
{
    return start < end && first < (int64_t)start + size;
}

bool meets_rows(const struct request_fields *wanted, const struct tile_head *tile, uint32_t top,
                uint32_t height, int reach)
{
    return overlaps(wanted->left, wanted->width, tile->left, tile->left + tile->width) &&
           overlaps(wanted->top, wanted->height, (int64_t)top - reach, top + height + reach);
}

static bool meets(const struct request_fields *wanted, const struct tile_head *area, int reach)
{
    return meets_rows(wanted, area, area->top, area->height, reach);
}

bool needs_tile(const struct request_fields *wanted, const struct stored *stored)
{
    return meets(wanted, &stored->part.head, 0) &&
           meets(wanted, &stored->tile.head, QUEUE_REACH << stored->part.head.levels);
}

static bool covers(uint32_t start, uint32_t size, uint32_t first, uint32_t count)
{
    return start <= first && first + count - start <= size;
}

unsigned requested_leads(const struct request_fields *wanted, const struct tile_head *part)
{
    bool is_whole = covers(wanted->left, wanted->width, part->left, part->width) &&
                    covers(wanted->top, wanted->height, part->top, part->height);
    return is_whole ? LEADS : meets(wanted, part, 0) ? LEAD_PREVIEW : 0;
}

/* The least that an item is worth because of requests, or 0. */
static unsigned asked_worth(const struct scene *scene, const struct item *item)
{
    unsigned worth = 0;
    for (unsigned at = 0; at < min_u32(scene->progress.requests, QUEUE_MAX_REQUESTS); at++) {
        const struct request_fields *wanted = &scene->requests[at];
        bool is_part = item->head.grade == GRADE_LEADS;
        if (is_part ? meets(wanted, &item->head, 0) : needs_tile(wanted, &scene->stored))
            worth = max(worth, WORTH_REGION + wanted->priority);
    }
    return worth;
}

/* For each grade: the value of the bytes that may not have arrived, and the least it is worth. */
struct weighing {
    uint64_t values[GRADES];
    uint16_t worths[GRADES];
};

static void weigh_item(struct queue *queue, const struct item *item, struct entry *entry,
                       struct weighing *weighing)
{
    struct scene *scene = &queue->scene;
    const struct tile_head *head = &item->head;
    unsigned grade = head->grade, worth = WORTH_LEADS;
    uint32_t owed = lack_of(&scene->spent, item), unsafe = lack_of(safe_ranges(queue), item);
    entry->owed_bytes = saturated((uint64_t)entry->owed_bytes + owed);
    scene->lacking |= (lack_of(&scene->held, item) > 0) << grade;
    if (grade == GRADE_LEADS) {
        entry->preview_key = max(entry->preview_key, preview_key(scene));
    } else {
        entry->key = max(entry->key, tile_key(queue));
        entry->flags |= owed < tile_bytes(item) ? BEGUN : 0;
        weighing->values[grade] += wide_product(tile_value(queue, head), unsafe);
        worth = grade == GRADE_REGION ? WORTH_REGION : entry->flags & ANOMALOUS ? WORTH_ANOMALY : 1;
        if (unsafe && scene->stored.part.head.levels) {
            uint32_t clear = (head->share + (head->share >> 7)) * head->width * head->height >> 8;
            entry->clear_pixels = saturated((uint64_t)entry->clear_pixels + clear);
        }
    }
    if (unsafe)
        weighing->worths[grade] =
            max(weighing->worths[grade], max(worth, asked_worth(scene, item)));
}

/* The leads are given up only once no tile is left. */
static void weigh_grades(struct scene *scene, struct entry *entry, const struct weighing *weighing)
{
    scene->cheapest = GRADE_LEADS;
    entry->worth = weighing->worths[GRADE_LEADS];
    for (unsigned grade = 0; grade < GRADES; grade++) {
        uint32_t size = scene->kept >> grade & 1 ? scene->stored.head.grade_bytes[grade] : 0;
        entry->memory_bytes += size;
        if (!size || grade == GRADE_LEADS)
            continue;
        unsigned mean = min_u32(per_byte(weighing->values[grade], size), FULL_SHARE);
        unsigned worth = weighing->worths[grade] ? max(weighing->worths[grade], 1 + mean) : 0;
        entry->top_worth = max(entry->top_worth, worth);
        if (scene->cheapest == GRADE_LEADS || worth < entry->worth) {
            scene->cheapest = grade;
            entry->worth = worth;
        }
    }
}

bool rank_scene(struct queue *queue, struct entry *entry)
{
    struct scene *scene = &queue->scene;
    const struct index_head *head = &scene->stored.head;
    const struct ranges *held = &scene->held, *spent = &scene->spent;
    struct weighing weighing = {0};
    *entry = (struct entry){
        .serial = head->serial, .anomaly_score = head->anomaly_score, .kept = scene->kept};
    memcpy(entry->id, head->id, QUEUE_ID_BYTES);
    entry->flags = LISTED | (has_news(scene) ? HAS_NEWS : 0);
    entry->flags |= head->anomalous && !scene->progress.demoted ? ANOMALOUS : 0;
    if (held->count != spent->count ||
        !same_bytes(held->edges, spent->edges, held->count * sizeof *held->edges))
        entry->flags |= UNCONFIRMED;
    for (unsigned at = 0; at < min_u32(scene->progress.requests, QUEUE_MAX_REQUESTS); at++)
        if (scene->requests[at].pending)
            entry->key = max(entry->key, KEY_REGION + scene->requests[at].priority);
    scene->lacking = 0;
    stored_rewind(&scene->stored);
    for (const struct item *item; (item = scene_next(queue));)
        weigh_item(queue, item, entry, &weighing);
    weigh_grades(scene, entry, &weighing);
    return !scene->stored.has_failed;
}
