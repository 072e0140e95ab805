/* A set of bytes of a file, in bounded memory. */
#ifndef RANGES_H
#define RANGES_H
#include "support.h"

/* `edges` has each range's start and stop, in order. `sum` is theirs, and shows up an upset. */
struct ranges {
    uint32_t *edges;
    uint32_t count, limit, sum;
};

/* Puts a span in the set, or takes it out. Returns false, having done nothing, for want of room. */
bool ranges_try_mark(struct ranges *ranges, uint32_t start, uint32_t stop, bool inside);
/* With no room, this widens the span to the edges around it. */
void ranges_mark(struct ranges *ranges, uint32_t start, uint32_t stop, bool inside);
/* Moves `start` to the first byte before `end` that the set lacks, and returns the gap's length. */
uint32_t ranges_gap(const struct ranges *ranges, uint32_t *start, uint32_t end);
uint32_t ranges_lack(const struct ranges *ranges, const struct stored_span *spans, unsigned count);

static inline uint32_t min_u32(uint32_t a, uint32_t b) { return a < b ? a : b; }

uint32_t sum_of(const void *words, size_t size);
bool same_bytes(const void *a, const void *b, size_t size);

#endif
