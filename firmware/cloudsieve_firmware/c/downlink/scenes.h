/* Keeps the queue's RAM in step with the scenes' files and the journal. */
#ifndef SCENES_H
#define SCENES_H
#include "state.h"

/* Each call from outside begins with this, which mends the RAM, and ends with a commit. */
void scenes_refresh(struct queue *queue);
/* Whatever was sent and has not been confirmed is owed again. */
void scenes_owe_unconfirmed(struct queue *queue);

/* Makes an entry from whatever files have this number. */
void scene_discover(struct queue *queue, uint32_t number);
/* These two sideline the scene if they fail. Saving ranks it anew, and updates its entry. */
bool scene_load(struct queue *queue, uint32_t number);
bool scene_save(struct queue *queue, uint32_t number);
/* The ground is told why, unless `reason` is 0. */
bool scene_remove(struct queue *queue, uint32_t number, enum loss reason);

#endif
