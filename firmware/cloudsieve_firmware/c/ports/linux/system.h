/* What both Linux programs ask of the system. It also gives port.h's timer, watchdog and repair. */
#ifndef SYSTEM_H
#define SYSTEM_H
#include <stdbool.h>

enum { TICKS_PER_SECOND = 1000000 };

/* Ends the program, with errno's text, unless it holds. */
void require(bool holds, const char *what);
/* Raw, at the speed that it already has. A read gives what has arrived, and never blocks. */
int open_tty(const char *path);

void watchdog_open(const char *path);
void watchdog_disarm(void);

#endif
