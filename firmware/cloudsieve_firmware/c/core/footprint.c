#include "footprint.h"

#include "calibration.h"
#include "mask.h"
#include "preview.h"

bool model_always_fits(const struct blob_header *model, struct arena arena)
{
    struct calibration calibration;
    unsigned block_bytes = preview_block_bytes(LANES, MAX_DEPTH) + mask_block_bytes(model, true);
    return arena_take(&arena, sizeof(struct run)) &&
           calibration_reserve(&calibration, model, MAX_RUN, &arena) &&
           walk_always_fits(model, block_bytes, arena);
}
