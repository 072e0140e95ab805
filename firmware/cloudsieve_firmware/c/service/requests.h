/* What each request does. docs/registers.md gives their bytes. */
#ifndef REQUESTS_H
#define REQUESTS_H
#include "support.h"

void requests_init(void *pool, size_t size);
/* Both the payload and the reply are word-aligned, and the reply has room for a whole frame's. */
enum refusal request_handle(unsigned kind, uint8_t *payload, size_t size, struct output *reply);
void requests_count_bad_frame(void);

#endif
