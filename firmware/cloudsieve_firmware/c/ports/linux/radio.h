/* A radio on a serial port. Each space packet is one KISS data frame, in both directions. */
#ifndef RADIO_H
#define RADIO_H
#include "support.h"

void radio_transmit(int tty, const uint8_t *packet, size_t size);
/* Obeys each telecommand that the waiting bytes complete. */
void radio_listen(int tty);

#endif
