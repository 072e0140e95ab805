/* The parts of port.h that screening needs, on any processor, with RAM for flash and no timer. */
#include "bench_port.h"

#include "support.h"

enum { SLOT_BYTES = 512 * 1024 };
static uint32_t slots[2][SLOT_BYTES / 4];

const uint8_t *port_slot(unsigned slot) { return (const uint8_t *)slots[slot]; }
size_t port_slot_bytes(void) { return SLOT_BYTES; }
void port_slot_erase(unsigned slot) { memset(slots[slot], 0xFF, SLOT_BYTES); }

void port_slot_write(unsigned slot, size_t offset, const void *bytes, size_t size)
{
    memcpy((uint8_t *)slots[slot] + offset, bytes, size);
}

uint32_t port_ticks(void) { return 0; }
void port_kick_watchdog(void) {}
bool port_repair_code(void) { return false; }
