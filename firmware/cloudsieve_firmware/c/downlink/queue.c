#include "queue.h"

#include "journal.h"
#include "room.h"

enum { ANY_WORTH = UINT16_MAX };

void queue_make_room(struct queue *queue)
{
    scenes_refresh(queue);
    room_thin(queue, 0, ANY_WORTH);
    room_end_call(queue, 1);
}

void queue_make_way(struct queue *queue)
{
    scenes_refresh(queue);
    room_thin(queue, 1, WORTH_LEADS - 1);
    room_end_call(queue, 1);
}

/* A run of anomalies that becomes a sensor fault keeps the priority of only its first scene. */
static void demote_run(struct queue *queue)
{
    for (uint32_t number = entries_used(queue); number--;) {
        const struct entry *entry = &queue->entries[number];
        if (entry->flags & ANOMALOUS && entry->serial > queue->totals.run_began &&
            scene_load(queue, number)) {
            queue->scene.progress.demoted = true;
            scene_save(queue, number);
        }
    }
}

/* Of the best tile of the scene that has just been read, but no more than clear land's. */
static unsigned best_worth(const struct queue *queue)
{
    const struct findings *found = &queue->indexer.found;
    int water = found->best_water_share * settings_of(queue)->water_steps >> QUEUE_WEIGHT_BITS;
    int value = found->head.anomalous ? FULL_SHARE : max(found->best_share, water);
    return 1 + min(value, FULL_SHARE);
}

static bool try_to_add(struct queue *queue, struct source *source, bool is_first_try)
{
    const struct findings *found = &queue->indexer.found;
    if (!index_read_scene(&queue->indexer, source))
        return false;
    uint32_t number = state_find(queue, found->head.id);
    if (number != NOWHERE && queue->entries[number].flags & LISTED)
        return true;
    if ((number = room_free_number(queue)) == NOWHERE)
        return false;
    uint32_t serial = ++queue->totals.serial;
    if (found->run_is_faulty && is_first_try)
        demote_run(queue);
    if (found->run_ends)
        queue->totals.run_began = serial;
    journal_commit(queue);
    /* The files have the last word on whether the number is free. */
    enum presence presence = stored_probe(&queue->storage, number);
    int error = FILES_FAILED;
    uint32_t offered_before = queue->storage.offered_bytes;
    if (presence == SCENE_ABSENT || presence == SCENE_UNFINISHED)
        error =
            stored_write(&queue->storage, &queue->scene.stored, number, serial, &queue->indexer);
    /* A device may fill before `memory_bytes` does. Only what is worth no more makes way then, and
     * nothing does for a scene that even an empty device would refuse. */
    uint32_t most_free = queue->storage.offered_bytes - offered_before;
    if (error == FILES_FULL && room_used(queue) + most_free >= source->size)
        room_thin(queue, source->size, best_worth(queue));
    queue->is_stale |= error != 0;
    if (error)
        return false;
    state_set_entry(queue, number, (struct entry){0});
    scene_discover(queue, number);
    return queue->entries[number].flags;
}

bool queue_add(struct queue *queue, struct source *scene)
{
    bool is_stored = false;
    for (unsigned tries = 0; scene->size && !is_stored && tries < TRIES; tries++) {
        scenes_refresh(queue);
        is_stored = try_to_add(queue, scene, !tries);
        journal_commit(queue);
        journal_compact(queue, 1);
    }
    return is_stored;
}

bool queue_discard(struct queue *queue, const uint8_t *id)
{
    scenes_refresh(queue);
    uint32_t number = state_find(queue, id);
    bool is_gone = false;
    if (number != NOWHERE) {
        bool is_held = scene_load(queue, number) && !lacks_any(&queue->scene);
        is_gone = scene_remove(queue, number, is_held ? 0 : LOSS_DISCARDED);
    }
    room_end_call(queue, 1);
    return is_gone;
}

void queue_figures(struct queue *queue, struct queue_figures *figures)
{
    scenes_refresh(queue);
    room_end_call(queue, PASS_GROWTH);
    *figures = (struct queue_figures){
        .used_bytes = room_used(queue),
        .given_up_bytes = queue->totals.given_up_bytes,
        .given_up_scenes = queue->totals.given_up_scenes,
        .packets = queue->totals.packets,
        .storage_errors = queue->storage.errors,
        .upsets = queue->upsets,
    };
    for (uint32_t number = entries_used(queue); number--;) {
        const struct entry *entry = &queue->entries[number];
        figures->scenes += entry->flags != 0;
        figures->owed_bytes += entry->owed_bytes;
        figures->clear_pixels += entry->clear_pixels;
    }
}

void queue_configure(struct queue *queue, const struct queue_settings *settings)
{
    struct queue_settings wanted = *settings;
    scenes_refresh(queue);
    wanted.max_scenes = settings_of(queue)->max_scenes;
    wanted.max_ranges = settings_of(queue)->max_ranges;
    journal_commit(queue);
    if (!same_bytes(&wanted, settings_of(queue), sizeof wanted))
        state_set_settings(queue, &wanted);
}

size_t queue_ram_bytes(const struct queue_settings *settings)
{
    return _Alignof(struct queue) + sizeof(struct queue) +
           settings->max_scenes * sizeof(struct entry) +
           settings->max_ranges * 4 * sizeof(uint32_t);
}

struct queue *queue_open(const struct queue_settings *settings, struct arena *memory)
{
    if (!settings->max_scenes || !settings->max_ranges || settings->max_ranges > MAX_RANGES)
        return NULL;
    uint8_t *bytes = arena_take(memory, queue_ram_bytes(settings));
    if (!bytes)
        return NULL;
    struct queue *queue = (void *)(bytes + -(uintptr_t)bytes % _Alignof(struct queue));
    memset(queue, 0, sizeof *queue);
    state_set_settings(queue, settings);
    scenes_refresh(queue);
    journal_commit(queue);
    return queue;
}
