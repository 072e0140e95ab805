/* files.h's calls, with reads tried again and failures counted. */
#ifndef STORAGE_H
#define STORAGE_H
#include "files.h"
#include "support.h"

enum { TRIES = 3 };

/* `failure` is the first since the last storage_sync, and makes later appends do nothing. */
struct storage {
    uint32_t errors;
    uint32_t offered_bytes; /* to the device, whether or not it took them. It wraps. */
    uint32_t run; /* 1 more than the file that is being appended to, or 0. */
    int failure;
};

int32_t storage_read(struct storage *storage, uint32_t file, uint32_t offset, void *bytes,
                     uint32_t size);
/* 1 if the file has a byte, 0 if not, or FILES_FAILED. */
int storage_has(struct storage *storage, uint32_t file);
void storage_append(struct storage *storage, uint32_t file, const void *bytes, uint32_t size);
/* Returns 0 if the whole run of appends is stored, or else its first error. */
int storage_sync(struct storage *storage);
bool storage_remove(struct storage *storage, uint32_t file);

#endif
