#include "hashes.h"

#include "kernels.h"
#include "port.h"

enum { WORDS_BETWEEN_KICKS = 1 << 16 };

uint32_t hash_area(uint32_t hash, struct area area)
{
    uint32_t first = area.address & -sizeof(uint32_t);
    const uint32_t *words = port_memory(first);
    for (unsigned left = area.bytes ? ceil_shift(area.address + area.bytes - first, 2) : 0; left;) {
        unsigned count = min(left, WORDS_BETWEEN_KICKS);
        hash = hash_words(hash, words, count);
        words += count;
        left -= count;
        port_kick_watchdog();
    }
    return hash;
}

/* The payload's digest covers all that left its port. Cells are also read back, since they are few
 * and a wrong one could destroy ground; a packet that is spoiled later fails its CRC. */
uint32_t hash_output(const struct driver *driver)
{
    uint32_t hash = driver->digest;
    if (driver->job.is_survey)
        return hash_area(hash, driver->job.cells);
    const struct queue_marks *marks = &driver->marks;
    for (unsigned run = 0; run < marks->runs; run++) {
        const uint32_t *starts = marks->at[run], *ends = marks->at[run + 1];
        hash = hash_words(hash, ends, PAYLOAD_QUEUES);
        for (unsigned queue = 0; driver->order->compare_bytes && queue < PAYLOAD_QUEUES; queue++)
            hash = hash_area(hash, (struct area){starts[queue], ends[queue] - starts[queue]});
    }
    return hash;
}
