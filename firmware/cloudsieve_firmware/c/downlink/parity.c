#include "parity.h"

enum { FIELD_POLYNOMIAL = 0x11D };

static unsigned log_product(unsigned a, unsigned b)
{
    return a + b >= FIELD_ORDER ? a + b - FIELD_ORDER : a + b;
}

static unsigned point(const struct parity *parity, unsigned place)
{
    return place ? parity->powers[place - 1] : 0;
}

static unsigned log_distance(const struct parity *parity, unsigned a, unsigned b)
{
    return parity->logs[point(parity, a) ^ point(parity, b)];
}

/* Of the product of the distances from `place` to every other data packet. */
static unsigned log_distances(const struct parity *parity, unsigned place)
{
    unsigned sum = 0;
    for (unsigned other = 0; other < parity->data_packets; other++)
        if (other != place)
            sum = log_product(sum, log_distance(parity, place, other));
    return sum;
}

void parity_init(struct parity *parity, unsigned data_packets, unsigned parity_packets,
                 size_t symbol_bytes, uint8_t *sums)
{
    parity->data_packets = data_packets;
    parity->parity_packets = parity_packets;
    parity->symbol_bytes = symbol_bytes;
    parity->sums = sums;
    for (unsigned log = 0, power = 1; log < FIELD_ORDER; log++) {
        parity->powers[log] = parity->powers[log + FIELD_ORDER] = power;
        parity->logs[power] = log;
        power = power << 1 ^ (power & 0x80 ? FIELD_POLYNOMIAL : 0);
    }
    for (unsigned number = 0; number < parity_packets; number++)
        parity->numerators[number] = log_distances(parity, data_packets + number);
    memset(sums, 0, parity_packets * symbol_bytes);
}

void parity_add(struct parity *parity, unsigned place, const uint8_t *bytes, size_t size)
{
    uint8_t weights[QUEUE_MAX_PARITY_PACKETS], *sums = parity->sums;
    unsigned count = parity->parity_packets, own = log_distances(parity, place);
    for (unsigned number = 0; number < count; number++) {
        unsigned apart = log_distance(parity, parity->data_packets + number, place);
        unsigned denominator = log_product(own, apart);
        weights[number] = log_product(parity->numerators[number], FIELD_ORDER - denominator);
    }
    for (; size--; bytes++, sums += count) {
        if (!*bytes)
            continue;
        const uint8_t *products = parity->powers + parity->logs[*bytes];
        for (unsigned number = 0; number < count; number++)
            sums[number] ^= products[weights[number]];
    }
}

void parity_take(struct parity *parity, unsigned number, uint8_t *symbol)
{
    uint8_t *sum = parity->sums + number;
    for (size_t at = 0; at < parity->symbol_bytes; at++, sum += parity->parity_packets) {
        symbol[at] = *sum;
        *sum = 0;
    }
}
