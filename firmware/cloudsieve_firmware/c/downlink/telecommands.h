/* The ground's report of what it holds, and an operator's requests; see docs/downlink.md. */
#ifndef TELECOMMANDS_H
#define TELECOMMANDS_H
#include "queue.h"

/* Obeys one space packet. Returns false, having changed nothing, if it is bad. A telecommand may
 * be lost, repeated or late without harm. */
bool telecommand_obey(struct queue *queue, const uint8_t *packet, size_t size);

#endif
