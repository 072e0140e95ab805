#include "handover.h"

#include "port.h"

/* The queue reads nearly in order, so the search for an offset starts at the last extent found. */
struct extents {
    struct source source;
    const struct area *current;
    uint32_t start; /* of the current extent, in the file */
};

static const uint8_t *extents_at(struct source *source, uint32_t offset, uint32_t *run)
{
    struct extents *extents = (struct extents *)source;
    while (offset < extents->start)
        extents->start -= (--extents->current)->bytes;
    while (offset - extents->start >= extents->current->bytes)
        extents->start += extents->current++->bytes;
    *run = extents->current->bytes - (offset - extents->start);
    return port_memory(extents->current->address + (offset - extents->start));
}

bool hand_over(struct queue *queue, const struct order *order, const struct report *report)
{
    const struct area *table = port_memory(order->extents.address);
    uint64_t size = 0;
    for (uint32_t index = 0; index < report->extents; index++)
        size += table[index].bytes;
    struct extents extents = {{size, extents_at}, table, 0};
    return report->outcome == OUTCOME_DONE && size <= QUEUE_MAX_FILE_BYTES &&
           queue_add(queue, &extents.source);
}
