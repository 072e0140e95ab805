/* The anomaly score: how far the detector's output lies from its input, over cells with data. */
#ifndef ANOMALY_H
#define ANOMALY_H
#include "walk.h"

/* Kept twice, like a tally. */
struct error_sum {
    uint64_t total, negated;
};

/* Adds the row that the step took in. `valid` has its cells' pixels; NULL if all have data. */
void anomaly_add_row(struct error_sum *sum, const struct walk *walk, const uint16_t *valid);
/* Sets the verdict's score and state, for a scene that has so many `cells` with data. */
enum anomaly anomaly_judge(const struct error_sum *sum, const struct blob_header *model,
                           uint32_t cells, unsigned run_before, struct verdict_fields *verdict);

#endif
