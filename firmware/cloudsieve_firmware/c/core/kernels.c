#include "kernels.h"

RARELY_RUN void add_words(uint8_t *out, const uint8_t *first, const uint8_t *second,
                          const uint32_t *terms, unsigned count)
{
    uint32_t first_gain = terms[0], second_gain = terms[1], term = terms[2], start = start_of(term);
    for (count *= BLOCK_CHANNELS; count; count--)
        *out++ = requantise(start + *first++ * first_gain + *second++ * second_gain, term);
}

RARELY_RUN void look_up_words(uint8_t *out, const uint8_t *in, const uint8_t *table, unsigned count)
{
    for (; count; count--, in += BLOCK_CHANNELS, out += BLOCK_CHANNELS) {
        uint8_t a = table[in[0]], b = table[in[1]], c = table[in[2]], d = table[in[3]];
        out[0] = a, out[1] = b, out[2] = c, out[3] = d;
    }
}

/* Each byte's maximum. The mean of a and 255 - b has its top bit set just where a is larger. */
static inline uint32_t larger_bytes(uint32_t a, uint32_t b)
{
    uint32_t differing = a ^ b, mean = (a & ~b) + ((0xFEFEFEFEu & ~differing) >> 1);
    uint32_t is_larger = mean >> 7 & 0x01010101u;
    return b ^ (differing & ((is_larger << 8) - is_larger));
}

RARELY_RUN void maxima(uint32_t *out, const uint8_t *const *taps, uint32_t offset, uint32_t in_step,
                       unsigned count)
{
    for (; count; count--, offset += in_step) {
        uint32_t found = 0;
        for (const uint8_t *const *tap = taps; *tap; tap++)
            found = larger_bytes(found, *(const uint32_t *)(*tap + offset));
        *out++ = found;
    }
}

void maxima_2x2(uint32_t *out, const uint32_t *upper, const uint32_t *lower, unsigned count)
{
#pragma GCC unroll 2
    for (; count; count--, upper += 2, lower += 2)
        *out++ = larger_bytes(larger_bytes(upper[0], upper[1]), larger_bytes(lower[0], lower[1]));
}

void repeat_words(uint32_t *out, const uint32_t *in, unsigned phase, unsigned bits, unsigned count)
{
    if (bits == 1 && !phase)
        for (; count >= 4; count -= 4, in += 2, out += 4) {
            uint32_t left = in[0], right = in[1];
            out[0] = out[1] = left;
            out[2] = out[3] = right;
        }
    for (unsigned index = 0; index < count; index++)
        out[index] = in[(phase + index) >> bits];
}

static inline uint32_t hashed(uint32_t hash, uint32_t word)
{
    return (hash << 7 | hash >> 25) + word;
}

RARELY_RUN uint32_t hash_words(uint32_t hash, const uint32_t *words, unsigned count)
{
    for (; count >= 8; count -= 8, words += 8) {
        hash = hashed(hashed(hashed(hashed(hash, words[0]), words[1]), words[2]), words[3]);
        hash = hashed(hashed(hashed(hashed(hash, words[4]), words[5]), words[6]), words[7]);
    }
    while (count--)
        hash = hashed(hash, *words++);
    return hash;
}
