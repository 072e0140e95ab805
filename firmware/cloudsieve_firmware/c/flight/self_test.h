/* Known answers: the FPGA surveys and codes frames that the ARM makes, and what it writes is held
 * against the digests in the order. The frames have the scene's own packing, depth and coding, so
 * they go through the logic that its pixels do. known_answers.py is this file's golden twin. */
#ifndef SELF_TEST_H
#define SELF_TEST_H
#include "driver.h"

/* How much it takes of the order's work area, from the start. */
uint32_t self_test_bytes(const struct order *order);
/* Makes the frames. They last until that memory is used for something else. */
void self_test_prepare(const struct order *order);
/* If a pass itself fails, the driver's report has the outcome too. */
bool self_test_passes(struct driver *driver);

#endif
