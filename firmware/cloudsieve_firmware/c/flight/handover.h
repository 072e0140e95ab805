/* Hands the sequencer's finished file to the downlink queue. */
#ifndef HANDOVER_H
#define HANDOVER_H
#include "../downlink/queue.h"

/* Stores the file, as queue_add does, so call queue_make_room next. Once this returns true, the
 * frame and the order's areas are free. It returns false if the file is not whole or could not be
 * stored. A reset leaves either no scene, or a whole one. */
bool hand_over(struct queue *queue, const struct order *order, const struct report *report);

#endif
