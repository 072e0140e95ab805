/* The queue's RAM, and its checks against upsets.
 *
 * One scene at a time is loaded from its files and the journal. The rest have only an entry, which
 * repeats what ranking them found. */
#ifndef STATE_H
#define STATE_H
#include "stored.h"

enum { SECTOR_BYTES = 512, JOURNAL_BUFFER_BYTES = 32 * SECTOR_BYTES, MAX_RANGES = 1 << 20 };
#define NOWHERE UINT32_MAX

enum entry_flag {
    LISTED = 1 << 0,
    SIDELINED = 1 << 1, /* Its files failed, and are tried again at the next call. */
    ANOMALOUS = 1 << 2,
    BEGUN = 1 << 3,       /* Some of a tile has been sent. */
    UNCONFIRMED = 1 << 4, /* What was sent differs from what the ground says it holds. */
    HAS_NEWS = 1 << 5,    /* The ground has heard of it, but not of all that it has lost. */
};

/* A free entry is all zeros. `journal_end` is where its latest record's head ends, or 0. `check`
 * makes the words add up to 0. */
struct entry {
    uint8_t id[QUEUE_ID_BYTES];
    uint32_t serial, journal_end, memory_bytes, owed_bytes, clear_pixels;
    uint16_t key, preview_key, worth, top_worth, anomaly_score;
    uint8_t flags, kept;
    uint32_t check;
};

/* The ground has said that it has what is `held`; what is not `spent` is owed to it. The masks have
 * a bit for each grade, and `lacking` those of which the ground may lack something. */
struct scene {
    struct stored stored;
    struct progress_fields progress;
    struct request_fields requests[QUEUE_MAX_REQUESTS];
    struct ranges held, spent;
    uint32_t saved_check;
    uint8_t grades, kept, lacking, cheapest;
};

/* `stored` bytes are in the file, and `buffered` more follow them. After `error`, nothing is
 * written until the journal has been read again. */
struct journal {
    uint32_t file, stored, buffered, compacted, totals_check;
    int error;
    uint8_t buffer[JOURNAL_BUFFER_BYTES];
};

struct queue {
    struct checked_settings {
        struct queue_settings settings;
        uint64_t check;
    } copies[2];
    struct totals_fields totals;
    struct tally used_entries; /* All after these are free. */
    struct storage storage;
    uint32_t upsets, knows_totals;
    uint32_t is_stale; /* The RAM may differ from the files. */
    struct journal journal;
    struct scene scene;
    struct indexer indexer;
    struct entry entries[]; /* Then the edges of `held` and of `spent`. */
};

static inline const struct queue_settings *settings_of(const struct queue *queue)
{
    return &queue->copies[0].settings;
}

static inline uint32_t entries_used(const struct queue *queue)
{
    return min_u32(queue->used_entries.count, settings_of(queue)->max_scenes);
}

/* What can be given up at no loss. With no uplink, having been sent must do. */
static inline const struct ranges *safe_ranges(const struct queue *queue)
{
    return settings_of(queue)->uplink ? &queue->scene.held : &queue->scene.spent;
}

static inline bool has_news(const struct scene *scene)
{
    return scene->spent.count && scene->grades & ~scene->kept & ~scene->progress.told;
}

static inline void scene_renew_requests(struct scene *scene)
{
    for (unsigned at = 0; at < QUEUE_MAX_REQUESTS; at++)
        scene->requests[at].pending = true;
}

static inline bool lacks_any(const struct scene *scene)
{
    uint32_t start = 0;
    return ranges_gap(&scene->held, &start, size_in_id(scene->stored.head.id));
}

/* Mends the settings, and makes the queue stale if anything else has been upset. */
void state_check(struct queue *queue);
/* Whether the settings and the entries are free of upsets. If not, the queue becomes stale. */
bool state_is_sound(struct queue *queue);
void state_set_settings(struct queue *queue, const struct queue_settings *settings);
void state_set_entry(struct queue *queue, uint32_t number, struct entry entry);
/* The number of the scene with this id, or NOWHERE. */
uint32_t state_find(const struct queue *queue, const uint8_t *id);

/* Whether the loaded scene is this one, and free of upsets. If not, the queue becomes stale. */
bool scene_is_sound(struct queue *queue, uint32_t number);
/* The loaded scene's next part, or next tile that is still stored. */
const struct item *scene_next(struct queue *queue);

/* A closure remembers a file that has left before the ground had all of it, so as to say so. */
void closures_add(struct totals_fields *totals, const uint8_t *id, enum loss reason);
void closures_forget(struct totals_fields *totals, const uint8_t *id);

#endif
