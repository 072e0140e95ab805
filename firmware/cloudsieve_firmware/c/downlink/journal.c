#include "journal.h"

enum {
    TOTALS = QUEUE_MAX_SCENES, /* Stands for a scene's number. */
    CHECK_BYTES = sizeof(uint32_t),
    FILLER = 0x5A,
    MAX_BAD_SECTORS = 16, /* In a row; after these the file is taken to end. */
    SLACK_BYTES = 1 << 15,
};

static uint32_t file_of(const struct journal *journal) { return journal->file % JOURNAL_FILES; }
static uint32_t length_of(const struct journal *journal)
{
    return journal->stored + journal->buffered;
}
static uint32_t next_sector(uint32_t offset) { return (offset | (SECTOR_BYTES - 1)) + 1; }

static void fail(struct queue *queue, int error)
{
    queue->journal.error = queue->journal.error ? queue->journal.error : error;
    queue->is_stale = true;
}

static void flush(struct queue *queue)
{
    struct journal *journal = &queue->journal;
    int error = journal->error || journal->buffered > JOURNAL_BUFFER_BYTES ? FILES_FAILED : 0;
    if (!error && journal->buffered) {
        storage_append(&queue->storage, file_of(journal), journal->buffer, journal->buffered);
        error = storage_sync(&queue->storage);
    }
    if (error)
        fail(queue, error);
    journal->stored += journal->buffered;
    journal->buffered = 0;
}

static void put(struct queue *queue, const void *bytes, uint32_t size)
{
    struct journal *journal = &queue->journal;
    for (uint32_t done = 0, step; done < size; done += step) {
        if (journal->buffered >= JOURNAL_BUFFER_BYTES)
            flush(queue);
        step = min_u32(size - done, JOURNAL_BUFFER_BYTES - journal->buffered);
        memcpy(journal->buffer + journal->buffered, (const uint8_t *)bytes + done, step);
        journal->buffered += step;
    }
}

/* Each commit begins a sector, so that a cut write cannot spoil an earlier one. */
static void fill_sector(struct queue *queue)
{
    uint8_t filler[32];
    memset(filler, FILLER, sizeof filler);
    for (uint32_t size; (size = -length_of(&queue->journal) % SECTOR_BYTES);)
        put(queue, filler, min_u32(size, sizeof filler));
}

/* A record's latest bytes may still be in the buffer. */
static bool get(struct queue *queue, uint32_t offset, void *bytes, uint32_t size)
{
    struct journal *journal = &queue->journal;
    uint32_t filed = offset < journal->stored ? min_u32(size, journal->stored - offset) : 0;
    if (filed &&
        storage_read(&queue->storage, file_of(journal), offset, bytes, filed) != (int32_t)filed)
        return false;
    if (filed == size)
        return true;
    offset += filed - journal->stored;
    if (offset > JOURNAL_BUFFER_BYTES || size - filed > JOURNAL_BUFFER_BYTES - offset)
        return false;
    memcpy((uint8_t *)bytes + filed, journal->buffer + offset, size - filed);
    return true;
}

/* A record is its chunks, the first of which is its head, and their CRC. */
struct chunk {
    void *bytes;
    uint32_t size;
};
enum { PROGRESS_CHUNKS = 5 };

static uint32_t check_chunks(const struct chunk *chunks, unsigned count)
{
    uint32_t check = 0;
    for (; count--; chunks++)
        check = crc32_of(check, chunks->bytes, chunks->size);
    return check;
}

static void put_record(struct queue *queue, const struct chunk *chunks, unsigned count)
{
    uint32_t check = check_chunks(chunks, count);
    for (; count--; chunks++)
        put(queue, chunks->bytes, chunks->size);
    put(queue, &check, sizeof check);
}

static void list_progress(struct scene *scene, struct journal_head *head, struct chunk *chunks)
{
    const struct progress_fields *progress = &scene->progress;
    chunks[0] = (struct chunk){head, sizeof *head};
    chunks[1] = (struct chunk){&scene->progress, sizeof *progress};
    chunks[2] = (struct chunk){scene->requests, progress->requests * sizeof *scene->requests};
    chunks[3] = (struct chunk){scene->held.edges, progress->held_edges * sizeof(uint32_t)};
    chunks[4] = (struct chunk){scene->spent.edges, progress->spent_edges * sizeof(uint32_t)};
    *head = (struct journal_head){JOURNAL_SYNC, scene->stored.number, 0};
    for (unsigned chunk = 1; chunk < PROGRESS_CHUNKS; chunk++)
        head->size += chunks[chunk].size;
}

bool journal_load(struct queue *queue, const struct entry *entry)
{
    struct scene *scene = &queue->scene;
    struct progress_fields *progress = &scene->progress,
                           none = {.serial = scene->stored.head.serial};
    struct journal_head head;
    struct chunk chunks[PROGRESS_CHUNKS];
    uint32_t offset = entry->journal_end, stated = 0;
    memcpy(none.id, scene->stored.head.id, QUEUE_ID_BYTES);
    bool is_good = !offset || get(queue, offset, progress, sizeof *progress);
    /* The record may be of an earlier scene with this number, or of a queue with more RAM. */
    if (!offset || !same_bytes(progress, &none, offsetof(struct progress_fields, held_edges)) ||
        progress->held_edges > scene->held.limit || progress->spent_edges > scene->spent.limit ||
        progress->requests > QUEUE_MAX_REQUESTS) {
        *progress = none;
        offset = 0;
    }
    list_progress(scene, &head, chunks);
    for (unsigned chunk = 2; offset && is_good && chunk < PROGRESS_CHUNKS; chunk++)
        is_good =
            get(queue, offset += chunks[chunk - 1].size, chunks[chunk].bytes, chunks[chunk].size);
    scene->held.count = progress->held_edges;
    scene->spent.count = progress->spent_edges;
    scene->held.sum = sum_of(chunks[3].bytes, chunks[3].size);
    scene->spent.sum = sum_of(chunks[4].bytes, chunks[4].size);
    scene->saved_check = check_chunks(chunks, PROGRESS_CHUNKS);
    if (offset && is_good)
        is_good = get(queue, offset + chunks[4].size, &stated, sizeof stated) &&
                  stated == scene->saved_check;
    queue->is_stale |= !is_good;
    return is_good;
}

static void move_record(struct entry *entry, uint32_t end)
{
    entry->check += entry->journal_end - end;
    entry->journal_end = end;
}

/* A pass comes back to a scene for each of its tiles, and only the last record need be written. */
static void withdraw_if_buffered(struct queue *queue, uint32_t end)
{
    struct journal *journal = &queue->journal;
    struct journal_head head;
    uint32_t start = end - sizeof head, at = start - journal->stored;
    uint32_t buffered = min_u32(journal->buffered, JOURNAL_BUFFER_BYTES);
    if (!end || at >= buffered || !get(queue, start, &head, sizeof head))
        return;
    uint32_t size = min_u32(sizeof head + head.size + CHECK_BYTES, buffered - at);
    journal->buffered = buffered - size;
    for (uint32_t step; (step = min_u32(size, journal->buffered - at)); at += step)
        memcpy(journal->buffer + at, journal->buffer + at + size, step);
    for (uint32_t number = entries_used(queue); number--;)
        if (queue->entries[number].journal_end > end)
            move_record(&queue->entries[number], queue->entries[number].journal_end - size);
}

void journal_save(struct queue *queue, struct entry *entry)
{
    struct scene *scene = &queue->scene;
    struct journal_head head;
    struct chunk chunks[PROGRESS_CHUNKS];
    scene->progress.held_edges = scene->held.count;
    scene->progress.spent_edges = scene->spent.count;
    list_progress(scene, &head, chunks);
    uint32_t check = check_chunks(chunks, PROGRESS_CHUNKS);
    if (check == scene->saved_check)
        return;
    scene->saved_check = check;
    withdraw_if_buffered(queue, entry->journal_end);
    entry->journal_end = length_of(&queue->journal) + sizeof head;
    put_record(queue, chunks, PROGRESS_CHUNKS);
}

void journal_commit(struct queue *queue)
{
    struct totals_fields *totals = &queue->totals;
    struct journal_head head = {JOURNAL_SYNC, TOTALS, sizeof *totals};
    struct chunk chunks[] = {{&head, sizeof head}, {totals, sizeof *totals}};
    totals->check = check_of(0, totals, sizeof *totals);
    if (totals->check != queue->journal.totals_check)
        put_record(queue, chunks, 2);
    queue->journal.totals_check = totals->check;
    fill_sector(queue);
    flush(queue);
}

/* The size of the record at `start`, or 0 if it is bad. It is added to the journal if `copies`. */
static uint32_t read_record(struct queue *queue, uint32_t file, uint32_t start, bool copies)
{
    const uint32_t residue = 0x2144DF1C; /* The CRC-32 of any bytes followed by their own. */
    uint32_t words[32], size = sizeof words, check = 0;
    for (uint32_t done = 0, step; done < size; done += step) {
        int32_t count = storage_read(&queue->storage, file, start + done, words, sizeof words);
        const struct journal_head *head = (void *)words;
        if (!done) {
            if (count < (int32_t)sizeof *head || head->sync != JOURNAL_SYNC || head->size >> 31)
                return 0;
            size = sizeof *head + head->size + CHECK_BYTES;
        }
        if (count < (int32_t)(step = min_u32(size - done, sizeof words)))
            return 0;
        check = crc32_of(check, words, step);
        put(queue, words, copies ? step : 0);
    }
    return check == residue ? size : 0;
}

/* The new file's totals come last, and nothing follows them until the old file has gone. So of two
 * files, any that has totals is whole. */
static void rewrite(struct queue *queue)
{
    struct journal *journal = &queue->journal;
    uint32_t old = file_of(journal);
    journal->file = old ^ 1;
    journal->stored = journal->buffered = 0;
    if (!storage_remove(&queue->storage, file_of(journal)))
        fail(queue, FILES_FAILED);
    for (uint32_t number = 0; !journal->error && number < entries_used(queue); number++) {
        struct entry *entry = &queue->entries[number];
        uint32_t start = entry->journal_end - sizeof(struct journal_head);
        uint32_t end = length_of(journal) + sizeof(struct journal_head);
        if (!entry->journal_end)
            continue;
        if (!read_record(queue, old, start, true))
            fail(queue, FILES_FAILED);
        move_record(entry, end);
    }
    journal->totals_check = ~check_of(0, &queue->totals, sizeof queue->totals);
    journal_commit(queue);
    journal->compacted = journal->stored;
    if (!journal->error && !storage_remove(&queue->storage, old))
        fail(queue, FILES_FAILED);
}

void journal_compact(struct queue *queue, unsigned times)
{
    struct journal *journal = &queue->journal;
    if (!queue->is_stale &&
        journal->stored - journal->compacted > times * (journal->compacted + SLACK_BYTES))
        rewrite(queue);
}

static void note_record(struct queue *queue, uint32_t number, uint32_t end)
{
    if (number < settings_of(queue)->max_scenes)
        state_set_entry(queue, number, (struct entry){.journal_end = end});
}

static bool is_filled(struct queue *queue, uint32_t file, uint32_t offset, uint32_t word)
{
    return word == FILLER * 0x01010101u &&
           storage_read(&queue->storage, file, next_sector(offset) - 1, &word, 1) == 1;
}

/* `totals` is where the latest are, or 0. `length` holds only if every sector could be read. */
struct scan {
    uint32_t totals, length, bad_sectors;
};

static struct scan scan_file(struct queue *queue, uint32_t file, bool notes_records)
{
    struct scan scan = {0};
    for (uint32_t at = 0, bad_in_a_row = 0; bad_in_a_row < MAX_BAD_SECTORS;) {
        struct journal_head head;
        int32_t count = storage_read(&queue->storage, file, at, &head, sizeof head);
        if (within(count, 0, sizeof head - 1)) {
            scan.length = at + count;
            break;
        }
        bad_in_a_row = count < 0 ? bad_in_a_row + 1 : 0;
        scan.bad_sectors += count < 0;
        if (count < 0 || is_filled(queue, file, at, head.sync)) {
            at = next_sector(at);
            continue;
        }
        uint32_t size = head.sync == JOURNAL_SYNC ? read_record(queue, file, at, false) : 0;
        if (size && head.number == TOTALS && head.size == sizeof queue->totals)
            scan.totals = at + sizeof head;
        else if (size && notes_records)
            note_record(queue, head.number, at + sizeof head);
        at += size ? size : sizeof head.sync;
    }
    return scan;
}

void journal_open(struct queue *queue)
{
    struct journal *journal = &queue->journal;
    struct totals_fields *totals = &queue->totals;
    memset(journal, 0, offsetof(struct journal, buffer));
    journal->file = storage_has(&queue->storage, 1) && !scan_file(queue, 0, false).totals;
    struct scan scan = scan_file(queue, journal->file, true);
    journal->stored = scan.bad_sectors ? NOWHERE : scan.length;
    if (!queue->knows_totals) {
        queue->knows_totals = scan.totals && get(queue, scan.totals, totals, sizeof *totals) &&
                              totals->check == check_of(0, totals, sizeof *totals);
        if (!queue->knows_totals)
            memset(totals, 0, sizeof *totals);
    }
    /* A journal is not given up for lost while the whole device may be out. */
    if (storage_has(&queue->storage, journal->file ^ 1) < 0 && scan.bad_sectors)
        fail(queue, FILES_FAILED);
    else if (scan.bad_sectors)
        rewrite(queue);
    else if (!storage_remove(&queue->storage, journal->file ^ 1))
        fail(queue, FILES_FAILED);
    queue->knows_totals |= !journal->error;
    fill_sector(queue);
}
