/* The firmware as a server on a serial link. A port's main calls these. */
#ifndef SERVICE_H
#define SERVICE_H
#include <stdbool.h>
#include <stddef.h>

/* `pool` is all the RAM for the model and a scene, aligned to 8 bytes. */
void service_init(void *pool, size_t size);
/* Reads what has arrived and answers any request that it completes. False if nothing had. */
bool service_poll(void);
/* Polls for ever. */
_Noreturn void service_run(void);

#endif
