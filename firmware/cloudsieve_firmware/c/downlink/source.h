#ifndef SOURCE_H
#define SOURCE_H
#include <stdint.h>

/* A finished .rhb file, which may lie in pieces. `at` gives the address of one of its bytes, and
 * sets `run` to the count of those that lie together from there, at least 1. */
struct source {
    uint32_t size;
    const uint8_t *(*at)(struct source *source, uint32_t offset, uint32_t *run);
};

#endif
