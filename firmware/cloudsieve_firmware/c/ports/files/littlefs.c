/* files.h on littlefs 2, whose lfs.h must be on the include path. */
#include "files_port.h"
#include "lfs.h"

struct handle {
    bool is_open;
    uint32_t file;
    lfs_file_t opened;
    struct lfs_file_config config;
};

static lfs_t *lfs;
static struct handle reading, appending;

static int error_of(int result)
{
    return result >= 0 ? 0 : result == LFS_ERR_NOSPC ? FILES_FULL : FILES_FAILED;
}

static int open_handle(struct handle *handle, uint32_t file, int flags)
{
    int result =
        lfs_file_opencfg(lfs, &handle->opened, files_path(file).file, flags, &handle->config);
    handle->is_open = !result;
    handle->file = file;
    return result;
}

static int close_handle(struct handle *handle)
{
    int result = handle->is_open ? lfs_file_close(lfs, &handle->opened) : 0;
    handle->is_open = false;
    return result;
}

void files_use_littlefs(struct lfs *mounted, void *caches)
{
    lfs = mounted;
    reading = (struct handle){.config.buffer = caches};
    appending = (struct handle){.config.buffer = (char *)caches + lfs->cfg->cache_size};
}

int32_t files_read(uint32_t file, uint32_t offset, void *bytes, uint32_t size)
{
    if (reading.file != file)
        close_handle(&reading);
    int32_t result = reading.is_open ? 0 : open_handle(&reading, file, LFS_O_RDONLY);
    if (result == LFS_ERR_NOENT || (!result && offset > LFS_FILE_MAX))
        return 0;
    if (!result)
        result = lfs_file_seek(lfs, &reading.opened, offset, LFS_SEEK_SET);
    if (result >= 0)
        result = lfs_file_read(lfs, &reading.opened, bytes, size);
    if (result >= 0)
        return result;
    close_handle(&reading);
    return FILES_FAILED;
}

int files_append(uint32_t file, const void *bytes, uint32_t size)
{
    const int flags = LFS_O_WRONLY | LFS_O_CREAT | LFS_O_APPEND;
    if (reading.file == file) /* An open file does not see what another handle appends. */
        close_handle(&reading);
    int result = appending.is_open ? 0 : open_handle(&appending, file, flags);
    if (result == LFS_ERR_NOENT && !(result = lfs_mkdir(lfs, files_path(file).folder)))
        result = open_handle(&appending, file, flags);
    return error_of(result ? result : lfs_file_write(lfs, &appending.opened, bytes, size));
}

int files_sync(void) { return error_of(close_handle(&appending)); }

int files_remove(uint32_t file)
{
    close_handle(&reading);
    int result = lfs_remove(lfs, files_path(file).file);
    return result == LFS_ERR_NOENT ? 0 : error_of(result);
}
