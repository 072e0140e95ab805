// Plays a USB serial adapter against the pins of the Verilated board.
#include <cstdint>

#include "Vtop.h"

struct Board {
    VerilatedContext context;
    Vtop top{&context};
};

extern "C" {

Board *board_open() { return new Board; }

void board_close(Board *board) { delete board; }

// Sends bytes back to back, and listens until the line has been silent for `silence` clocks.
// `clocks` is set to the time of the last bit in either direction.
uint64_t board_exchange(Board *board, const uint8_t *sent, uint64_t count, uint8_t *received,
                        uint64_t room, double bit_clocks, uint64_t silence, uint64_t *clocks) {
    Vtop &top = board->top;
    uint64_t size = 0, last_activity = 0, byte_start = 0;
    int next_bit = -1;  // of the byte that is arriving; 0 is the start bit
    for (uint64_t now = 0; now - last_activity <= silence && size < room; now++) {
        const uint64_t bit = now / bit_clocks;
        const bool sending = bit < 10 * count;
        top.rx = !sending || (0x200 | sent[bit / 10] << 1) >> bit % 10 & 1;
        top.clk = 0;
        top.eval();
        top.clk = 1;
        top.eval();

        if (next_bit < 0 && !top.tx) next_bit = 0, byte_start = now;
        if (next_bit >= 0 && now - byte_start >= (next_bit + 0.5) * bit_clocks) {
            if (next_bit == 9) {
                size += top.tx, next_bit = -1;
            } else {
                received[size] = received[size] >> 1 | top.tx << 7, next_bit++;
            }
        }
        if (sending || next_bit >= 0) last_activity = now;
    }
    *clocks = last_activity;
    return size;
}
}
