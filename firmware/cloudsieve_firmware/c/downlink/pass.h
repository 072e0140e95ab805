/* Sends one pass: the best that the queue owes, best first. */
#ifndef PASS_H
#define PASS_H
#include "queue.h"

enum { MIN_PACKET_BYTES = 64, MAX_PACKET_BYTES = 65536 };

/* Gives each packet to radio_send. `memory` is needed only during the call: one packet more than
 * a group's parity, and 1 KiB. Returns false, having sent nothing, if it is too small or the
 * settings are impossible. */
bool pass_send(struct queue *queue, const struct pass_settings *settings, struct arena memory);

#endif
