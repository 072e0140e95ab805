#include "handover.h"

#include "../downlink/mass.h"
#include "port.h"

enum { BYTES_BETWEEN_KICKS = 1 << 16 };

static void copy_extent(struct area extent, uint32_t slot, uint32_t offset)
{
    for (uint32_t done = 0, size; done < extent.bytes; done += size) {
        size = min_u32(extent.bytes - done, BYTES_BETWEEN_KICKS);
        mass_write(MASS_SCENE, slot, offset + done, port_memory(extent.address + done), size);
        port_kick_watchdog();
    }
}

bool hand_over(struct queue *queue, const struct order *order, const struct report *report)
{
    const struct area *extents = port_memory(order->extents.address);
    uint64_t size = 0;
    for (uint32_t index = 0; index < report->extents; index++)
        size += extents[index].bytes;
    if (report->outcome != OUTCOME_DONE || !size || size > QUEUE_MAX_FILE_BYTES)
        return false;
    uint32_t slot = queue_free_slot(queue), offset = 0;
    mass_remove(MASS_SCENE, slot); /* A reset may have left part of another file. */
    for (uint32_t index = 0; index < report->extents; offset += extents[index++].bytes)
        copy_extent(extents[index], slot, offset);
    mass_finish_scene(slot);
    queue_add(queue, slot);
    return true;
}
