#include "room.h"

#include "journal.h"

uint64_t room_used(const struct queue *queue)
{
    uint64_t total = 0;
    for (uint32_t number = entries_used(queue); number--;)
        total += queue->entries[number].memory_bytes;
    return total;
}

/* It is ranked twice before it goes, so that one upset cannot remove it. */
void room_settle(struct queue *queue, uint32_t number)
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
static uint32_t least_valuable(const struct queue *queue, uint64_t memory_bytes, unsigned max_worth)
{
    const struct entry *entries = queue->entries;
    uint64_t stub_bytes = 0, lowest = (uint64_t)(max_worth + 1) << 32;
    uint32_t found = NOWHERE;
    for (uint32_t number = entries_used(queue); number--;)
        stub_bytes += entries[number].kept == 1 << GRADE_LEADS ? entries[number].memory_bytes : 0;
    bool stubs_fit = stub_bytes <= memory_bytes >> QUEUE_STUB_BITS;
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

/* Each turn removes a grade or uses up a try, so it always ends. */
void room_thin(struct queue *queue, uint32_t wanted, unsigned max_worth)
{
    for (unsigned tries = TRIES; tries;) {
        uint64_t used = room_used(queue), limit = settings_of(queue)->memory_bytes;
        /* Bytes are wanted only of a full device, whose contents are then the whole memory. */
        uint32_t number = least_valuable(queue, wanted && used < limit ? used : limit, max_worth);
        if (number == NOWHERE || (!wanted && used <= limit))
            return;
        if (state_is_sound(queue) && scene_load(queue, number) && scene_save(queue, number) &&
            give_up(queue, number, queue->scene.cheapest)) {
            if (queue->entries[number].flags)
                room_settle(queue, number);
            uint64_t freed = used - room_used(queue);
            if (wanted && !(wanted -= freed < wanted ? freed : wanted))
                return;
        } else {
            tries--;
            journal_commit(queue);
            scenes_refresh(queue);
        }
    }
}

/* Without its journal the queue would send the same bytes at every pass. */
void room_end_call(struct queue *queue, unsigned growth)
{
    journal_commit(queue);
    journal_compact(queue, growth);
    if (queue->journal.error == FILES_FULL) {
        scenes_refresh(queue);
        room_thin(queue, 1, WORTH_LEADS - 1);
        journal_commit(queue);
    }
}

uint32_t room_free_number(struct queue *queue)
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
