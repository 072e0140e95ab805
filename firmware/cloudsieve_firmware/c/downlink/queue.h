/* The downlink queue: the scenes that wait in mass memory, and which of them stay.
 *
 * All that it knows is in mass memory, so its RAM does not grow with the queue. After a reset at
 * any moment, call queue_open and go on; at worst some bytes are sent twice. Call everything from
 * one thread. pass.h sends a pass, and telecommands.h takes the ground's word. */
#ifndef QUEUE_H
#define QUEUE_H
#include "table.h"

struct queue {
    struct queue_settings settings;
    struct table table;
    uint64_t used_bytes;
    uint32_t free_slot; /* No slot before it is free. */
};

/* Also finishes what a reset cut short, and takes in any scene that was finished but not added.
 * Mass memory must have room for one scene and its index beyond `settings->memory_bytes`. */
void queue_open(struct queue *queue, const struct queue_settings *settings);

/* Where to write the next scene, as MASS_SCENE. Add it before asking for another slot. */
uint32_t queue_free_slot(struct queue *queue);
/* Takes a finished scene of at most QUEUE_MAX_FILE_BYTES, then gives up the least valuable scenes
 * until the rest fit. */
void queue_add(struct queue *queue, uint32_t slot);

void queue_remove(struct queue *queue, uint32_t slot);
/* Whatever was sent and has not been confirmed is owed again. */
void queue_owe_unconfirmed(struct queue *queue);

#endif
