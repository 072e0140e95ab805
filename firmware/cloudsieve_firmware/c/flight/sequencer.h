/* A whole scene, from the frame store to a file, with no host. This is flight software's interface.
 *
 * The ARM screens one part while the FPGA surveys the next ones and codes the earlier ones. The
 * frame is only ever read, so after any failure the same order can be given again. layouts.h has
 * the order, the report and the outcomes. */
#ifndef SEQUENCER_H
#define SEQUENCER_H
#include "support.h"

/* Load the model first, with store.h. It returns when the FPGA is at rest, unless the outcome is
 * OUTCOME_BUS_STUCK. */
void sequencer_run(const struct order *order, struct report *report);

#endif
