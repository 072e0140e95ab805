#include "packer.h"

#include "port.h"

enum { UNSEGMENTED = 0xC000, DATA_FRAMING = QUEUE_DATA_HEAD_BYTES + QUEUE_CRC_BYTES };

void packer_begin(struct packer *packer, const struct pass_settings *settings, uint32_t apid,
                  uint32_t count, uint8_t *memory)
{
    unsigned head = settings->parity_packets ? QUEUE_PARITY_HEAD_BYTES : QUEUE_DATA_HEAD_BYTES;
    memset(packer, 0, sizeof *packer);
    packer->packet = memory;
    packer->apid = apid;
    packer->count = count;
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
    packet[6] = QUEUE_VERSION;
    packet[7] = kind;
    packet[8] = place;
    write_big(packet + 9, 4, packer->tag);
    write_big(packet + size, QUEUE_CRC_BYTES, crc32_of(0, packet, size));
    radio_send(packet, size + QUEUE_CRC_BYTES);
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
    uint8_t *body = packer->packet + QUEUE_DATA_HEAD_BYTES;
    uint32_t used = packer->used, place = packer->in_group;
    if (packer->parity_bytes) {
        if (!packer->in_group++)
            packer->tag = crc32_of(packer->count % QUEUE_SEQUENCE_COUNTS, body, used);
        memset(body + used, 0, packer->body_bytes - used);
        packer->check = crc32_of(packer->check, body, packer->body_bytes);
        parity_add(&packer->parity, place, body, used);
    }
    transmit(packer, PACKET_KIND_DATA, place, QUEUE_DATA_HEAD_BYTES + used);
    packer->room -= DATA_FRAMING + used;
    packer->used = 0;
    if (packer->parity_bytes && packer->in_group == packer->parity.data_packets)
        end_group(packer);
}

uint32_t packer_put(struct packer *packer, uint32_t slot, const uint8_t *id, uint32_t start,
                    uint32_t stop)
{
    uint8_t *body = packer->packet + QUEUE_DATA_HEAD_BYTES;
    while (start < stop) {
        bool same_file = packer->used && same_id(id, packer->id);
        uint32_t length = same_file ? read_big(body + packer->piece_at, 2) : 0;
        bool extends = same_file && start == packer->piece_stop &&
                       length % QUEUE_NAMES_FILE < QUEUE_MAX_PIECE_BYTES;
        unsigned head = extends ? 0 : QUEUE_PIECE_HEAD_BYTES + (same_file ? 0 : QUEUE_ID_BYTES);
        int64_t space = packer->room - DATA_FRAMING;
        space = (space < packer->body_bytes ? space : packer->body_bytes) - packer->used - head;
        if (space <= 0) {
            if (!packer->used)
                break;
            end_packet(packer);
            continue;
        }
        if (!extends) {
            length = same_file ? 0 : QUEUE_NAMES_FILE;
            packer->piece_at = packer->used;
            write_big(body + packer->used + 2, 4, start);
            memcpy(body + packer->used + QUEUE_PIECE_HEAD_BYTES, id, head - QUEUE_PIECE_HEAD_BYTES);
            memcpy(packer->id, id, QUEUE_ID_BYTES);
            packer->used += head;
        }
        uint32_t size = min_u32(stop - start, space);
        size = min_u32(size, QUEUE_MAX_PIECE_BYTES - length % QUEUE_NAMES_FILE);
        write_big(body + packer->piece_at, 2, length + size);
        mass_read(MASS_SCENE, slot, start, body + packer->used, size);
        packer->used += size;
        packer->piece_stop = start += size;
    }
    return start;
}

void packer_finish(struct packer *packer)
{
    if (packer->used)
        end_packet(packer);
    if (packer->in_group)
        end_group(packer);
}
