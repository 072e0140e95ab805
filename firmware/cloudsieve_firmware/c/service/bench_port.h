/* What a board adds to port.h's timer, watchdog and repair, to serve the hardware engine over a
 * serial link. The flight program needs none of it. */
#ifndef BENCH_PORT_H
#define BENCH_PORT_H
#include "port.h"

size_t port_read(uint8_t *bytes, size_t room);      /* Never blocks; returns the bytes read. */
void port_write(const uint8_t *bytes, size_t size); /* Returns when all are queued. */
void port_idle(void); /* Nothing has arrived; may sleep until something does. */

/* Two slots, 0 and 1, of word-aligned memory that outlasts a reset. Each write begins on a word of
 * FLASH_WORD_BYTES, and no word is written twice between erasures, as flash with ECC asks. */
const uint8_t *port_slot(unsigned slot);
size_t port_slot_bytes(void);
void port_slot_erase(unsigned slot); /* Sets every byte to 0xFF. */
void port_slot_write(unsigned slot, size_t offset, const void *bytes, size_t size);

/* RAM outside the pool: code, constants, variables, and the deepest that the stack has been. */
size_t port_fixed_bytes(void);

#endif
