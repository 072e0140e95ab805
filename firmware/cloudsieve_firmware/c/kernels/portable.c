/* The kernels for any little-endian processor. */
#include "kernels.h"

void convolve(const struct sweep *sweep) { convolve_plain(sweep); }

void maxima(uint8_t *out, const uint8_t *const *taps, uint32_t offset, uint32_t in_step,
            unsigned count)
{
    for (; count; count--, offset += in_step)
        for (unsigned channel = 0; channel < BLOCK_CHANNELS; channel++) {
            int maximum = 0;
            for (const uint8_t *const *tap = taps; *tap; tap++)
                maximum = max(maximum, (*tap)[offset + channel]);
            *out++ = maximum;
        }
}

void copy_words(uint32_t *to, const uint32_t *from, unsigned count)
{
    while (count--)
        *to++ = *from++;
}

bool words_differ(const uint32_t *first, const uint32_t *second, unsigned count)
{
    while (count--)
        if (*first++ != *second++)
            return true;
    return false;
}

uint32_t sum_words(const uint32_t *words, unsigned count)
{
    uint32_t sum = 0;
    while (count--)
        sum += *words++;
    return sum;
}
