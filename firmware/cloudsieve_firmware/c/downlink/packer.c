#include "packer.h"

#include "port.h"

enum { UNSEGMENTED = 0xC000 };

void packer_begin(struct packer *packer, const struct pass_settings *settings, uint32_t apid,
                  uint32_t count, uint8_t *memory)
{
    unsigned head = settings->parity_packets ? QUEUE_PARITY_HEAD_BYTES : QUEUE_PLAIN_HEAD_BYTES;
    memset(packer, 0, sizeof *packer);
    packer->packet = memory;
    packer->apid = apid;
    packer->count = count;
    packer->head_bytes = min(head, QUEUE_DATA_HEAD_BYTES);
    packer->body_bytes = settings->packet_bytes - head - QUEUE_CRC_BYTES;
    packer->parity_bytes = settings->parity_packets * settings->packet_bytes;
    packer->room = (int64_t)settings->bytes - packer->parity_bytes;
    parity_init(&packer->parity, settings->data_packets, settings->parity_packets,
                packer->body_bytes, memory + settings->packet_bytes);
}

/* Heads and sends the first `size` bytes of the packet. */
static void transmit(struct packer *packer, enum packet_kind kind, unsigned place, uint32_t size)
{
    uint8_t *packet = packer->packet;
    write_big(packet, 2, TELEMETRY | packer->apid);
    write_big(packet + 2, 2, UNSEGMENTED | packer->count++ % QUEUE_SEQUENCE_COUNTS);
    write_big(packet + 4, 2, size + QUEUE_CRC_BYTES - QUEUE_PRIMARY_BYTES - 1);
    packet[VERSION_AT] = QUEUE_VERSION;
    packet[KIND_AT] = kind;
    if (kind <= PACKET_KIND_PARITY) {
        packet[QUEUE_PLAIN_HEAD_BYTES] = place;
        write_big(packet + QUEUE_PLAIN_HEAD_BYTES + 1, 4, packer->tag);
    }
    write_big(packet + size, QUEUE_CRC_BYTES, crc32_of(0, packet, size));
    port_send_packet(packet, size + QUEUE_CRC_BYTES);
    port_kick_watchdog();
}

/* A group that ends early is coded as if its other packets were zeros. */
static void end_group(struct packer *packer)
{
    struct parity *parity = &packer->parity;
    uint8_t *group = packer->packet + QUEUE_DATA_HEAD_BYTES;
    group[0] = parity->data_packets;
    group[1] = packer->in_group;
    write_big(group + 2, 4, packer->check);
    for (unsigned number = 0; number < parity->parity_packets; number++) {
        parity_take(parity, number, packer->packet + QUEUE_PARITY_HEAD_BYTES);
        transmit(packer, PACKET_KIND_PARITY, parity->data_packets + number,
                 QUEUE_PARITY_HEAD_BYTES + packer->body_bytes);
    }
    packer->room -= packer->parity_bytes;
    packer->in_group = packer->check = 0;
}

static void end_packet(struct packer *packer)
{
    uint8_t *body = packer->packet + packer->head_bytes;
    uint32_t used = packer->used, place = packer->in_group;
    if (packer->parity_bytes) {
        if (!packer->in_group++)
            packer->tag = crc32_of(packer->count % QUEUE_SEQUENCE_COUNTS, body, used);
        memset(body + used, 0, packer->body_bytes - used);
        packer->check = crc32_of(packer->check, body, packer->body_bytes);
        parity_add(&packer->parity, place, body, used);
    }
    enum packet_kind kind = packer->parity_bytes ? PACKET_KIND_DATA : PACKET_KIND_PLAIN;
    transmit(packer, kind, place, packer->head_bytes + used);
    packer->room -= packer->head_bytes + used + QUEUE_CRC_BYTES;
    packer->used = 0;
    packer->has_piece = false;
    if (packer->parity_bytes && packer->in_group == packer->parity.data_packets)
        end_group(packer);
}

void packer_send_housekeeping(struct packer *packer, const struct pass_settings *settings,
                              const uint8_t *bytes, size_t size)
{
    const uint32_t framing = QUEUE_PLAIN_HEAD_BYTES + QUEUE_CRC_BYTES;
    uint32_t step = settings->packet_bytes - framing;
    uint32_t total = size + framing * quotient(size + step - 1, step);
    if (total > settings->bytes)
        return;
    for (; (step = min_u32(step, size)); size -= step, bytes += step) {
        memcpy(packer->packet + QUEUE_PLAIN_HEAD_BYTES, bytes, step);
        transmit(packer, PACKET_KIND_HOUSEKEEPING, 0, QUEUE_PLAIN_HEAD_BYTES + step);
    }
    packer->room -= total;
}

/* What the open packet's body can still take. */
static uint32_t space_of(const struct packer *packer)
{
    int64_t space = packer->room - packer->head_bytes - QUEUE_CRC_BYTES;
    space = space < packer->body_bytes ? space : packer->body_bytes;
    return space > packer->used ? space - packer->used : 0;
}

static void begin_piece(struct packer *packer, const uint8_t *id, uint32_t start, bool names_file)
{
    uint8_t *head = packer->packet + packer->head_bytes + packer->used;
    write_big(head, 2, names_file ? QUEUE_NAMES_FILE : 0);
    write_big(head + 2, 4, start);
    memcpy(head + QUEUE_PIECE_HEAD_BYTES, id, names_file ? QUEUE_ID_BYTES : 0);
    memcpy(packer->id, id, QUEUE_ID_BYTES);
    packer->piece_at = packer->used;
    packer->has_piece = true;
}

uint32_t packer_put(struct packer *packer, struct storage *storage, const struct piece *piece)
{
    uint8_t *body = packer->packet + packer->head_bytes;
    uint32_t done = 0;
    while (done < piece->size) {
        bool same_file = packer->has_piece && same_bytes(piece->id, packer->id, QUEUE_ID_BYTES);
        uint32_t start = piece->start + done, space = space_of(packer);
        uint32_t length = same_file ? read_big(body + packer->piece_at, 2) % QUEUE_NAMES_FILE : 0;
        bool extends = same_file && start == packer->piece_stop && length < QUEUE_MAX_PIECE_BYTES;
        unsigned head = extends ? 0 : QUEUE_PIECE_HEAD_BYTES + (same_file ? 0 : QUEUE_ID_BYTES);
        if (space <= head) {
            if (!packer->used)
                break;
            end_packet(packer);
            continue;
        }
        uint32_t size = min_u32(piece->size - done, space - head);
        size = min_u32(size, QUEUE_MAX_PIECE_BYTES - (extends ? length : 0));
        int32_t count = storage_read(storage, piece->place.file, piece->place.offset + done,
                                     body + packer->used + head, size);
        done += size;
        if (count != (int32_t)size) {
            packer->room -= size;
            continue;
        }
        if (!extends)
            begin_piece(packer, piece->id, start, !same_file);
        write_big(body + packer->piece_at, 2, read_big(body + packer->piece_at, 2) + size);
        packer->used += head + size;
        packer->piece_stop = start + size;
    }
    return done;
}

bool packer_tell(struct packer *packer, const uint8_t *id, enum loss reason, struct gone_area area)
{
    if (packer->used && space_of(packer) < QUEUE_NOTICE_BYTES)
        end_packet(packer);
    if (space_of(packer) < QUEUE_NOTICE_BYTES)
        return false;
    uint8_t *notice = packer->packet + packer->head_bytes + packer->used;
    write_big(notice, 2, QUEUE_NAMES_FILE);
    memcpy(notice + 2, id, QUEUE_ID_BYTES);
    notice[10] = reason;
    write_big(notice + 11, 2, area.left);
    write_big(notice + 13, 4, area.top);
    write_big(notice + 17, 2, area.width);
    write_big(notice + 19, 4, area.height);
    packer->used += QUEUE_NOTICE_BYTES;
    packer->has_piece = false;
    return true;
}

void packer_finish(struct packer *packer)
{
    if (packer->used)
        end_packet(packer);
    if (packer->in_group)
        end_group(packer);
}
