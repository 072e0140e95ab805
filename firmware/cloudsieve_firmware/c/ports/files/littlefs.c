/* files.h on littlefs 2, whose lfs.h must be on the include path. */
#include "files_port.h"
#include "lfs.h"

struct handle {
    bool is_open;
    uint32_t file;
    lfs_file_t opened;
    struct lfs_file_config config;
};

static const struct lfs_config *device;
static lfs_t lfs;
static bool is_mounted;
static struct handle reading, appending;
static int append_error; /* The first of this run. */

static int mount(void)
{
    int result = is_mounted ? 0 : lfs_mount(&lfs, device);
    is_mounted = !result;
    return result == LFS_ERR_NOENT ? LFS_ERR_CORRUPT : result; /* It must not pass for no file. */
}

/* A call that fails can leave littlefs's caches at odds with the device, so it is mounted anew.
 * After a failed read, it may otherwise say that a file does not exist. */
static int checked(int result)
{
    if (result >= 0)
        return 0;
    if (is_mounted)
        lfs_unmount(&lfs);
    is_mounted = reading.is_open = appending.is_open = false;
    return result == LFS_ERR_NOSPC ? FILES_FULL : FILES_FAILED;
}

static int open_handle(struct handle *handle, uint32_t file, int flags)
{
    int result = mount();
    if (!result && !handle->is_open)
        result =
            lfs_file_opencfg(&lfs, &handle->opened, files_path(file).file, flags, &handle->config);
    handle->is_open = !result;
    handle->file = file;
    return result;
}

static int close_handle(struct handle *handle)
{
    int result = handle->is_open ? lfs_file_close(&lfs, &handle->opened) : 0;
    handle->is_open = false;
    return result;
}

void files_use_littlefs(const struct lfs_config *config, void *caches)
{
    device = config;
    is_mounted = false;
    append_error = 0;
    reading = (struct handle){.config.buffer = caches};
    appending = (struct handle){.config.buffer = (char *)caches + config->cache_size};
}

int32_t files_read(uint32_t file, uint32_t offset, void *bytes, uint32_t size)
{
    if (reading.file != file)
        close_handle(&reading);
    int32_t result = open_handle(&reading, file, LFS_O_RDONLY);
    if (result == LFS_ERR_NOENT || (!result && offset > LFS_FILE_MAX))
        return 0;
    if (!result)
        result = lfs_file_seek(&lfs, &reading.opened, offset, LFS_SEEK_SET);
    if (result >= 0)
        result = lfs_file_read(&lfs, &reading.opened, bytes, size);
    if (result >= 0)
        return result;
    append_error = appending.is_open ? FILES_FAILED : append_error;
    checked(result);
    return FILES_FAILED;
}

int files_append(uint32_t file, const void *bytes, uint32_t size)
{
    const int flags = LFS_O_WRONLY | LFS_O_CREAT | LFS_O_APPEND;
    if (append_error)
        return append_error;
    if (reading.file == file) /* An open file does not see what another handle appends. */
        close_handle(&reading);
    int result = open_handle(&appending, file, flags);
    if (result == LFS_ERR_NOENT && !(result = lfs_mkdir(&lfs, files_path(file).folder)))
        result = open_handle(&appending, file, flags);
    return append_error =
               checked(result ? result : lfs_file_write(&lfs, &appending.opened, bytes, size));
}

int files_sync(void)
{
    int error = append_error ? append_error : checked(close_handle(&appending));
    append_error = 0;
    return error;
}

int files_remove(uint32_t file)
{
    close_handle(&reading);
    int result = mount();
    result = result ? result : lfs_remove(&lfs, files_path(file).file);
    return result == LFS_ERR_NOENT ? 0 : checked(result);
}
