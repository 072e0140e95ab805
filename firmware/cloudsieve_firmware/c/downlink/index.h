/* A scene's index: a head, then an item for each part, each followed by one for each of its tiles.
 *
 * A tile is one strip, TILE_ROWS high, in all bands. Its records lie in several streams, one for
 * each kind, group of bands and resolution, and it has a span of each. A file that is not whole, in
 * order and of version 2 or later is one unscreened tile. */
#ifndef INDEX_H
#define INDEX_H
#include "ranges.h"
#include "source.h"
#include "storage.h"

enum { FRAMING_BYTES = RECORD_HEAD_BYTES + RECORD_CRC_BYTES };
enum { MAX_STREAMS = MAX_BANDS / LANES * (MAX_LEVELS + 2) };
/* A part's spans. The last has the kinds of record that the queue does not know. */
enum { LEAD_HEADER, LEAD_MASK, LEAD_PREVIEW, LEAD_OTHERS, LEADS };

struct item {
    struct tile_head head;
    struct stored_span spans[MAX_STREAMS];
};

static inline uint32_t item_bytes(const struct item *item)
{
    return sizeof item->head + item->head.spans * sizeof *item->spans;
}

/* Of the bytes after a structure's first word. An item's `seed` is its offset in the index. */
static inline uint32_t check_of(uint32_t seed, const void *structure, size_t size)
{
    return crc32_of(seed, (const uint32_t *)structure + 1, size - sizeof seed);
}

/* `order` is the group, then the address. */
struct record_head {
    uint32_t kind, order, bytes;
};

/* Says whether these RECORD_HEAD_BYTES begin a record of at most `room` bytes. */
bool record_parse(const uint8_t *bytes, uint32_t room, struct record_head *record);
/* The rows of its part that a record spans. It has a say `reach` rows beyond them. */
struct range record_rows(unsigned levels, const struct record_head *record, int *reach);

/* What reading a file shows. `digest` is of the items, to compare one reading with another. */
struct findings {
    struct index_head head;
    uint32_t digest;
    uint32_t best_share, best_water_share; /* The first leaves out open water. */
    uint32_t run_is_faulty; /* The run of strange segments that came before it becomes a fault. */
    uint32_t run_ends;
};

struct indexer {
    struct findings found;
    struct source *source;
    struct storage *storage;
    uint32_t file;
    struct scene_fields scene;
    struct verdict_fields verdict;
    struct item item;
    struct stream {
        uint32_t next, stop;
        struct stored_span last;
        uint32_t last_grade;
    } streams[MAX_STREAMS];
    uint32_t stream_count, mask_stop, mask_next[(MAX_SIDE >> MIN_LEVELS) / MASK_BLOCK_ROWS];
};

/* Fills `found`, but for the serial and the check. Returns false if the scene is too large. */
bool index_read_scene(struct indexer *indexer, struct source *source);
/* Reads the scene again, and appends its items to `file`. */
void index_write_items(struct indexer *indexer, struct storage *storage, uint32_t file);

static inline uint32_t read_big(const uint8_t *bytes, unsigned size)
{
    uint32_t value = 0;
    while (size--)
        value = value << 8 | *bytes++;
    return value;
}

static inline void write_big(uint8_t *bytes, unsigned size, uint32_t value)
{
    for (; size--; value >>= 8)
        bytes[size] = (uint8_t)value;
}

static inline uint32_t size_in_id(const uint8_t *id) { return read_big(id + 4, 4); }

#endif
