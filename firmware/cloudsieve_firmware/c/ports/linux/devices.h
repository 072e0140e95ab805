/* The payload through UIO, and its memory through u-dma-buf, as the exported overlay names them.
 * This also gives port.h's registers, memory, sleep and reload. */
#ifndef DEVICES_H
#define DEVICES_H
#include "support.h"

struct buffer {
    struct area area;
    uint8_t *mapped;
    int for_cpu, for_device; /* the sysfs files that sync a range */
};

extern struct buffer frame_store, shared_memory;

/* Ends the program if a device is missing. `bitstream` is a name in /lib/firmware, or NULL. */
void devices_open(const char *bitstream);
/* Makes the first bytes of the frame store, which the processor wrote, reach the memory. */
void frame_store_clean(uint32_t size);

#endif
