#ifndef VERSATILE_H
#define VERSATILE_H
#include "support.h"

/* Starts the UART, the timer and the watchdog. Returns the RAM that the image leaves free. */
struct arena versatile_init(void);

#endif
