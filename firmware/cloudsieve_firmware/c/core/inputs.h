/* Calibration, and the network's input planes. */
#ifndef INPUTS_H
#define INPUTS_H
#include "blob.h"
#include "capture.h"
#include "cells.h"

/* Fixed for a scene. Bands are in the model's order. */
struct calibration {
    uint32_t band[MAX_BANDS]; /* which of the scene's */
    uint32_t gain[MAX_BANDS];
    uint8_t (*tables)[256]; /* each texture plane's input, for a cell of the usual size */
    size_t table_bytes;
    int16_t (*logs)[MAX_RUN]; /* scratch, for each band */
};

/* What the cells with data say of the calibration. */
struct plausibility {
    struct tally cells, sunlit, implausible[MAX_BANDS];
};

/* Matches the model with the scene. Gives the reason if it cannot screen it. */
enum reason inputs_match(struct calibration *calibration, const struct blob_header *model,
                         const struct scene_fields *scene, struct cell_format *format);
/* Takes the memory that a scene needs; false if there is too little. */
bool inputs_reserve(struct calibration *calibration, const struct blob_header *model,
                    struct arena *arena);
void inputs_prepare(const struct calibration *calibration, const struct blob_header *model,
                    const struct scene_fields *scene);

/* Writes a run's planes at `out`, and spoils the run's values. Its cells `first` to `end` count
 * towards the plausibility. */
void inputs_compute(const struct calibration *calibration, const struct blob_header *model,
                    const struct scene_fields *scene, struct run *run, int first, int end,
                    struct plausibility *plausibility, uint8_t *out, unsigned plane_bytes);
enum reason inputs_judge(const struct plausibility *plausibility);

#endif
