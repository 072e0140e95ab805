/* files.h on POSIX. */
#define _POSIX_C_SOURCE 200809L
#define _FILE_OFFSET_BITS 64
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "files_port.h"

struct handle {
    bool is_open;
    int descriptor;
    uint32_t file;
};

static struct handle root, reading, appending;

static int error(void) { return errno == ENOSPC || errno == EDQUOT ? FILES_FULL : FILES_FAILED; }

static bool open_handle(struct handle *handle, uint32_t file, int flags)
{
    int descriptor = openat(root.descriptor, files_path(file).file, flags | O_CLOEXEC, 0666);
    *handle = (struct handle){descriptor >= 0, descriptor, file};
    return handle->is_open;
}

static void close_handle(struct handle *handle)
{
    if (handle->is_open)
        close(handle->descriptor);
    handle->is_open = false;
}

/* A file's name lasts only once its folder is synced. */
static int sync_folder(const char *name, bool may_be_absent)
{
    int descriptor = openat(root.descriptor, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0)
        return errno == ENOENT && may_be_absent ? 0 : error();
    int result = fsync(descriptor) ? error() : 0;
    close(descriptor);
    return result;
}

bool files_use_posix(const char *folder)
{
    close_handle(&appending);
    close_handle(&reading);
    close_handle(&root);
    root.descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return root.is_open = root.descriptor >= 0;
}

int32_t files_read(uint32_t file, uint32_t offset, void *bytes, uint32_t size)
{
    if (reading.file != file)
        close_handle(&reading);
    if (!reading.is_open && !open_handle(&reading, file, O_RDONLY))
        return errno == ENOENT ? 0 : FILES_FAILED;
    uint32_t done = 0;
    while (done < size) {
        ssize_t count =
            pread(reading.descriptor, (char *)bytes + done, size - done, (off_t)offset + done);
        if (!count)
            break;
        if (count < 0 && errno != EINTR) {
            close_handle(&reading);
            return FILES_FAILED;
        }
        done += count < 0 ? 0 : count;
    }
    return done;
}

int files_append(uint32_t file, const void *bytes, uint32_t size)
{
    if (!appending.is_open) {
        if (mkdirat(root.descriptor, files_path(file).folder, 0777) && errno != EEXIST)
            return error();
        if (!open_handle(&appending, file, O_WRONLY | O_CREAT | O_APPEND))
            return error();
    }
    for (uint32_t done = 0; done < size;) {
        ssize_t count = write(appending.descriptor, (const char *)bytes + done, size - done);
        if (count < 0 && errno != EINTR)
            return error();
        done += count < 0 ? 0 : count;
    }
    return 0;
}

int files_sync(void)
{
    if (!appending.is_open)
        return 0;
    int result = fsync(appending.descriptor) ? error() : 0;
    close_handle(&appending);
    result = result ? result : sync_folder(files_path(appending.file).folder, false);
    return result ? result : sync_folder(".", false);
}

/* A file that is absent may have been unlinked by a call that then failed to sync. */
int files_remove(uint32_t file)
{
    struct files_path path = files_path(file);
    close_handle(&reading);
    if (unlinkat(root.descriptor, path.file, 0) && errno != ENOENT)
        return error();
    return sync_folder(path.folder, true);
}
