#include "scenes.h"

#include "journal.h"
#include "ranking.h"

/* It still counts toward the memory, but is neither sent nor given up. */
static bool sideline(struct queue *queue, uint32_t number)
{
    struct entry entry = queue->entries[number];
    state_is_sound(queue); /* Or the new check would hide an upset. */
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
    closures_forget(&queue->totals, entry.id);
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

void scenes_refresh(struct queue *queue)
{
    state_check(queue);
    if (queue->is_stale) {
        reload(queue);
        return;
    }
    for (uint32_t number = entries_used(queue); number--;)
        if (queue->entries[number].flags & SIDELINED)
            scene_discover(queue, number);
}

void scenes_owe_unconfirmed(struct queue *queue)
{
    struct scene *scene = &queue->scene;
    for (uint32_t number = 0; number < entries_used(queue); number++) {
        if (!(queue->entries[number].flags & UNCONFIRMED) || !scene_load(queue, number))
            continue;
        memcpy(scene->spent.edges, scene->held.edges, scene->held.count * sizeof(uint32_t));
        scene->spent.count = scene->held.count;
        scene->spent.sum = scene->held.sum;
        scene_renew_requests(scene);
        scene_save(queue, number);
    }
}
