#include "state.h"

static uint32_t settings_check(const struct checked_settings *copy)
{
    return crc32_of(0, &copy->settings, sizeof copy->settings);
}

static bool note_upset(struct queue *queue)
{
    queue->upsets++;
    queue->is_stale = true;
    return false;
}

bool state_is_sound(struct queue *queue)
{
    if (queue->copies->check != settings_check(queue->copies) ||
        !tally_is_sound(queue->used_entries))
        return note_upset(queue);
    for (uint32_t number = entries_used(queue); number--;)
        if (sum_of(&queue->entries[number], sizeof(struct entry)))
            return note_upset(queue);
    return true;
}

uint32_t state_find(const struct queue *queue, const uint8_t *id)
{
    for (uint32_t number = 0, used = entries_used(queue); number < used; number++) {
        const struct entry *entry = &queue->entries[number];
        if (entry->id[0] == id[0] && entry->flags && same_bytes(entry->id, id, QUEUE_ID_BYTES))
            return number;
    }
    return NOWHERE;
}

static uint32_t find_closure(struct totals_fields *totals, const uint8_t *id)
{
    uint32_t at = 0;
    totals->closure_count = min_u32(totals->closure_count, QUEUE_MAX_CLOSURES);
    while (at < totals->closure_count && !same_bytes(totals->closures[at].id, id, QUEUE_ID_BYTES))
        at++;
    return at;
}

static void drop_closure(struct totals_fields *totals, uint32_t at)
{
    if (at < totals->closure_count)
        for (totals->closure_count--; at < totals->closure_count; at++)
            totals->closures[at] = totals->closures[at + 1];
}

void closures_forget(struct totals_fields *totals, const uint8_t *id)
{
    drop_closure(totals, find_closure(totals, id));
}

/* Only the latest are remembered, each with its first reason. */
void closures_add(struct totals_fields *totals, const uint8_t *id, enum loss reason)
{
    uint32_t at = find_closure(totals, id);
    if (at == totals->closure_count) {
        if (at == QUEUE_MAX_CLOSURES)
            drop_closure(totals, 0);
        at = totals->closure_count++;
        memcpy(totals->closures[at].id, id, QUEUE_ID_BYTES);
        totals->closures[at].reason = reason;
    }
    totals->closures[at].due = true;
}

void state_set_entry(struct queue *queue, uint32_t number, struct entry entry)
{
    entry.check -= sum_of(&entry, sizeof entry);
    queue->entries[number] = entry;
    for (; queue->used_entries.count <= number; tally_add(&queue->used_entries, 1))
        if (queue->used_entries.count < number)
            memset(&queue->entries[queue->used_entries.count], 0, sizeof entry);
}

static bool ranges_are_sound(const struct ranges *ranges)
{
    return ranges->count <= ranges->limit && ranges->count % 2 == 0 &&
           ranges->sum == sum_of(ranges->edges, ranges->count * sizeof *ranges->edges);
}

/* A pass would come back for ever to a request whose priority is out of range. */
static bool requests_are_sound(const struct scene *scene)
{
    bool is_sound = scene->progress.requests <= QUEUE_MAX_REQUESTS;
    for (unsigned at = 0; is_sound && at < scene->progress.requests; at++)
        is_sound = within(scene->requests[at].priority, 1, QUEUE_MAX_PRIORITY);
    return is_sound;
}

bool scene_is_sound(struct queue *queue, uint32_t number)
{
    const struct scene *scene = &queue->scene;
    const struct index_head *head = &scene->stored.head;
    const struct entry *entry = &queue->entries[number];
    return (!sum_of(entry, sizeof *entry) && scene->stored.number == number &&
            scene->kept == entry->kept && head->check == check_of(0, head, sizeof *head) &&
            requests_are_sound(scene) && ranges_are_sound(&scene->held) &&
            ranges_are_sound(&scene->spent)) ||
           note_upset(queue);
}

const struct item *scene_next(struct queue *queue)
{
    const struct item *item;
    do
        item = stored_next(&queue->storage, &queue->scene.stored);
    while (item && !(item->head.grade < GRADES && queue->scene.kept >> item->head.grade & 1));
    return item;
}

void state_set_settings(struct queue *queue, const struct queue_settings *settings)
{
    queue->copies[0].settings = *settings;
    queue->copies[0].check = settings_check(queue->copies);
    queue->copies[1] = queue->copies[0];
    queue->is_stale = true;
}

void state_check(struct queue *queue)
{
    for (unsigned copy = 0; copy < 2; copy++) {
        if (queue->copies[copy].check != settings_check(&queue->copies[copy])) {
            queue->copies[copy] = queue->copies[!copy];
            note_upset(queue);
        }
    }
    if (queue->knows_totals &&
        queue->totals.check != check_of(0, &queue->totals, sizeof queue->totals))
        queue->knows_totals = note_upset(queue);
    if (!queue->is_stale)
        state_is_sound(queue);
}
