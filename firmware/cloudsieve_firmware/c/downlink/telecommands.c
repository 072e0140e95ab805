#include "telecommands.h"

#include "packer.h"
#include "room.h"

enum { REQUEST_BYTES = QUEUE_ID_BYTES + 1 + 4 * sizeof(uint32_t) };

/* A report of version 2 counts in granules, and a later one in bytes. */
struct reader {
    const uint8_t *next, *end;
    bool in_granules, has_failed;
};

/* Seven bits a byte, lowest first; the top bit says that more follow. */
static uint32_t read_number(struct reader *reader)
{
    uint32_t value = 0;
    for (unsigned place = 0; place < QUEUE_MAX_NUMBER_BYTES && reader->next < reader->end;
         place++) {
        unsigned byte = *reader->next++, bits = byte & 0x7F;
        reader->has_failed |= bits << 7 * place >> 7 * place != bits;
        value |= bits << 7 * place;
        if (byte < 0x80)
            return value;
    }
    reader->has_failed = true;
    return 0;
}

/* Reads one file's runs, which are held and missing in turn, and marks them in any `scene`. Says
 * whether some bytes are missing. */
static bool read_runs(struct reader *reader, struct scene *scene)
{
    if ((reader->has_failed |= reader->end - reader->next < QUEUE_ID_BYTES))
        return false;
    unsigned bits = reader->in_granules ? QUEUE_GRANULE_BITS : 0;
    uint32_t size = size_in_id(reader->next), end = size ? ((size - 1) >> bits) + 1 : 0;
    reader->next += QUEUE_ID_BYTES;
    uint32_t at = read_number(reader), runs = read_number(reader);
    bool lacks = false;
    reader->has_failed |= at > end;
    for (uint32_t run = 0, length; run < runs && !reader->has_failed; run++, at += length) {
        length = read_number(reader);
        reader->has_failed |= length > end - at;
        bool is_held = run % 2 == 0;
        lacks |= length && !is_held;
        if (!scene || !length)
            continue;
        uint32_t start = at << bits, stop = at + length == end ? size : (at + length) << bits;
        if (is_held) /* Never widened, since that would claim bytes that have not arrived. */
            ranges_try_mark(&scene->held, start, stop, true);
        else
            ranges_mark(&scene->held, start, stop, false);
        ranges_mark(&scene->spent, start, stop, is_held);
    }
    return lacks;
}

/* A scene whose files cannot be read, or whose entry was upset, may be this one. */
static void answer_absent(struct queue *queue, const uint8_t *id)
{
    for (uint32_t number = entries_used(queue); number--;)
        if (queue->entries[number].flags & SIDELINED && !size_in_id(queue->entries[number].id))
            return;
    if (state_is_sound(queue))
        closures_add(&queue->totals, id, LOSS_NOT_ON_BOARD);
}

static void take_report(struct queue *queue, struct reader reader)
{
    while (reader.next < reader.end) {
        const uint8_t *id = reader.next;
        uint32_t number = state_find(queue, id);
        bool is_loaded = number != NOWHERE && scene_load(queue, number);
        if (read_runs(&reader, is_loaded ? &queue->scene : NULL) && number == NOWHERE)
            answer_absent(queue, id);
        if (is_loaded) {
            scene_renew_requests(&queue->scene);
            room_settle(queue, number);
        }
    }
}

static bool is_good_report(struct reader reader)
{
    while (reader.next < reader.end && !reader.has_failed)
        read_runs(&reader, NULL);
    return !reader.has_failed;
}

static void widen(uint32_t *start, uint32_t *size, uint32_t other_start, uint32_t other_size)
{
    uint64_t end = (uint64_t)*start + *size, other_end = (uint64_t)other_start + other_size;
    *start = min_u32(*start, other_start);
    end = (end > other_end ? end : other_end) - *start;
    *size = end >> 32 ? UINT32_MAX : end;
}

/* A request too many is joined to the last, so that none is lost. */
static void add_request(struct scene *scene, const struct request_fields *wanted)
{
    struct request_fields *same = scene->requests;
    struct request_fields *end = same + min_u32(scene->progress.requests, QUEUE_MAX_REQUESTS);
    while (same < end && !same_bytes(same, wanted, offsetof(struct request_fields, priority)))
        same++;
    if (same == scene->requests + QUEUE_MAX_REQUESTS) {
        same--;
    } else if (same == end) {
        *same = *wanted;
        scene->progress.requests++;
    }
    widen(&same->left, &same->width, wanted->left, wanted->width);
    widen(&same->top, &same->height, wanted->top, wanted->height);
    same->priority = max(same->priority, wanted->priority);
    same->pending = true;
}

/* Priority 0 withdraws every request for the file. */
static void take_request(struct queue *queue, const uint8_t *id)
{
    const uint8_t *words = id + QUEUE_ID_BYTES + 1;
    struct request_fields wanted = {read_big(words, 4),     read_big(words + 4, 4),
                                    read_big(words + 8, 4), read_big(words + 12, 4),
                                    id[QUEUE_ID_BYTES],     true};
    uint32_t number = state_find(queue, id);
    if (number == NOWHERE && wanted.priority)
        answer_absent(queue, id);
    if (number == NOWHERE || !scene_load(queue, number))
        return;
    queue->scene.progress.told = 0;
    if (wanted.priority)
        add_request(&queue->scene, &wanted);
    else
        queue->scene.progress.requests = 0;
    scene_save(queue, number);
}

unsigned telecommand_kind(const uint8_t *packet, size_t size, uint32_t apid)
{
    if (size < QUEUE_PLAIN_HEAD_BYTES + QUEUE_CRC_BYTES || size > QUEUE_MAX_COMMAND_BYTES)
        return 0;
    size -= QUEUE_CRC_BYTES;
    bool is_good = crc32_of(0, packet, size) == read_big(packet + size, QUEUE_CRC_BYTES) &&
                   read_big(packet, 2) == (TELECOMMAND | apid) &&
                   within(packet[VERSION_AT], 2, QUEUE_VERSION);
    return is_good ? packet[KIND_AT] : 0;
}

static bool obey(struct queue *queue, const uint8_t *packet, size_t size)
{
    unsigned kind = telecommand_kind(packet, size, settings_of(queue)->apid);
    if (!kind)
        return false;
    struct reader payload = {packet + QUEUE_PLAIN_HEAD_BYTES, packet + size - QUEUE_CRC_BYTES,
                             packet[VERSION_AT] == 2, false};
    size_t length = payload.end - payload.next;
    if (kind == COMMAND_HOLDS && is_good_report(payload))
        take_report(queue, payload);
    else if (kind == COMMAND_END_OF_REPORT && !length)
        scenes_owe_unconfirmed(queue);
    else if (kind == COMMAND_REQUEST && length == REQUEST_BYTES &&
             payload.next[QUEUE_ID_BYTES] <= QUEUE_MAX_PRIORITY)
        take_request(queue, payload.next);
    else
        return false;
    return true;
}

bool telecommand_obey(struct queue *queue, const uint8_t *packet, size_t size)
{
    scenes_refresh(queue);
    bool is_good = obey(queue, packet, size);
    room_end_call(queue, 1);
    return is_good;
}
