/* cloudsieve-arm, which serves the hardware engine: the link is a tty, and a mapped file holds the
 * slots. */
#define _DEFAULT_SOURCE
#include "bench_port.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "service.h"
#include "system.h"

enum { SLOT_BYTES = 512 * 1024, POOL_BYTES = 1024 * 1024, IDLE_MILLISECONDS = 500 };

static int tty;
static uint8_t *slots;

size_t port_read(uint8_t *bytes, size_t room)
{
    ssize_t count = read(tty, bytes, room);
    require(count >= 0 || errno == EINTR, "reading the tty");
    return count > 0 ? count : 0;
}

void port_write(const uint8_t *bytes, size_t size)
{
    while (size) {
        ssize_t count = write(tty, bytes, size);
        require(count >= 0 || errno == EINTR, "writing the tty");
        if (count > 0)
            bytes += count, size -= count;
    }
}

void port_idle(void)
{
    struct pollfd wanted = {.fd = tty, .events = POLLIN};
    if (poll(&wanted, 1, IDLE_MILLISECONDS) > 0 && wanted.revents & POLLHUP)
        exit(EXIT_SUCCESS);
}

size_t port_slot_bytes(void) { return SLOT_BYTES; }
const uint8_t *port_slot(unsigned slot) { return slots + slot * SLOT_BYTES; }
void port_slot_erase(unsigned slot) { memset(slots + slot * SLOT_BYTES, 0xFF, SLOT_BYTES); }

void port_slot_write(unsigned slot, size_t offset, const void *bytes, size_t size)
{
    memcpy(slots + slot * SLOT_BYTES + offset, bytes, size);
    /* A seal must not reach the disk before the blob that it vouches for. */
    require(msync(slots, 2 * SLOT_BYTES, MS_SYNC) == 0, "writing the slots");
}

size_t port_fixed_bytes(void) { return 0; } /* The kernel owns the stack. */

static void open_slots(const char *path)
{
    int file = open(path, O_RDWR | O_CREAT, 0600);
    require(file >= 0, path);
    off_t size = lseek(file, 0, SEEK_END);
    if (size && size != 2 * SLOT_BYTES) {
        fprintf(stderr, "%s is not a slots file; name a new file\n", path);
        exit(EXIT_FAILURE);
    }
    require(ftruncate(file, 2 * SLOT_BYTES) == 0, path);
    slots = mmap(NULL, 2 * SLOT_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    require(slots != MAP_FAILED, path);
}

int main(int count, char **arguments)
{
    static uint64_t pool[POOL_BYTES / sizeof(uint64_t)];
    if (count != 3 && count != 4) {
        fprintf(stderr, "usage: %s TTY SLOTS_FILE [WATCHDOG]\nSet the speed with stty first.\n",
                arguments[0]);
        return 2;
    }
    tty = open_tty(arguments[1]);
    open_slots(arguments[2]);
    if (count == 4)
        watchdog_open(arguments[3]);
    service_init(pool, sizeof pool);
    service_run();
}
