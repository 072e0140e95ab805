/* What the self-test gives the FPGA to read. known_answers.py makes the same values. */
#ifndef KNOWN_FRAMES_H
#define KNOWN_FRAMES_H
#include "capture.h"

struct known_shape {
    unsigned width, rows, bands;
};

/* The wide frame has two strips, and the tall one more than a block's rows at every level. */
struct known_shape known_shape(const struct order *order, bool is_tall);
/* In whole lines of the cache, with the margin that the payload reads. */
uint32_t known_frame_bytes(const struct order *order, struct known_shape shape);
/* Turns a copy of the scene's layout into one for such a frame at `address`, packed alike. */
void known_frame_place(struct stored_frame *frame, struct known_shape shape, uint32_t address);
/* Writes the frame that `known` describes. */
void known_frame_fill(const struct order *known);
void known_tables_fill(uint16_t *tables, unsigned width);
void known_mask_fill(uint16_t *words, unsigned count);

#endif
