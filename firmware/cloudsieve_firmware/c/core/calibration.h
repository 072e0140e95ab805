/* Fitting a model to a scene, once before its first cell. */
#ifndef CALIBRATION_H
#define CALIBRATION_H
#include "blob.h"
#include "capture.h"
#include "kernels.h"
#include "water.h"

/* Bands are in the model's order, and textures in the order of its planes. */
struct calibration {
    uint32_t band[LANES]; /* which of the scene's */
    uint32_t gain[LANES];
    uint8_t texture[MAX_PLANES]; /* which of a cell's */
    uint8_t (*tables)[256];      /* each texture plane's input, for a cell of the usual size */
    size_t table_bytes;
    struct measurement *measured[LANES]; /* scratch, for each band of a run */
    uint32_t cloud_threshold, sure_threshold;
    struct water_bands water;
};

/* What the cells with data say of the calibration. */
struct plausibility {
    struct tally cells, sunlit, implausible[LANES];
};

/* Gives the reason if the model cannot screen the scene. Otherwise, adds to `format` any texture
 * that the model reads and it lacks. */
enum reason calibration_match(struct calibration *calibration, const struct blob_header *model,
                              const struct scene_fields *scene, struct cell_format *format);
/* Takes the memory that a scene needs; false if there is too little. */
bool calibration_reserve(struct calibration *calibration, const struct blob_header *model,
                         unsigned max_run, struct arena *arena);
enum reason plausibility_judge(const struct plausibility *plausibility);

#endif
