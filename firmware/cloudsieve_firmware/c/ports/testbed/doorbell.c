/* The emulator's files and radio. The host plays them behind one register, as a DMA engine would.
 */
#include "files.h"
#include "port.h"
#include "support.h"

#define DOORBELL (*(volatile uint32_t *)TESTBED_DOORBELL_ADDRESS)

/* The host reads this at the address written to the doorbell, and puts its result first. */
struct transfer {
    int32_t operation;
    uint32_t file, offset;
    const void *bytes;
    uint32_t size;
};

static int32_t ring(struct transfer transfer)
{
    __asm__ volatile("" : : "r"(&transfer) : "memory");
    DOORBELL = (uint32_t)&transfer;
    __asm__ volatile("" : : "r"(&transfer) : "memory");
    return transfer.operation;
}

int32_t files_read(uint32_t file, uint32_t offset, void *bytes, uint32_t size)
{
    return ring((struct transfer){'r', file, offset, bytes, size});
}

int files_append(uint32_t file, const void *bytes, uint32_t size)
{
    return ring((struct transfer){'a', file, 0, bytes, size});
}

int files_sync(void) { return ring((struct transfer){.operation = 's'}); }
int files_remove(uint32_t file) { return ring((struct transfer){.operation = 'x', .file = file}); }

void port_send_packet(const uint8_t *packet, size_t size)
{
    ring((struct transfer){'t', 0, 0, packet, size});
}
