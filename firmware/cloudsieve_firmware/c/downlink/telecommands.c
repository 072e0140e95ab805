#include "telecommands.h"

#include "packer.h"
#include "ranking.h"

enum {
    HEAD_BYTES = QUEUE_PRIMARY_BYTES + 2, /* With the version and the command. */
    REQUEST_BYTES = QUEUE_ID_BYTES + 1 + sizeof(struct wanted_area),
    MAX_NUMBER_BYTES = 4,
};

struct reader {
    const uint8_t *next, *end;
    bool failed;
};

/* Seven bits a byte, lowest first; the top bit says that more follow. */
static uint32_t read_number(struct reader *reader)
{
    uint32_t value = 0;
    for (unsigned place = 0; place < MAX_NUMBER_BYTES && reader->next < reader->end; place++) {
        unsigned byte = *reader->next++;
        value |= (byte & 0x7F) << 7 * place;
        if (byte < 0x80)
            return value;
    }
    reader->failed = true;
    return 0;
}

/* The first slot from `slot` on that holds this file, or else the number of slots. */
static uint32_t find_slot(struct table *table, const uint8_t *id, uint32_t slot)
{
    for (; slot < table->slots; slot++) {
        const struct entry *entry = entry_at(table, slot);
        if (same_id(entry->id, id) && entry->status == SLOT_LIVE)
            break;
    }
    return slot;
}

/* Steps over one file's runs, and says whether they lie within it. */
static bool skip_holding(struct reader *reader)
{
    if (reader->end - reader->next < QUEUE_ID_BYTES)
        return false;
    uint32_t end = granules_in(min_u32(file_size(reader->next), QUEUE_MAX_FILE_BYTES));
    reader->next += QUEUE_ID_BYTES;
    uint32_t at = read_number(reader);
    for (uint32_t runs = read_number(reader); runs && at <= end && !reader->failed; runs--)
        at += read_number(reader);
    return at <= end && !reader->failed;
}

static void take_holding(struct queue *queue, uint32_t slot, struct reader reader)
{
    struct table *table = &queue->table;
    uint32_t end = granules_in(file_size(reader.next));
    reader.next += QUEUE_ID_BYTES;
    uint32_t at = read_number(&reader), runs = read_number(&reader);
    entry_mark_stale(table, slot, false);
    for (uint32_t run = 0; run < runs; run++) {
        uint32_t next = at + read_number(&reader);
        granules_set(table, slot, at, next, run % 2 ? GRANULE_OWED : GRANULE_HELD);
        at = next;
    }
    if (granule_state(table, slot, 0) == GRANULE_HELD && run_end(table, slot, 0, end) == end)
        queue_remove(queue, slot);
    table_flush(table);
}

static bool take_report(struct queue *queue, struct reader reader)
{
    for (struct reader check = reader; check.next < check.end;)
        if (!skip_holding(&check))
            return false;
    struct table *table = &queue->table;
    for (; reader.next < reader.end; skip_holding(&reader))
        for (uint32_t slot = 0; (slot = find_slot(table, reader.next, slot)) < table->slots; slot++)
            take_holding(queue, slot, reader);
    return true;
}

static bool take_request(struct table *table, const uint8_t *id)
{
    const uint8_t *words = id + QUEUE_ID_BYTES + 1;
    unsigned priority = id[QUEUE_ID_BYTES];
    struct wanted_area area = {read_big(words, 4), read_big(words + 4, 4), read_big(words + 8, 4),
                               read_big(words + 12, 4)};
    if (priority > QUEUE_MAX_PRIORITY)
        return false;
    for (uint32_t slot = 0; (slot = find_slot(table, id, slot)) < table->slots; slot++)
        rank_request(table, slot, &area, priority);
    return true;
}

bool telecommand_obey(struct queue *queue, const uint8_t *packet, size_t size)
{
    if (size < HEAD_BYTES + QUEUE_CRC_BYTES || size > QUEUE_MAX_COMMAND_BYTES)
        return false;
    size -= QUEUE_CRC_BYTES;
    if (crc32_of(0, packet, size) != read_big(packet + size, QUEUE_CRC_BYTES) ||
        read_big(packet, 2) != (TELECOMMAND | queue->settings.apid) || packet[6] != QUEUE_VERSION)
        return false;
    switch (packet[7]) {
    case COMMAND_HOLDS:
        return take_report(queue, (struct reader){packet + HEAD_BYTES, packet + size, false});
    case COMMAND_END_OF_REPORT:
        if (size == HEAD_BYTES)
            queue_owe_unconfirmed(queue);
        return size == HEAD_BYTES;
    case COMMAND_REQUEST:
        return size == HEAD_BYTES + REQUEST_BYTES &&
               take_request(&queue->table, packet + HEAD_BYTES);
    default:
        return false;
    }
}
