/* NOR flash in RAM, which can fail or lose its power, with littlefs and its port on top. */
#include <stdlib.h>
#include <string.h>

#include "files_port.h"
#include "lfs.h"

enum { PAGE = 256, BLOCK = 4096, MAX_BLOCKS = 2048 };
enum fault { NONE, POWER_CUT, TORN_SECTOR, FAILED_CALL };

/* The fault strikes `length` calls from number `at` on. Reads count only for a failed call. */
struct {
    uint32_t fault, at, length, reads, writes, programmed, is_off, spoiled;
} flash;

static uint8_t blocks[MAX_BLOCKS][BLOCK], caches[2 * PAGE];
static struct lfs_config config;

static bool strikes(enum fault fault, uint32_t call)
{
    return flash.fault == fault && call - flash.at < flash.length;
}

static int read_page(const struct lfs_config *unused, lfs_block_t block, lfs_off_t offset,
                     void *bytes, lfs_size_t size)
{
    (void)unused;
    if (flash.is_off || strikes(FAILED_CALL, flash.reads++ + flash.writes))
        return LFS_ERR_IO;
    memcpy(bytes, blocks[block] + offset, size);
    return 0;
}

/* With no `bytes`, it erases. A write that is struck turns to noise part of the way through. */
static int write_page(const struct lfs_config *unused, lfs_block_t block, lfs_off_t offset,
                      const void *bytes, lfs_size_t size)
{
    (void)unused;
    if (flash.is_off)
        return LFS_ERR_IO;
    uint32_t call = flash.writes++;
    bool fails =
        strikes(FAILED_CALL, flash.reads + call) || (flash.is_off = strikes(POWER_CUT, call));
    bool is_spoiled = fails || (bytes && strikes(TORN_SECTOR, call));
    flash.spoiled += is_spoiled;
    uint8_t *cells = blocks[block] + offset;
    for (uint32_t at = 0, good = is_spoiled ? rand() % size : size; at < size; at++) {
        uint8_t byte = at >= good ? rand() : bytes ? ((const uint8_t *)bytes)[at] : 0xFF;
        cells[at] = bytes ? cells[at] & byte : cells[at] | byte;
    }
    flash.programmed += bytes ? size : 0;
    return fails ? LFS_ERR_IO : 0;
}

static int erase(const struct lfs_config *unused, lfs_block_t block)
{
    return write_page(unused, block, 0, NULL, BLOCK);
}

static int sync_flash(const struct lfs_config *unused)
{
    return (void)unused, flash.is_off ? LFS_ERR_IO : 0;
}

void flash_boot(void)
{
    flash.is_off = false;
    files_use_littlefs(&config, caches);
}

int flash_format(uint32_t block_count, unsigned seed)
{
    static uint8_t buffers[3][PAGE];
    config = (struct lfs_config){
        .read = read_page,
        .prog = write_page,
        .erase = erase,
        .sync = sync_flash,
        .read_size = 16,
        .prog_size = PAGE,
        .cache_size = PAGE,
        .lookahead_size = PAGE,
        .block_size = BLOCK,
        .block_count = block_count,
        .block_cycles = 100,
        .read_buffer = buffers[0],
        .prog_buffer = buffers[1],
        .lookahead_buffer = buffers[2],
    };
    srand(seed);
    memset(&flash, 0, sizeof flash);
    memset(blocks, 0xFF, block_count * BLOCK);
    flash_boot();
    return lfs_format(&(lfs_t){0}, &config);
}
