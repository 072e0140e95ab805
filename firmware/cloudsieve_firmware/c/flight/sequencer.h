/* A whole scene, from the frame store to a file, with no host.
 *
 * The FPGA surveys the scene and then codes its parts, while the ARM screens them as their cells
 * come. A self-test before and after shows that the FPGA was sound throughout. The frame is only
 * ever read, so after any failure the same order can be given again. layouts.h has the order, the
 * report and the outcomes. */
#ifndef SEQUENCER_H
#define SEQUENCER_H
#include "support.h"

/* What the order's `work` must hold, from a multiple of CACHE_LINE_BYTES; 0 if the order is not
 * valid. It reads the order's frame and regions, but none of its areas. */
uint64_t sequencer_work_bytes(const struct order *order);

/* Load the model first, with store.h, and clean the tables, the work area and the queues from the
 * cache. It returns when the FPGA is at rest, unless the outcome is OUTCOME_BUS_STUCK. */
void sequencer_run(const struct order *order, struct report *report);

#endif
