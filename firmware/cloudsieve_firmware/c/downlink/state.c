#include "journal.h"
#include "ranking.h"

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

static void forget_closure(struct totals_fields *totals, uint32_t at)
{
    if (at < totals->closure_count)
        for (totals->closure_count--; at < totals->closure_count; at++)
            totals->closures[at] = totals->closures[at + 1];
}

/* Only the latest are remembered, each with its first reason. */
void closures_add(struct totals_fields *totals, const uint8_t *id, enum loss reason)
{
    uint32_t at = find_closure(totals, id);
    if (at == totals->closure_count) {
        if (at == QUEUE_MAX_CLOSURES)
            forget_closure(totals, 0);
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

/* It still counts toward the memory, but is neither sent nor given up. */
static bool sideline(struct queue *queue, uint32_t number)
{
    struct entry entry = queue->entries[number];
    if (sum_of(&entry, sizeof entry))
        note_upset(queue);
    entry.flags = SIDELINED;
    entry.key = entry.preview_key = 0;
    state_set_entry(queue, number, entry);
    return false;
}

static bool open_scene(struct queue *queue, uint32_t number)
{
    struct scene *scene = &queue->scene;
    uint32_t limit = 2 * settings_of(queue)->max_ranges;
    uint32_t *edges = (uint32_t *)&queue->entries[settings_of(queue)->max_scenes];
    scene->held = (struct ranges){.edges = edges, .limit = limit};
    scene->spent = (struct ranges){.edges = edges + limit, .limit = limit};
    if (!stored_open(&queue->storage, &scene->stored, number))
        return false;
    scene->grades = 0;
    for (unsigned grade = 0; grade < GRADES; grade++)
        scene->grades |= (scene->stored.head.grade_bytes[grade] > 0) << grade;
    scene->kept = queue->entries[number].kept;
    return journal_load(queue, &queue->entries[number]);
}

static bool ranges_are_sound(const struct ranges *ranges)
{
    return ranges->count <= ranges->limit && ranges->count % 2 == 0 &&
           ranges->sum == sum_of(ranges->edges, ranges->count * sizeof *ranges->edges);
}

bool scene_is_sound(struct queue *queue, uint32_t number)
{
    const struct scene *scene = &queue->scene;
    const struct index_head *head = &scene->stored.head;
    const struct entry *entry = &queue->entries[number];
    return (!sum_of(entry, sizeof *entry) && scene->stored.number == number &&
            scene->kept == entry->kept && head->check == check_of(0, head, sizeof *head) &&
            scene->progress.requests <= QUEUE_MAX_REQUESTS && ranges_are_sound(&scene->held) &&
            ranges_are_sound(&scene->spent)) ||
           note_upset(queue);
}

bool scene_load(struct queue *queue, uint32_t number)
{
    return (queue->entries[number].flags & LISTED && open_scene(queue, number)) ||
           sideline(queue, number);
}

bool scene_save(struct queue *queue, uint32_t number)
{
    struct entry entry;
    if (!scene_is_sound(queue, number) || !rank_scene(queue, &entry) ||
        !scene_is_sound(queue, number))
        return sideline(queue, number);
    entry.journal_end = queue->entries[number].journal_end;
    journal_save(queue, &entry);
    state_set_entry(queue, number, entry);
    stored_repair(&queue->storage, &queue->scene.stored);
    return true;
}

const struct item *scene_next(struct queue *queue)
{
    const struct item *item;
    do
        item = stored_next(&queue->storage, &queue->scene.stored);
    while (item && !(item->head.grade < GRADES && queue->scene.kept >> item->head.grade & 1));
    return item;
}

/* The closure is stored first, so that no reset can hide the loss. */
bool scene_remove(struct queue *queue, uint32_t number, enum loss reason)
{
    if (reason) {
        closures_add(&queue->totals, queue->entries[number].id, reason);
        journal_commit(queue);
    }
    bool is_gone = stored_erase(&queue->storage, number);
    queue->is_stale |= !is_gone;
    state_set_entry(queue, number, (struct entry){0});
    return is_gone;
}

static bool list_scene(struct queue *queue, uint32_t number)
{
    struct scene *scene = &queue->scene;
    if (!open_scene(queue, number))
        return false;
    struct entry entry = queue->entries[number];
    memcpy(entry.id, scene->stored.head.id, QUEUE_ID_BYTES);
    entry.kept = scene->kept = stored_grades(&queue->storage, &scene->stored);
    state_set_entry(queue, number, entry);
    if (!scene_save(queue, number))
        return false;
    forget_closure(&queue->totals, find_closure(&queue->totals, entry.id));
    if (queue->totals.serial < queue->entries[number].serial)
        queue->totals.serial = queue->entries[number].serial;
    return true;
}

/* A scene is taken for lost only if both copies of its index are read without error, twice, and
 * are bad each time. */
void scene_discover(struct queue *queue, uint32_t number)
{
    uint32_t errors = queue->storage.errors;
    enum presence presence = stored_probe(&queue->storage, number);
    if (presence == SCENE_ABSENT) {
        if (number < entries_used(queue))
            state_set_entry(queue, number, (struct entry){0});
    } else if (presence == SCENE_UNFINISHED) {
        scene_remove(queue, number, 0);
    } else if (presence == SCENE_UNREADABLE) {
        sideline(queue, number);
    } else if (!list_scene(queue, number) && !list_scene(queue, number)) {
        bool is_named = size_in_id(queue->entries[number].id);
        if (queue->is_stale || queue->storage.errors != errors)
            sideline(queue, number);
        else
            scene_remove(queue, number, is_named ? LOSS_NOT_ON_BOARD : 0);
    }
}

static void reload(struct queue *queue)
{
    uint32_t max_scenes = settings_of(queue)->max_scenes;
    queue->is_stale = false;
    queue->used_entries = (struct tally){0};
    memset(queue->entries, 0, max_scenes * sizeof *queue->entries);
    journal_open(queue);
    for (uint32_t number = 0; number < max_scenes; number++)
        scene_discover(queue, number);
}

void state_set_settings(struct queue *queue, const struct queue_settings *settings)
{
    queue->copies[0].settings = *settings;
    queue->copies[0].check = settings_check(queue->copies);
    queue->copies[1] = queue->copies[0];
    queue->is_stale = true;
}

void state_begin(struct queue *queue)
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
    if (queue->is_stale || !state_is_sound(queue)) {
        reload(queue);
        return;
    }
    for (uint32_t number = entries_used(queue); number--;)
        if (queue->entries[number].flags & SIDELINED)
            scene_discover(queue, number);
}
