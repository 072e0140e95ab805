#define _DEFAULT_SOURCE
#include "radio.h"

#include <errno.h>
#include <unistd.h>

#include "../../program/program.h"
#include "port.h"
#include "system.h"

enum { END = 0xC0, ESCAPE = 0xDB, ESCAPED_END = 0xDC, ESCAPED_ESCAPE = 0xDD, DATA_FRAME = 0 };
enum { CHUNK_BYTES = 256 }; /* A slow line takes it well within the watchdog's period. */

static void write_chunk(int tty, const uint8_t *bytes, size_t size)
{
    while (size) {
        ssize_t count = write(tty, bytes, size);
        require(count >= 0 || errno == EINTR, "writing to the radio");
        if (count > 0)
            bytes += count, size -= count;
    }
    port_kick_watchdog();
}

void radio_transmit(int tty, const uint8_t *packet, size_t size)
{
    uint8_t chunk[CHUNK_BYTES + 2] = {END, DATA_FRAME};
    size_t used = 2;
    for (; size; size--, packet++) {
        if (*packet == END || *packet == ESCAPE)
            chunk[used++] = ESCAPE;
        chunk[used++] = *packet == END ? ESCAPED_END : *packet == ESCAPE ? ESCAPED_ESCAPE : *packet;
        if (used >= CHUNK_BYTES)
            write_chunk(tty, chunk, used), used = 0;
    }
    chunk[used++] = END;
    write_chunk(tty, chunk, used);
}

/* A frame that is too long fills `frame`, and is then dropped. */
static void hear(uint8_t byte)
{
    static uint8_t frame[1 + QUEUE_MAX_COMMAND_BYTES + 1], last;
    static size_t size;
    if (byte == END) {
        if (size > 1 && size < sizeof frame && frame[0] == DATA_FRAME)
            program_obey(frame + 1, size - 1);
        size = 0;
    } else if (byte != ESCAPE && size < sizeof frame) {
        frame[size++] = last != ESCAPE ? byte : byte == ESCAPED_END ? END : ESCAPE;
    }
    last = byte;
}

void radio_listen(int tty)
{
    uint8_t bytes[CHUNK_BYTES];
    ssize_t count = read(tty, bytes, sizeof bytes);
    errno = count ? errno : EIO;
    require(count > 0 || errno == EINTR, "reading from the radio");
    for (ssize_t at = 0; at < count; at++)
        hear(bytes[at]);
}
