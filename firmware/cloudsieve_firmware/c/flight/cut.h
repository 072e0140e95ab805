/* Cuts a scene into the parts of its file: the regions that must arrive, then the segments. */
#ifndef CUT_H
#define CUT_H
#include "blob.h"

/* Where the search for the next piece of a region goes on. */
struct region_walk {
    const struct order *order;
    uint32_t region, row, column;
};

struct cut {
    const struct order *order;
    uint32_t segment_rows, segments, parts;
    uint32_t context_rows, alignment; /* Pass 1 reads these beyond a segment, from a multiple. */
    uint32_t number, top;             /* the next part, and the segment where it is sought */
    struct region_walk walk;
    bool regions_are_done;
};

/* False if the order is not valid. `model` may be NULL. */
bool cut_begin(struct cut *cut, const struct order *order, const struct blob_header *model);
/* Call it `parts` times. */
void cut_next(struct cut *cut, struct begin *part);
/* What a segment may spend of the byte budget, once all the parts before it are in the file.
 * Segments that the order asked for each have the whole budget, less the `region_bytes` in them.
 * Otherwise they share one, so each gets a part of what is left. */
uint32_t cut_allowance(const struct cut *cut, const struct scene_fields *scene, uint32_t file_bytes,
                       uint32_t region_bytes);

#endif
