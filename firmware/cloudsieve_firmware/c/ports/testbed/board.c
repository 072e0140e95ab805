#include "port.h"

#include "sequencer.h"
#include "store.h"
#include "testbed.h"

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

static enum refusal load_model(struct area area)
{
    return store_adopt(port_memory(area.address), area.bytes);
}

void testbed_run(void *pool, size_t pool_bytes)
{
    static struct order order;
    static struct report report;
    store_init(pool, pool_bytes);
    if (MAILBOX->model.bytes && (MAILBOX->model_refusal = load_model(MAILBOX->model)))
        return;
    CONTROL[CONTROL_RUNNING] = true;
    order = MAILBOX->order;
    sequencer_run(&order, &report);
    MAILBOX->report = report;
    CONTROL[CONTROL_RUNNING] = false;
}
