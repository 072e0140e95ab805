/* The bare-metal port: a PL011 UART, an SP804 timer and an SP805 watchdog, all polled. */
#include "bench_port.h"

#include "versatile.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define UART_DATA REGISTER(0x101F1000)
#define UART_FLAGS REGISTER(0x101F1018)
#define UART_DIVISOR REGISTER(0x101F1024)
#define UART_DIVISOR_64THS REGISTER(0x101F1028)
#define UART_LINE REGISTER(0x101F102C)
#define UART_CONTROL REGISTER(0x101F1030)
#define TIMER_VALUE REGISTER(0x101E2004)
#define TIMER_CONTROL REGISTER(0x101E2008)
#define WATCHDOG_LOAD REGISTER(0x101E1000)
#define WATCHDOG_CONTROL REGISTER(0x101E1008)
#define WATCHDOG_CLEAR REGISTER(0x101E100C)

enum {
    UART_RECEIVER_EMPTY = 1 << 4,
    UART_TRANSMITTER_FULL = 1 << 5,
    UART_8_BITS_WITH_FIFOS = 3 << 5 | 1 << 4,
    UART_ENABLE_BOTH_WAYS = 3 << 8 | 1,
    UART_CLOCK_HZ = 24000000,
    BAUD = 115200,
    TIMER_FREE_RUNNING_32_BITS = 1 << 7 | 1 << 1,
    WATCHDOG_ENABLE_RESET = 3,
    WATCHDOG_TICKS = 1000000, /* It resets at the second expiry: 2 s on its 1 MHz clock. */
};

/* From link.ld and start.S. */
extern uint8_t slots_start[], slots_end[], ram_start[], pool_start[], pool_end[];
size_t stack_unused_bytes(void);

size_t port_read(uint8_t *bytes, size_t room)
{
    size_t count = 0;
    while (count < room && !(UART_FLAGS & UART_RECEIVER_EMPTY))
        bytes[count++] = UART_DATA;
    return count;
}

void port_write(const uint8_t *bytes, size_t size)
{
    while (size--) {
        while (UART_FLAGS & UART_TRANSMITTER_FULL)
            ;
        UART_DATA = *bytes++;
    }
}

/* The emulator sleeps at this function's address, so it must keep one of its own. */
__attribute__((noinline)) void port_idle(void) { __asm__ volatile("nop"); }

uint32_t port_ticks(void) { return ~TIMER_VALUE; }
void port_kick_watchdog(void) { WATCHDOG_CLEAR = 1; }

size_t port_slot_bytes(void) { return (slots_end - slots_start) / 2; }
static uint8_t *slot_at(unsigned slot) { return slots_start + slot * port_slot_bytes(); }
const uint8_t *port_slot(unsigned slot) { return slot_at(slot); }
void port_slot_erase(unsigned slot) { memset(slot_at(slot), 0xFF, port_slot_bytes()); }

void port_slot_write(unsigned slot, size_t offset, const void *bytes, size_t size)
{
    memcpy(slot_at(slot) + offset, bytes, size);
}

size_t port_fixed_bytes(void) { return pool_start - ram_start - stack_unused_bytes(); }

RARELY_RUN struct arena versatile_init(void)
{
    const uint32_t divisor_64ths = (4 * UART_CLOCK_HZ + BAUD / 2) / BAUD;
    UART_CONTROL = 0;
    UART_DIVISOR = divisor_64ths / 64;
    UART_DIVISOR_64THS = divisor_64ths % 64;
    UART_LINE = UART_8_BITS_WITH_FIFOS; /* This write also latches the divisor. */
    UART_CONTROL = UART_ENABLE_BOTH_WAYS;
    TIMER_CONTROL = TIMER_FREE_RUNNING_32_BITS;
    WATCHDOG_LOAD = WATCHDOG_TICKS;
    WATCHDOG_CONTROL = WATCHDOG_ENABLE_RESET;
    return (struct arena){pool_start, pool_end - pool_start};
}
