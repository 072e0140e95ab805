/* What an operator sees and changes in orbit: housekeeping, settings, and the model in force.
 *
 * Changes outlast a reset at any moment. Never call any of this during a frame. */
#ifndef OPERATOR_H
#define OPERATOR_H
#include "setup.h"

struct operator;

/* The RAM that operator_open takes: MAX_MODEL_BYTES, and under 2 KiB. It need not be fast. */
size_t operator_ram_bytes(void);
/* Call it after store_init and queue_open. It gives the store the model in force, and the queue
 * its ranking. Returns NULL if `memory` is too small. */
struct operator *operator_open(const struct operator_setup *setup, struct arena *memory);

/* Takes every telecommand, the queue's too. Returns false, having only counted it, if it is bad.
 * It checks a packet's form but not its sender: the radio must authenticate that. */
bool operator_obey(struct operator *operator, const uint8_t *packet, size_t size);

/* Before each frame: mends the model, and writes the settings that have changed into a copy of the
 * mission's order. `preview_budget` is then the key `preview_bytes`. */
void operator_prepare(struct operator *operator, struct order *order);
/* After each frame: counts it, and keeps its run of anomalies for the next order. */
void operator_note(struct operator *operator, const struct report *report);

/* pass_send, with the housekeeping, and with the settings that have changed. */
bool operator_send_pass(struct operator *operator, struct pass_settings settings,
                        struct arena memory);

#endif
