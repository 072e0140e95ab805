/* The network's inner loops. A word holds one block of four channels of one column, as unsigned
 * bytes. Every count is at least 1. */
#ifndef KERNELS_H
#define KERNELS_H
#include "support.h"

/* A kernel may read the windows of up to three results more than it was asked for. */
#define KERNEL_OVERREAD_BYTES 16

/* Kinds of sweep that a kernel may have special code for; armv5te.S relies on their order. */
enum shape {
    SHAPE_DENSE, /* one word a tap, for adjacent results */
    SHAPE_DENSE_STRIDED,
    SHAPE_DENSE_TRIPLE,
    SHAPE_DEPTHWISE,
    SHAPE_DEPTHWISE_STRIDED,
    SHAPE_DEPTHWISE_TRIPLE,
    SHAPE_ONE_CHANNEL, /* as pointwise; the other three channels may be left unwritten */
    SHAPE_POINTWISE, /* 1x1 with no stride: each block of input is a tap, up to POINTWISE_BLOCKS */
    SHAPE_DOUBLED, /* the same with several taps, of which the first has its columns in equal pairs
                    */
    SHAPE_OTHER,
};

_Static_assert(POINTWISE_BLOCKS == 6, "armv5te_pointwise.inc has its own copy");

/* A sweep computes one block of four output channels along a row.
 *
 * `terms` is a term for each channel, then the weights in the order that they are used: by tap,
 * input channel and column within the tap. All sums are times 256. A dense weight word has two
 * halves, each 256 * odd + even for a pair of output channels. The odd channel multiplies by the
 * half as it stands, and takes the even channel's sum away at the end; so one AND unpacks four
 * weights. A depthwise weight is a halfword, times 256.
 *
 * armv5te.S relies on the order of these fields. */
struct sweep {
    const uint8_t *terms;
    uint8_t *out;
    uint32_t out_step;          /* bytes between results */
    uint32_t offset;            /* added to every tap */
    uint32_t in_step;           /* bytes between their windows */
    uint32_t count;             /* results; an odd count may be rounded up */
    const uint8_t *const *taps; /* the first window's words, then NULL */
    uint32_t plane_bytes;       /* between blocks of input channels */
    uint32_t blocks;            /* of input channels, unless depthwise */
    uint32_t shape;
    uint32_t is_depthwise;
    uint32_t tap_width;     /* adjacent columns that each tap stands for: 1 or 3 */
    uint32_t tap_count;     /* for the pointwise shapes */
    uint32_t skipped_bytes; /* for the others: the weights of first taps that are left out */
};

_Static_assert(BLOCK_CHANNELS == sizeof(uint32_t), "the kernels move a block as one word");

#if __arm__ && !__thumb__ && __ARM_ARCH >= 5
/* Compilers find neither of these forms for ARMv5TE by themselves. They also put a product's
 * reader straight after it, where it waits; `volatile` keeps the order that is written. */
static inline uint8_t to_byte(int32_t value)
{
    __asm__ volatile("cmp %0, #256\n\tmvnhs %0, %0, asr #31" : "+r"(value) : : "cc");
    return value;
}

static inline uint32_t add_wide_product(int32_t word, int32_t half, int32_t sum)
{
    __asm__ volatile("smlawb %0, %1, %2, %3" : "=r"(sum) : "r"(word), "r"(half), "r"(sum));
    return sum;
}
#else
static inline uint8_t to_byte(int32_t value) { return clamp(value, 0, 255); }

static inline uint32_t add_wide_product(int32_t word, int32_t half, int32_t sum)
{
    return (uint32_t)((int64_t)word * (int16_t)half >> 16) + sum;
}
#endif

/* A term packs a channel's starting sum (bias and rounding half) above its shift, the low byte. */
static inline uint32_t start_of(uint32_t term) { return term & ~0xFFu; }

/* Shifts a sum down, rounding ties to even, and saturates it to a byte. */
static inline uint8_t requantise(uint32_t sum, uint32_t term)
{
    int32_t value = (int32_t)sum >> (term & 31);
    if (!(sum & ((1u << (term & 31)) - 1)))
        value &= ~1;
    return to_byte(value);
}

/* In plain C, for any sweep. */
void convolve_plain(const struct sweep *sweep);
/* `terms` is a gain for each input, then a term. */
void add_words(uint8_t *out, const uint8_t *first, const uint8_t *second, const uint32_t *terms,
               unsigned count);
void look_up_words(uint8_t *out, const uint8_t *in, const uint8_t *table, unsigned count);
/* Each channel's max over the taps. `offset` and `in_step` are as in a sweep. */
void maxima(uint32_t *out, const uint8_t *const *taps, uint32_t offset, uint32_t in_step,
            unsigned count);
/* The same, faster, for 2x2 windows that do not overlap. */
void maxima_2x2(uint32_t *out, const uint32_t *upper, const uint32_t *lower, unsigned count);
/* out[i] = in[(phase + i) >> bits] */
void repeat_words(uint32_t *out, const uint32_t *in, unsigned phase, unsigned bits, unsigned count);

/* Unlike a sum, it depends on each word's place. A change of any one word changes it. */
uint32_t hash_words(uint32_t hash, const uint32_t *words, unsigned count);

/* One band of a cell. */
struct measurement {
    int32_t reflectance, log;
};

/* armv5te.S relies on the order of these fields, and on the constants. */
struct measuring {
    uint32_t step; /* bytes between cells */
    int32_t zero, gain;
    const uint8_t *log_table;
};

_Static_assert(ZERO_BITS == 8 && GAIN_BITS == 32 && VALUE_BITS == 16 && LOG_BITS == 8 &&
                   MAX_PLAUSIBLE == 2 << VALUE_BITS,
               "as measure_ordinary has them");

/* A build takes these from one file of kernels/. */
void convolve(const struct sweep *sweep);
/* A short cut for inputs.c. It measures low-pass words for as long as they are well above 0 and
 * plausible, and returns how many. It may stop sooner, even at once. */
unsigned measure_ordinary(struct measurement *out, const uint8_t *field,
                          const struct measuring *measuring, unsigned count);
void copy_words(uint32_t *to, const uint32_t *from, unsigned count);
uint32_t sum_words(const uint32_t *words, unsigned count); /* This count may be 0. */
bool words_differ(const uint32_t *first, const uint32_t *second, unsigned count);

#endif
