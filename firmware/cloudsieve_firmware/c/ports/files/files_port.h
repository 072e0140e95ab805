/* Two ports of files.h; link one. Each keeps 256 files to a folder, since FAT and littlefs search a
 * folder from its start. */
#ifndef FILES_PORT_H
#define FILES_PORT_H
#include <stdbool.h>

#include "files.h"

/* Says whether the folder, which must exist, could be opened. */
bool files_use_posix(const char *folder);

struct lfs_config;
/* The port mounts the file system, which must be formatted and is then its alone. `caches` has
 * twice littlefs's `cache_size`, in place of the heap. */
void files_use_littlefs(const struct lfs_config *config, void *caches);

struct files_path {
    char folder[sizeof "000000"], file[sizeof "000000/00"];
};

static inline struct files_path files_path(uint32_t file)
{
    static const char digits[] = "0123456789ABCDEF";
    struct files_path path = {.file = {[6] = '/', digits[file / 16 % 16], digits[file % 16]}};
    for (unsigned at = 0; at < sizeof path.folder - 1; at++, file <<= 4)
        path.folder[at] = path.file[at] = digits[file >> 28];
    return path;
}

#endif
