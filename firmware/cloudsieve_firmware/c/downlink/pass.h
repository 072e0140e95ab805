/* Sends one pass: the best that the queue owes, best first. */
#ifndef PASS_H
#define PASS_H
#include "queue.h"

enum { MIN_PACKET_BYTES = 64, MAX_PACKET_BYTES = 65536 };

/* Gives each packet to port_send_packet. Any `housekeeping` goes first, in as many packets of its
 * own kind as it needs, if the pass has room for all of them.
 *
 * `memory` is needed only during the call: one packet more than a group's parity, and 1.5 KiB.
 * Returns false, having sent nothing, if it is too small or the settings are impossible. */
bool pass_send(struct queue *queue, const struct pass_settings *settings,
               const uint8_t *housekeeping, size_t housekeeping_bytes, struct arena memory);

#endif
