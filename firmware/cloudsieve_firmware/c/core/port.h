/* All that a board gives the flight program, besides its files. Each function is called from one
 * thread, never from an interrupt, and may block for less than the watchdog's period.
 *
 * An `address` is the FPGA's, in the memory that it shares with the processor. */
#ifndef PORT_H
#define PORT_H
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The payload's AXI4-Lite registers; word n is at byte 4n. Accesses arrive in the order made. */
uint32_t port_read_register(unsigned word);
void port_write_register(unsigned word, uint32_t value);

/* Returns the FPGA to its state at power-up, from a protected copy of its bitstream, once its
 * transfers have ended. False if the board cannot. */
bool port_reload_fpga(void);

/* Where the processor sees `address`. The shared area is contiguous there, and may be cached in any
 * way, with lines of up to 64 bytes. */
void *port_memory(uint32_t address);
/* Returns when all that the processor has written to these bytes is in memory. */
void port_clean(uint32_t address, uint32_t size);
/* Makes the processor's next reads of these bytes come from memory. No line that they touch is
 * dirty. Either call may clean more than it is asked to, but must lose no other line's writes. */
void port_invalidate(uint32_t address, uint32_t size);

/* Every time-out rests on this count. It rises steadily, asleep too, at the rate that
 * program_open is told, and wraps at 2^32. */
uint32_t port_ticks(void);
/* Sleeps until the payload's interrupt line is high, or for `ticks`. It may return sooner. */
void port_sleep(uint32_t ticks);
/* Called after real progress, and in waits that have a time-out. */
void port_kick_watchdog(void);

/* Restores the running code and constants from their protected copy, and returns whether they
 * differed. What it writes must reach the instruction stream before it returns: clean the data
 * cache, drain the write buffer, then invalidate the instruction cache. Code that runs from
 * protected memory needs only `return false`. */
bool port_repair_code(void);

/* Returns when the radio has taken the space packet. One that cannot be sent is simply lost. */
void port_send_packet(const uint8_t *packet, size_t size);

#endif
