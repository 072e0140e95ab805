/* The model that runs: a copy in RAM, which is mended from a copy that the caller keeps. */
#ifndef STORE_H
#define STORE_H
#include "blob.h"

/* `pool` is all the RAM that the model and a scene may use, aligned to 8 bytes. */
void store_init(void *pool, size_t size);
const struct blob_header *store_model(void); /* NULL if there is none. */
struct arena store_arena(void);              /* The pool, less the model. */

/* Runs the blob in the `room` bytes at `kept` if it is whole, is safe and fits; else there is no
 * model. Those bytes must stay as they are until the next call. Never call it within a scene. */
enum refusal store_adopt(const struct blob_header *kept, size_t room);

/* Restores the code and the model from their protected copies. */
void store_repair(void);
uint32_t store_repairs(void); /* How often either has differed since the boot. */

#endif
