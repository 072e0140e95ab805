#include "support.h"

static inline uint32_t crc_step(uint32_t crc) { return crc >> 8 ^ crc_table[crc & 0xFF]; }

OUT_OF_LINE uint32_t crc32_of(uint32_t crc, const void *bytes, size_t size)
{
    const uint8_t *next = bytes;
    crc = ~crc;
    for (; size && (uintptr_t)next % 4; size--)
        crc = crc_step(crc ^ *next++);
    for (; size >= 4; size -= 4, next += 4)
        crc = crc_step(crc_step(crc_step(crc_step(crc ^ *(const uint32_t *)next))));
    for (; size; size--)
        crc = crc_step(crc ^ *next++);
    return ~crc;
}

uint64_t wide_product(uint32_t a, uint32_t b) { return (uint64_t)a * b; }

uint32_t quotient(uint32_t dividend, uint32_t divisor)
{
    uint32_t result = 0;
    for (int bit = 31; bit >= 0; bit--) {
        if (dividend >> bit >= divisor) {
            dividend -= divisor << bit;
            result |= 1u << bit;
        }
    }
    return result;
}

void *arena_take(struct arena *arena, size_t size)
{
    size = (size + sizeof(uint64_t) - 1) & -sizeof(uint64_t);
    if (size > arena->left)
        return NULL;
    uint8_t *taken = arena->next;
    arena->next += size;
    arena->left -= size;
    return taken;
}

void output_put(struct output *output, const void *bytes, size_t size)
{
    memcpy(output->next, bytes, size);
    output->next += size;
    output->room -= size;
}

RARELY_RUN void output_record_head(struct output *output, enum record kind, uint32_t address,
                                   size_t size)
{
    uint8_t *head = output->next;
    write_little(head, 2, RECORD_SYNC);
    write_little(head + 2, 4, address << 8 | kind);
    write_little(head + 6, 2, size);
    output->next += RECORD_HEAD_BYTES;
    output->room -= RECORD_HEAD_BYTES;
}

RARELY_RUN bool output_record(struct output *output, enum record kind, uint32_t address,
                              const void *payload, size_t size)
{
    if (output->room < RECORD_HEAD_BYTES + size + RECORD_CRC_BYTES)
        return false;
    const uint8_t *start = output->next;
    output_record_head(output, kind, address, size);
    output_put(output, payload, size);
    uint32_t crc = crc32_of(0, start, RECORD_HEAD_BYTES + size) ^ output->stamp;
    output_put(output, &crc, sizeof crc);
    output->crc_sum += crc;
    return true;
}
