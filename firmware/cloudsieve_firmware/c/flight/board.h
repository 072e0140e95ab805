/* What a spacecraft provides for the sequencer, besides port.h's slots, timer and watchdog. */
#ifndef BOARD_H
#define BOARD_H
#include <stdint.h>

/* The payload's AXI4-Lite registers, by word address. A write must not overtake the processor's
 * earlier writes to the shared memory. */
void board_write(unsigned word, uint32_t value);
uint32_t board_read(unsigned word);

/* Sleeps until the payload's interrupt line is high, or at most so many of port_ticks. It may
 * return at once, and the sequencer then polls. */
void board_sleep(uint32_t ticks);

/* Where the processor sees an address of the FPGA's. If that memory is cached, it must be written
 * through, and board_invalidate, called after each pass, must discard the cached copies. */
void *board_memory(uint32_t address);
void board_invalidate(void);

#endif
