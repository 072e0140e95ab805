/* A systematic Reed-Solomon erasure code over GF(256), with the matrix that zfec decodes.
 *
 * Byte by byte, packet i of a group is the value of one polynomial at point i, where the points
 * are 0, 1, 2, 4, ... So a parity packet is a Lagrange interpolation of the data packets. */
#ifndef PARITY_H
#define PARITY_H
#include "support.h"

enum { FIELD_ORDER = 255 };

struct parity {
    unsigned data_packets, parity_packets;
    size_t symbol_bytes;
    uint8_t *sums; /* Byte i of parity packet j is at i * parity_packets + j. */
    uint8_t logs[FIELD_ORDER + 1], powers[2 * FIELD_ORDER];
    /* For each parity packet, the logarithm of the product of its distances from the data. */
    uint8_t numerators[QUEUE_MAX_PARITY_PACKETS];
};

/* `sums` has room for `parity_packets` symbols. */
void parity_init(struct parity *parity, unsigned data_packets, unsigned parity_packets,
                 size_t symbol_bytes, uint8_t *sums);
/* Adds the data packet at `place` in its group. The rest of its symbol counts as zeros. */
void parity_add(struct parity *parity, unsigned place, const uint8_t *bytes, size_t size);
/* Moves one parity symbol out, and leaves it cleared for the next group. */
void parity_take(struct parity *parity, unsigned number, uint8_t *symbol);

#endif
