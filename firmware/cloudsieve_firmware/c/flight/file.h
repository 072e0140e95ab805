/* The file in mass memory. Records stay where they were written, and a table of extents gives their
 * order, so no packet is copied. */
#ifndef FILE_H
#define FILE_H
#include "driver.h"

struct file {
    const struct order *order;
    uint32_t records_next;
    uint32_t extents, bytes; /* listed so far */
    struct area last;        /* a copy of the table's last extent, which may still grow */
    bool is_full;
};

void file_open(struct file *file, const struct order *order);
/* Stores some of the ARM's output, and returns its address. It is not yet listed. */
uint32_t file_store(struct file *file, const uint8_t *bytes, size_t size);
void file_list(struct file *file, struct area extent);
/* Lists the records of a part's pass 2. */
void file_list_queues(struct file *file, const struct scene_fields *scene,
                      const struct queue_marks *marks);

static inline uint32_t record_bytes(const uint8_t *record)
{
    return RECORD_HEAD_BYTES + read_little(record + RECORD_HEAD_BYTES - 2, 2) + RECORD_CRC_BYTES;
}

#endif
