/* The bench's models in flash: one slot holds the model in force, and uploads go to the other. */
#ifndef SLOTS_H
#define SLOTS_H
#include "support.h"

/* Gives the store the model in force, if there is one. */
void slots_load(void);
/* Offset 0 starts a new upload. The running model is untouched until the commit. */
enum refusal slots_upload(size_t offset, const void *bytes, size_t size);
/* Adopts the upload if it is whole, has this CRC, is safe and fits. */
enum refusal slots_commit(uint32_t crc);

#endif
