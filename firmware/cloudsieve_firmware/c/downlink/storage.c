#include "storage.h"

#include "port.h"

enum { BYTES_BETWEEN_KICKS = 1 << 16 };

static int counted(struct storage *storage, int result)
{
    port_kick_watchdog();
    storage->errors += result < 0;
    return result;
}

int32_t storage_read(struct storage *storage, uint32_t file, uint32_t offset, void *bytes,
                     uint32_t size)
{
    int32_t count = FILES_FAILED;
    for (unsigned tries = TRIES; count < 0 && tries--;)
        count = counted(storage, files_read(file, offset, bytes, size));
    return count;
}

int storage_has(struct storage *storage, uint32_t file)
{
    uint8_t byte;
    return storage_read(storage, file, 0, &byte, 1);
}

void storage_append(struct storage *storage, uint32_t file, const void *bytes, uint32_t size)
{
    if (storage->run && storage->run != file + 1) /* Only an upset does this. */
        storage->failure = FILES_FAILED;
    storage->run = size ? file + 1 : storage->run;
    for (uint32_t done = 0, step; done < size && !storage->failure; done += step) {
        step = size - done < BYTES_BETWEEN_KICKS ? size - done : BYTES_BETWEEN_KICKS;
        storage->offered_bytes += step;
        storage->failure = counted(storage, files_append(file, (const char *)bytes + done, step));
    }
}

int storage_sync(struct storage *storage)
{
    int result = counted(storage, files_sync()), failure = storage->failure;
    storage->run = storage->failure = 0;
    return failure ? (failure == FILES_FULL ? FILES_FULL : FILES_FAILED) : result;
}

bool storage_remove(struct storage *storage, uint32_t file)
{
    for (unsigned tries = TRIES; tries--;)
        if (!counted(storage, files_remove(file)))
            return true;
    return false;
}
