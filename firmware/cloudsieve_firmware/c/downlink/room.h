/* What leaves the queue: scenes that have arrived, and the least valuable grades of the rest. */
#ifndef ROOM_H
#define ROOM_H
#include "scenes.h"

uint64_t room_used(const struct queue *queue);
/* Saves the loaded scene, and removes it if the ground holds all that is left of it. */
void room_settle(struct queue *queue, uint32_t number);
/* Gives up grades of at most `max_worth`: `wanted` bytes of them, or with 0, as many as lie beyond
 * `memory_bytes`. */
void room_thin(struct queue *queue, uint32_t wanted, unsigned max_worth);
/* A number for a new scene, or NOWHERE. If all are taken, the scene whose best grade is worth least
 * makes way. */
uint32_t room_free_number(struct queue *queue);

/* Commits the journal, makes room for it if the device is full, and compacts it if it has grown by
 * `growth` times. A pass leaves that to the other calls, unless none comes. */
void room_end_call(struct queue *queue, unsigned growth);
enum { PASS_GROWTH = 8 };

#endif
