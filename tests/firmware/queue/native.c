/* The emulated image's orders, on the host's own processor. `host` plays the files and the radio.
 */
#pragma GCC diagnostic ignored "-Wold-style-declaration"
#pragma GCC diagnostic ignored "-Wreturn-type"
#define main static __attribute__((unused)) unused_main
#include "ports/versatile/queue_main.c"
#undef main

#include "files.h"
#include "port.h"

int32_t (*host)(int operation, uint32_t file, uint32_t offset, const void *bytes, uint32_t size);

int32_t files_read(uint32_t file, uint32_t offset, void *bytes, uint32_t size)
{
    return host('r', file, offset, bytes, size);
}
int files_append(uint32_t file, const void *bytes, uint32_t size)
{
    return host('a', file, 0, bytes, size);
}
int files_sync(void) { return host('s', 0, 0, "", 0); }
int files_remove(uint32_t file) { return host('x', file, 0, "", 0); }
void port_send_packet(const uint8_t *packet, size_t size) { host('t', 0, 0, packet, size); }
void port_kick_watchdog(void) {}
size_t port_fixed_bytes(void) { return 0; }

/* The queue's RAM ends with the array, so that a sanitizer sees any access beyond it. */
uint32_t native_order(uint32_t letter, void *bytes, uint32_t size)
{
    static _Alignas(8) uint8_t ram[1 << 20], pool[1 << 17];
    static struct queue *queue;
    if (letter != 'O')
        return carry_out(queue, (struct queue_order){letter, size, bytes},
                         (struct arena){pool, sizeof pool});
    size = (queue_ram_bytes(bytes) + 7) & -8;
    queue = queue_open(bytes, &(struct arena){memset(ram + sizeof ram - size, 0xA7, size), size});
    return queue != NULL;
}
