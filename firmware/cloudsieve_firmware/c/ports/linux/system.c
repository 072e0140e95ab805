#define _DEFAULT_SOURCE
#include "system.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <termios.h>
#include <time.h>
#include <unistd.h>

#include "port.h"

static int watchdog = -1;

void require(bool holds, const char *what)
{
    if (!holds) {
        perror(what);
        exit(EXIT_FAILURE);
    }
}

int open_tty(const char *path)
{
    struct termios mode;
    int tty = open(path, O_RDWR | O_NOCTTY);
    require(tty >= 0 && tcgetattr(tty, &mode) == 0, path);
    cfmakeraw(&mode);
    mode.c_cflag |= CLOCAL | CREAD;
    mode.c_cc[VMIN] = mode.c_cc[VTIME] = 0;
    require(tcsetattr(tty, TCSANOW, &mode) == 0, path);
    return tty;
}

static void tell_watchdog(char letter)
{
    require(watchdog < 0 || write(watchdog, &letter, 1) == 1, "the watchdog");
}

void watchdog_open(const char *path) { require((watchdog = open(path, O_WRONLY)) >= 0, path); }
void watchdog_disarm(void) { tell_watchdog('V'); } /* It stops if this comes last. */
void port_kick_watchdog(void) { tell_watchdog(0); }

uint32_t port_ticks(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint32_t)now.tv_sec * TICKS_PER_SECOND + now.tv_nsec / 1000;
}

bool port_repair_code(void) { return false; } /* The kernel owns the code's pages. */
