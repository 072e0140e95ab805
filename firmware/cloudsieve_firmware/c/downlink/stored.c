#include "stored.h"

enum { INDEX = GRADES, UNFINISHED_MARK };

static uint32_t file_of(uint32_t number, unsigned which)
{
    return FIRST_SCENE_FILE + number * FILES_A_SCENE + which;
}

/* A file that cannot be read is taken to be there. */
enum presence stored_probe(struct storage *storage, uint32_t number)
{
    if (!storage_has(storage, file_of(number, GRADE_LEADS))) {
        int has_index = storage_has(storage, file_of(number, INDEX));
        return has_index ? SCENE_UNFINISHED : SCENE_ABSENT;
    }
    int is_marked = storage_has(storage, file_of(number, UNFINISHED_MARK));
    return is_marked < 0 ? SCENE_UNREADABLE : is_marked ? SCENE_UNFINISHED : SCENE_PRESENT;
}

unsigned stored_grades(struct storage *storage, const struct stored *stored)
{
    unsigned grades = 1 << GRADE_LEADS;
    for (unsigned grade = GRADE_LEADS + 1; grade < GRADES; grade++)
        if (stored->head.grade_bytes[grade] && storage_has(storage, file_of(stored->number, grade)))
            grades |= 1 << grade;
    return grades;
}

static bool read_head(struct storage *storage, struct stored *stored, unsigned which)
{
    struct index_head *head = &stored->head;
    int32_t size = storage_read(storage, file_of(stored->number, which), 0, head, sizeof *head);
    return size == sizeof *head && head->check == check_of(0, head, sizeof *head);
}

bool stored_open(struct storage *storage, struct stored *stored, uint32_t number)
{
    stored->number = number;
    stored->has_failed = false;
    stored_rewind(stored);
    stored->index_is_damaged = !read_head(storage, stored, INDEX);
    return !stored->index_is_damaged || read_head(storage, stored, GRADE_LEADS);
}

static bool is_sound(const struct item *item, uint32_t offset)
{
    return item->head.spans <= MAX_STREAMS &&
           item->head.check == check_of(offset, item, item_bytes(item));
}

static uint32_t index_bytes(const struct stored *stored)
{
    return sizeof stored->head + stored->head.items_bytes;
}

static bool read_item(struct storage *storage, struct stored *stored, unsigned which)
{
    struct item *item = &stored->tile;
    uint32_t room = min_u32(sizeof *item, index_bytes(stored) - stored->next);
    int32_t size = storage_read(storage, file_of(stored->number, which), stored->next, item, room);
    return size >= (int32_t)sizeof item->head && item_bytes(item) <= (uint32_t)size &&
           is_sound(item, stored->next);
}

const struct item *stored_next(struct storage *storage, struct stored *stored)
{
    if (stored->next == index_bytes(stored) || stored->has_failed)
        return NULL;
    if (!read_item(storage, stored, INDEX)) {
        stored->index_is_damaged = true;
        if ((stored->has_failed = !read_item(storage, stored, GRADE_LEADS)))
            return NULL;
    }
    stored->next += item_bytes(&stored->tile);
    if (stored->tile.head.grade != GRADE_LEADS)
        return &stored->tile;
    return memcpy(&stored->part, &stored->tile, item_bytes(&stored->tile));
}

/* Says whether all of one copy is sound, and appends it to any file but 0. */
static bool copy_index(struct storage *storage, struct stored *stored, unsigned from, uint32_t to)
{
    storage_append(storage, to, &stored->head, to ? sizeof stored->head : 0);
    for (stored_rewind(stored); stored->next < index_bytes(stored);) {
        if (!read_item(storage, stored, from))
            return false;
        storage_append(storage, to, &stored->tile, to ? item_bytes(&stored->tile) : 0);
        stored->next += item_bytes(&stored->tile);
    }
    return true;
}

void stored_repair(struct storage *storage, struct stored *stored)
{
    if (!stored->index_is_damaged)
        return;
    struct index_head head = stored->head;
    uint32_t index = file_of(stored->number, INDEX);
    if (read_head(storage, stored, GRADE_LEADS) && copy_index(storage, stored, GRADE_LEADS, 0) &&
        storage_remove(storage, index)) {
        copy_index(storage, stored, GRADE_LEADS, index);
        storage_sync(storage);
    }
    stored->head = head;
    stored->index_is_damaged = false;
}

struct place stored_place(const struct stored *stored, const struct item *item, unsigned span)
{
    uint32_t before = item->head.grade == GRADE_LEADS ? index_bytes(stored) : 0;
    return (struct place){file_of(stored->number, item->head.grade), before + item->spans[span].at};
}

static void append_span(struct storage *storage, uint32_t file, struct source *source,
                        struct stored_span span)
{
    for (uint32_t run; span.size && span.start < source->size; span.size -= run) {
        const uint8_t *bytes = source->at(source, span.start, &run);
        storage_append(storage, file, bytes, run = min_u32(run, span.size));
        span.start += run;
    }
}

/* The index is read back for this, and each item checked again once it has been used, so that
 * neither a bad write nor an upset can misplace a byte. */
static int write_grade(struct storage *storage, struct stored *stored, uint32_t number,
                       enum grade grade, struct source *source)
{
    const struct item *item = &stored->tile;
    uint32_t written = 0, file = file_of(number, grade);
    bool is_good = grade != GRADE_LEADS || copy_index(storage, stored, INDEX, file);
    for (stored_rewind(stored); is_good && stored->next < index_bytes(stored);) {
        is_good = read_item(storage, stored, INDEX);
        for (unsigned at = 0; is_good && item->head.grade == grade && at < item->head.spans; at++) {
            if (item->spans[at].at == written) {
                append_span(storage, file, source, item->spans[at]);
                written += item->spans[at].size;
            }
        }
        is_good = is_good && is_sound(item, stored->next);
        stored->next += item_bytes(item);
    }
    written += grade == GRADE_LEADS ? 2 * index_bytes(stored) : 0;
    int error = storage_sync(storage);
    return error ? error : is_good && written == stored->head.grade_bytes[grade] ? 0 : FILES_FAILED;
}

static int write_files(struct storage *storage, struct stored *stored, uint32_t number,
                       uint32_t serial, struct indexer *indexer)
{
    struct findings first = indexer->found;
    struct index_head *head = &stored->head;
    storage_append(storage, file_of(number, UNFINISHED_MARK), "!", 1);
    int error = storage_sync(storage);
    if (error)
        return error;
    *head = first.head;
    head->serial = serial;
    head->check = check_of(0, head, sizeof *head);
    storage_append(storage, file_of(number, INDEX), head, sizeof *head);
    index_write_items(indexer, storage, file_of(number, INDEX));
    if ((error = storage_sync(storage)))
        return error;
    if (!same_bytes(&first, &indexer->found, sizeof first) || !read_head(storage, stored, INDEX))
        return FILES_FAILED;
    for (unsigned grade = GRADES; !error && grade--;)
        error = first.head.grade_bytes[grade]
                    ? write_grade(storage, stored, number, grade, indexer->source)
                    : 0;
    if (error)
        return error;
    return number == stored->number && storage_remove(storage, file_of(number, UNFINISHED_MARK))
               ? 0
               : FILES_FAILED;
}

int stored_write(struct storage *storage, struct stored *stored, uint32_t number, uint32_t serial,
                 struct indexer *indexer)
{
    stored->number = number;
    if (!stored_erase(storage, number))
        return FILES_FAILED;
    int error = write_files(storage, stored, number, serial, indexer);
    if (error)
        stored_erase(storage, number);
    return error;
}

bool stored_remove_grade(struct storage *storage, uint32_t number, enum grade grade)
{
    return storage_remove(storage, file_of(number, grade));
}

/* The leads go first and the index late, so stored_probe sees what a reset leaves. */
bool stored_erase(struct storage *storage, uint32_t number)
{
    for (unsigned which = 0; which <= UNFINISHED_MARK; which++)
        if (!storage_remove(storage, file_of(number, which)))
            return false;
    return true;
}
