/* From what screening found to the decision. */
#ifndef VERDICT_H
#define VERDICT_H
#include "anomaly.h"
#include "calibration.h"
#include "mask.h"

/* Every count has a second copy or a checksum, which the verdict checks. */
struct findings {
    struct plausibility plausibility;
    struct tally valid_pixels;
    struct error_sum error;
    struct mask mask;
};

/* `reason` is REASON_SCREENED unless something else has already ruled screening out. */
void verdict_decide(struct verdict_fields *verdict, const struct begin *begin,
                    const struct blob_header *model, const struct findings *findings,
                    enum reason reason);

#endif
