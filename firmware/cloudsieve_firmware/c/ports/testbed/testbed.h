/* The testbed: the flight program on an emulated processor, with a host that calls it. */
#ifndef TESTBED_H
#define TESTBED_H
#include "support.h"

/* Each takes its arguments from the mailbox, and leaves its result there. */
void testbed_open(void *fast_ram, size_t size);
void testbed_call(void);

#endif
