/* All of the queue's state that changes, as checked records that are only ever appended.
 *
 * The latest good record of a scene, or of the totals, holds. Losing one only sends bytes twice. */
#ifndef JOURNAL_H
#define JOURNAL_H
#include "state.h"

/* Sets the `journal_end` of each entry, which must be free, and the totals unless they are known.
 */
void journal_open(struct queue *queue);
/* Reads the loaded scene's progress, if it has any. */
bool journal_load(struct queue *queue, const struct entry *entry);
/* Adds the loaded scene's progress, if that has changed, and notes its place in `entry`. */
void journal_save(struct queue *queue, struct entry *entry);
/* Adds the totals, if they have changed, and makes all outlast a power cut. */
void journal_commit(struct queue *queue);
/* Copies the latest records to the other file, if this one has grown by `times` their size. */
void journal_compact(struct queue *queue, unsigned times);

#endif
