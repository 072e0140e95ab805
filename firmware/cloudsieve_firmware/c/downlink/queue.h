/* The downlink queue: the scenes that wait in files, and which of them stay.
 *
 * Its RAM only repeats what the files say, and is read from them again after an upset or a failed
 * call. After a reset at any moment, call queue_open and go on; at worst some bytes are sent twice.
 * Call everything from one thread. pass.h sends a pass, and telecommands.h obeys the ground. */
#ifndef QUEUE_H
#define QUEUE_H
#include "source.h"
#include "support.h"

struct queue;

/* The RAM that queue_open takes: 19 kB, 44 bytes for each of `max_scenes`, and 16 for each of
 * `max_ranges`. It need not be fast. */
size_t queue_ram_bytes(const struct queue_settings *settings);

/* Finds the scenes, and clears away what a reset cut short. Returns NULL if `memory` is too small
 * or a limit is 0; files that cannot be read now are tried again later. Beyond `memory_bytes`, the
 * device needs room for one more scene, and for a journal of about 1 kB a scene. */
struct queue *queue_open(const struct queue_settings *settings, struct arena *memory);
/* Ranks every scene under new settings. `max_scenes` and `max_ranges` stay as they were. */
void queue_configure(struct queue *queue, const struct queue_settings *settings);

/* Returns true once the scene will outlast a power cut, or if it is already on board. Returns
 * false if it is empty, too large or could not be stored. Call queue_make_room after it, and after
 * any telecommands that waited for this scene. */
bool queue_add(struct queue *queue, struct source *scene);
/* Gives up the least valuable grades of all scenes, until the rest fit `memory_bytes`. */
void queue_make_room(struct queue *queue);
/* Gives up the least valuable grade, for another user of a device that is full. */
void queue_make_way(struct queue *queue);
/* Removes the scene with these QUEUE_ID_BYTES, and has the ground told. Says whether it did. */
bool queue_discard(struct queue *queue, const uint8_t *id);

void queue_figures(struct queue *queue, struct queue_figures *figures);

#endif
