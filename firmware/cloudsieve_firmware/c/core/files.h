/* What a board provides for files: no more than FatFs, littlefs and POSIX all give.
 *
 * A file has a number, and only grows; to write it anew, remove it and append. Each call blocks,
 * and any may fail. ports/files has these four calls for POSIX and for littlefs.
 *
 * The caller ends a run of appends with files_sync, even a run that failed, before it appends to
 * another file, reads this one or removes any. It may read other files meanwhile. The queue
 * leaves the numbers from JOURNAL_FILES up to FIRST_SCENE_FILE to the rest of the program. */
#ifndef FILES_H
#define FILES_H
#include <stdint.h>

enum files_error { FILES_FAILED = -1, FILES_FULL = -2 };

/* Returns the bytes read, or FILES_FAILED. They are fewer than `size` only at the file's end. A
 * file that does not exist reads as an empty one. */
int32_t files_read(uint32_t file, uint32_t offset, void *bytes, uint32_t size);

/* The rest return 0, or an `enum files_error`. */

/* Creates the file if need be. Until files_sync has returned 0, a failure or a power cut may leave
 * any part of these bytes, or none, and may spoil the 512-byte sectors that they fall in. */
int files_append(uint32_t file, const void *bytes, uint32_t size);
/* Makes the run of appends outlast a power cut. With no such run, it does nothing. */
int files_sync(void);
/* The file need not exist. Once this returns 0 it stays gone; until then it is whole or gone. */
int files_remove(uint32_t file);

#endif
