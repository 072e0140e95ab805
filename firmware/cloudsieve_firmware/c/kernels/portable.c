/* The kernels for any little-endian processor. */
#include "kernels.h"

void convolve(const struct sweep *sweep) { convolve_plain(sweep); }

unsigned measure_ordinary(struct measurement *out, const uint8_t *field,
                          const struct measuring *measuring, unsigned count)
{
    (void)out, (void)field, (void)measuring, (void)count;
    return 0;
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
