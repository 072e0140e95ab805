/* Arithmetic, CRCs, memory arenas and record framing, for the whole firmware. */
#ifndef SUPPORT_H
#define SUPPORT_H
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "layouts.h"

/* The compiler calls these anyway, so a bare-metal port has to define them. */
void *memcpy(void *restrict to, const void *restrict from, size_t size);
void *memset(void *to, int byte, size_t size);

/* For a loop that is faster with all the registers to itself, or code too large to repeat. */
#define OUT_OF_LINE __attribute__((noinline))
/* For what runs seldom in a part, or never under the default model. A linker script may
 * leave it in flash, to save RAM. */
#define RARELY_RUN __attribute__((noinline, section(".text.rare")))
/* For a loop that is compiled once for each value of a constant argument. */
#define ALWAYS_INLINE __attribute__((always_inline)) inline

static inline int min(int a, int b) { return a < b ? a : b; }
static inline int max(int a, int b) { return a > b ? a : b; }
static inline int clamp(int value, int low, int high) { return min(max(value, low), high); }
static inline bool within(int value, int low, int high) { return low <= value && value <= high; }

/* From `first` up to, but not including, `end`. */
struct range {
    int first, end;
};

static inline bool in_range(int value, struct range range)
{
    return range.first <= value && value < range.end;
}

/* size / 2^bits, rounded up. */
static inline unsigned ceil_shift(unsigned size, unsigned bits)
{
    return (size + (1u << bits) - 1) >> bits;
}

/* What the processor writes must share no line of its cache with what the FPGA writes. */
static inline uint32_t whole_lines(uint32_t size)
{
    return (size + CACHE_LINE_BYTES - 1) & -CACHE_LINE_BYTES;
}

static inline unsigned blocks_across(unsigned columns)
{
    return (columns + BLOCK_COLUMNS - 1) / BLOCK_COLUMNS;
}

/* Whether the ground may be an ice sheet, which visible bands take for cloud. */
static inline bool is_polar(const struct scene_fields *scene)
{
    return scene->latitude != UNSET &&
           max(scene->latitude, -scene->latitude) >= scene->polar_latitude;
}

/* A mask that rests on a guess, or may show ice, destroys nothing and steers nothing. A file of
 * version 2 does not say whether its bands were guessed. */
static inline bool trusts_mask(const struct scene_fields *scene)
{
    return !is_polar(scene) && (scene->version < 3 || !scene->bands_guessed);
}

static inline uint32_t read_little(const uint8_t *bytes, unsigned size)
{
    uint32_t value = 0;
    while (size--)
        value = value << 8 | bytes[size];
    return value;
}

static inline void write_little(uint8_t *bytes, unsigned size, uint32_t value)
{
    for (; size--; value >>= 8)
        *bytes++ = (uint8_t)value;
}

/* Continues zlib's CRC-32; start from 0. */
uint32_t crc32_of(uint32_t crc, const void *bytes, size_t size);
/* The ARM9 has no divider, Thumb has no long multiply, and no run-time library is linked. */
uint64_t wide_product(uint32_t a, uint32_t b);
uint32_t quotient(uint32_t dividend, uint32_t divisor);

/* A counter with a negated copy, so that a bit flip in either is detected. */
struct tally {
    uint32_t count, negated;
};

static inline void tally_add(struct tally *tally, uint32_t amount)
{
    tally->count += amount;
    tally->negated -= amount;
}

static inline bool tally_is_sound(struct tally tally) { return tally.count + tally.negated == 0; }

/* A bump allocator. Nothing is freed: to reuse memory, allocate from a copy of the arena. */
struct arena {
    uint8_t *next;
    size_t left;
};

/* Memory aligned to 8 bytes, if the arena is, or NULL if there is too little. */
void *arena_take(struct arena *arena, size_t size);

/* A record's head is the sync, a byte of kind, three of address and two of length. */
enum { RECORD_KIND_AT = 2, RECORD_ADDRESS_AT = 3 };

/* The unwritten end of an output buffer. */
struct output {
    uint8_t *next;
    size_t room;
    uint32_t stamp;   /* XORed into each record's CRC, to mark its part */
    uint32_t crc_sum; /* of the records that output_record has written */
};

void output_put(struct output *output, const void *bytes, size_t size);
/* Writes a record's head, for a payload that follows in parts. */
void output_record_head(struct output *output, enum record kind, uint32_t address, size_t size);
/* Writes a whole record, or nothing if there is no room. */
bool output_record(struct output *output, enum record kind, uint32_t address, const void *payload,
                   size_t size);

#endif
