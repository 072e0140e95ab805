/* Fills one pass's CCSDS space packets with pieces of scenes; docs/downlink.md has the bytes. */
#ifndef PACKER_H
#define PACKER_H
#include "parity.h"
#include "table.h"

/* The first two bytes of a primary header, less the APID. Both have a secondary header. */
enum { TELEMETRY = 0x0800, TELECOMMAND = 0x1800 };

struct packer {
    struct parity parity;
    uint8_t *packet;
    uint32_t apid, count;
    int64_t room; /* Of the pass, less the open group's parity, which is paid for in advance. */
    uint32_t parity_bytes, body_bytes, used;
    uint32_t in_group, tag, check;
    uint8_t id[QUEUE_ID_BYTES];    /* The open piece's file, */
    uint32_t piece_at, piece_stop; /* its place in the body, and where it stops in the file. */
};

/* `memory` has room for one packet more than the group's parity. `count` numbers the first. */
void packer_begin(struct packer *packer, const struct pass_settings *settings, uint32_t apid,
                  uint32_t count, uint8_t *memory);
/* Sends a range of a scene, as far as the pass has room. Returns where it stopped. */
uint32_t packer_put(struct packer *packer, uint32_t slot, const uint8_t *id, uint32_t start,
                    uint32_t stop);
void packer_finish(struct packer *packer);

/* Bytes of the pass that are not yet spoken for. */
static inline uint64_t packer_left(const struct packer *packer)
{
    return packer->room > packer->used ? packer->room - packer->used : 0;
}

#endif
