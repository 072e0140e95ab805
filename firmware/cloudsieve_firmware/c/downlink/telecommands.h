/* The ground's report of what it holds, and an operator's requests; see docs/packets.md. */
#ifndef TELECOMMANDS_H
#define TELECOMMANDS_H
#include "queue.h"

/* The command in an intact telecommand for this APID, or 0. Its payload follows
 * QUEUE_PLAIN_HEAD_BYTES, and ends QUEUE_CRC_BYTES before the packet does. */
unsigned telecommand_kind(const uint8_t *packet, size_t size, uint32_t apid);

/* Obeys a report or a request, which may be lost, repeated or late without harm. Returns false,
 * having changed nothing, if the packet is bad or holds another command. */
bool telecommand_obey(struct queue *queue, const uint8_t *packet, size_t size);

#endif
