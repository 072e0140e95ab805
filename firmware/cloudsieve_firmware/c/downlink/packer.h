/* Fills one pass's CCSDS space packets with pieces of scenes; docs/packets.md has the bytes. */
#ifndef PACKER_H
#define PACKER_H
#include "parity.h"
#include "stored.h"

/* The first two bytes of a primary header, less the APID. Both have a secondary header. */
enum { TELEMETRY = 0x0800, TELECOMMAND = 0x1800 };
enum { VERSION_AT = QUEUE_PRIMARY_BYTES, KIND_AT };

/* `size` bytes from `start` in a scene, which are stored at `place`. */
struct piece {
    struct place place;
    uint32_t start, size;
    uint8_t id[QUEUE_ID_BYTES];
};

/* All zeros stand for the whole file. */
struct gone_area {
    uint32_t left, top, width, height;
};

struct packer {
    struct parity parity;
    uint8_t *packet;
    uint32_t apid, count;
    int64_t room; /* Of the pass, less the open group's parity, which is paid for in advance. */
    uint32_t parity_bytes, head_bytes, body_bytes, used;
    uint32_t in_group, tag, check;
    bool has_piece;
    uint8_t id[QUEUE_ID_BYTES];    /* The open piece's file, */
    uint32_t piece_at, piece_stop; /* its place in the body, and where it stops in the file. */
};

/* `memory` has room for one packet more than the group's parity. `count` numbers the first. */
void packer_begin(struct packer *packer, const struct pass_settings *settings, uint32_t apid,
                  uint32_t count, uint8_t *memory);
/* Before all else, if the pass has room for all of it. */
void packer_send_housekeeping(struct packer *packer, const struct pass_settings *settings,
                              const uint8_t *bytes, size_t size);
/* Sends a piece, as far as the pass has room, and returns how far. Bytes that cannot be read are
 * passed over as if the link had lost them. */
uint32_t packer_put(struct packer *packer, struct storage *storage, const struct piece *piece);
/* Sends a notice that no more of this area will come, if the pass has room for it. */
bool packer_tell(struct packer *packer, const uint8_t *id, enum loss reason, struct gone_area area);
void packer_finish(struct packer *packer);

/* Bytes of the pass that are not yet spoken for. */
static inline uint64_t packer_left(const struct packer *packer)
{
    return packer->room > packer->used ? packer->room - packer->used : 0;
}

#endif
