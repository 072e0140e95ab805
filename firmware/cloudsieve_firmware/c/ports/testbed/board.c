/* The testbed's registers and cache. The host plays both. */
#include "port.h"

#include "support.h"

#define PAYLOAD ((volatile uint32_t *)TESTBED_PAYLOAD_ADDRESS)
#define CONTROL ((volatile uint32_t *)TESTBED_CONTROL_ADDRESS)

void port_write_register(unsigned word, uint32_t value) { PAYLOAD[word] = value; }
uint32_t port_read_register(unsigned word) { return PAYLOAD[word]; }
void port_sleep(uint32_t ticks) { CONTROL[CONTROL_SLEEP] = ticks; }
void *port_memory(uint32_t address) { return (void *)(uintptr_t)address; }

static void act_on_range(enum control control, uint32_t address, uint32_t size)
{
    __asm__ volatile("" : : : "memory");
    CONTROL[CONTROL_ADDRESS] = address;
    CONTROL[control] = size;
}

void port_clean(uint32_t address, uint32_t size) { act_on_range(CONTROL_CLEAN, address, size); }

void port_invalidate(uint32_t address, uint32_t size)
{
    act_on_range(CONTROL_INVALIDATE, address, size);
}

bool port_reload_fpga(void) { return CONTROL[CONTROL_RELOAD] = true; }
