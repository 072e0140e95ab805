#include "journal.h"

enum { TRIES = 3, ANY_WORTH = UINT16_MAX };

static uint64_t used_bytes(const struct queue *queue)
{
    uint64_t total = 0;
    for (uint32_t number = entries_used(queue); number--;)
        total += queue->entries[number].memory_bytes;
    return total;
}

static void end_call(struct queue *queue, unsigned growth)
{
    journal_commit(queue);
    journal_compact(queue, growth);
}

static bool lacks_any(const struct scene *scene)
{
    uint32_t start = 0;
    return ranges_gap(&scene->held, &start, size_in_id(scene->stored.head.id));
}

/* It is ranked twice before it goes, so that one upset cannot remove it. */
void queue_settle(struct queue *queue, uint32_t number)
{
    struct scene *scene = &queue->scene;
    for (unsigned round = 0; round < 2; round++)
        if (!scene_save(queue, number) || scene->lacking)
            return;
    scene_remove(queue, number, lacks_any(scene) ? LOSS_MEMORY_FULL : 0);
}

/* The scene must be loaded and saved. Says whether the grade has gone. */
static bool give_up(struct queue *queue, uint32_t number, enum grade grade)
{
    struct scene *scene = &queue->scene;
    if (!scene_is_sound(queue, number) || grade >= GRADES || !(scene->kept >> grade & 1))
        return false;
    if (grade != GRADE_LEADS && !stored_remove_grade(&queue->storage, number, grade)) {
        queue->is_stale = true;
        return false;
    }
    if (scene->lacking >> grade & 1)
        queue->totals.given_up_bytes += scene->stored.head.grade_bytes[grade];
    if (grade == GRADE_LEADS) {
        queue->totals.given_up_scenes += lacks_any(scene);
        return scene_remove(queue, number, lacks_any(scene) ? LOSS_MEMORY_FULL : 0);
    }
    struct entry entry = queue->entries[number];
    scene->kept = entry.kept &= ~(1 << grade);
    state_set_entry(queue, number, entry);
    return true;
}

static uint64_t ordered(unsigned worth, const struct entry *entry)
{
    return entry->flags & LISTED ? (uint64_t)worth << 32 | entry->serial : UINT64_MAX;
}

/* The oldest among equals. Scenes with no tile left keep their place in a share of the memory. */
static uint32_t least_valuable(const struct queue *queue, unsigned max_worth)
{
    const struct entry *entries = queue->entries;
    uint64_t stub_bytes = 0, lowest = (uint64_t)(max_worth + 1) << 32;
    uint32_t found = NOWHERE;
    for (uint32_t number = entries_used(queue); number--;)
        stub_bytes += entries[number].kept == 1 << GRADE_LEADS ? entries[number].memory_bytes : 0;
    bool stubs_fit = stub_bytes <= settings_of(queue)->memory_bytes >> QUEUE_STUB_BITS;
    for (uint32_t number = entries_used(queue); number--;) {
        unsigned worth = entries[number].worth;
        uint64_t rank = ordered(worth == WORTH_LEADS && !stubs_fit ? 1 : worth, &entries[number]);
        if (rank < lowest) {
            lowest = rank;
            found = number;
        }
    }
    return found;
}

/* Gives up grades of at most `max_worth`, until the scenes fit the memory with `wanted` bytes less
 * than they now take. Each turn removes a grade or uses up a try, so it always ends. */
static void thin(struct queue *queue, uint32_t wanted, unsigned max_worth)
{
    for (unsigned tries = TRIES; tries;) {
        uint64_t used = used_bytes(queue);
        uint32_t number = least_valuable(queue, max_worth);
        if (number == NOWHERE || (!wanted && used <= settings_of(queue)->memory_bytes))
            return;
        if (state_is_sound(queue) && scene_load(queue, number) && scene_save(queue, number) &&
            give_up(queue, number, queue->scene.cheapest)) {
            if (queue->entries[number].flags)
                queue_settle(queue, number);
            uint64_t freed = used - used_bytes(queue);
            if (wanted && !(wanted -= freed < wanted ? freed : wanted))
                return;
        } else {
            tries--;
            journal_commit(queue);
            state_begin(queue);
        }
    }
}

/* Without its journal the queue would send the same bytes at every pass. */
void queue_end_call(struct queue *queue, unsigned growth)
{
    end_call(queue, growth);
    if (queue->journal.error == FILES_FULL) {
        state_begin(queue);
        thin(queue, 1, WORTH_LEADS - 1);
        journal_commit(queue);
    }
}

void queue_make_room(struct queue *queue)
{
    state_begin(queue);
    thin(queue, 0, ANY_WORTH);
    queue_end_call(queue, 1);
}

/* If every number is taken, the scene whose best grade is worth least makes way. */
static uint32_t free_number(struct queue *queue)
{
    uint32_t used = entries_used(queue), least = NOWHERE;
    uint64_t lowest = UINT64_MAX;
    for (uint32_t number = 0; number < used; number++) {
        const struct entry *entry = &queue->entries[number];
        if (!entry->flags)
            return number;
        if (ordered(entry->top_worth, entry) < lowest) {
            lowest = ordered(entry->top_worth, entry);
            least = number;
        }
    }
    if (used < settings_of(queue)->max_scenes)
        return used;
    if (least == NOWHERE || !state_is_sound(queue) || !scene_load(queue, least) ||
        !scene_save(queue, least))
        return NOWHERE;
    for (unsigned grade = GRADES; grade--;)
        if (queue->scene.kept >> grade & 1 && !give_up(queue, least, grade))
            return NOWHERE;
    return least;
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

static bool try_to_add(struct queue *queue, struct source *source, bool is_first_try)
{
    const struct findings *found = &queue->indexer.found;
    if (!index_read_scene(&queue->indexer, source))
        return false;
    uint32_t number = state_find(queue, found->head.id);
    if (number != NOWHERE && queue->entries[number].flags & LISTED)
        return true;
    if ((number = free_number(queue)) == NOWHERE)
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
    if (presence == SCENE_ABSENT || presence == SCENE_UNFINISHED)
        error =
            stored_write(&queue->storage, &queue->scene.stored, number, serial, &queue->indexer);
    /* A device may fill before `memory_bytes` does. Only what is worth no more makes way then. */
    if (error == FILES_FULL)
        thin(queue, source->size, 1 + min(found->best_share, FULL_SHARE));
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
        state_begin(queue);
        is_stored = try_to_add(queue, scene, !tries);
        end_call(queue, 1);
    }
    return is_stored;
}

bool queue_discard(struct queue *queue, const uint8_t *id)
{
    state_begin(queue);
    uint32_t number = state_find(queue, id);
    bool is_gone = false;
    if (number != NOWHERE) {
        bool is_held = scene_load(queue, number) && !lacks_any(&queue->scene);
        is_gone = scene_remove(queue, number, is_held ? 0 : LOSS_DISCARDED);
    }
    queue_end_call(queue, 1);
    return is_gone;
}

void queue_owe_unconfirmed(struct queue *queue)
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

void queue_figures(struct queue *queue, struct queue_figures *figures)
{
    state_begin(queue);
    queue_end_call(queue, PASS_GROWTH);
    *figures = (struct queue_figures){
        .used_bytes = used_bytes(queue),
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
    state_begin(queue);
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
    state_begin(queue);
    end_call(queue, 1);
    return queue;
}
