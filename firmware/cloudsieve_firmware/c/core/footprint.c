#include "footprint.h"

#include "inputs.h"
#include "mask.h"
#include "preview.h"

bool model_always_fits(const struct blob_header *model, struct arena arena)
{
    struct calibration calibration;
    unsigned block_bytes =
        preview_block_bytes(MAX_BANDS, MAX_DEPTH) + mask_block_bytes(model, true);
    return arena_take(&arena, sizeof(struct run)) && inputs_reserve(&calibration, model, &arena) &&
           walk_always_fits(model, block_bytes, arena);
}
