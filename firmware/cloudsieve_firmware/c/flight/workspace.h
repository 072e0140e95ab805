/* What is known of one part on its way to the file. It lies in the work area. */
#ifndef WORKSPACE_H
#define WORKSPACE_H
#include "file.h"
#include "grid.h"
#include "survey.h"

/* How many records of one kind tile the grid. */
struct tiling {
    unsigned rows, columns;
};

struct workspace {
    struct begin part;
    uint32_t blank, has_mask, has_preview, has_packets; /* from the verdict */
    struct grid grid;
    struct tiling mask_blocks, preview_blocks;
    /* A segment's tables: the classes that pass 2 reads, and where each mask and preview record was
     * stored, in file order. */
    uint32_t classes, places;
    struct queue_marks marks; /* of its last pass 2 */
    uint32_t checksum;        /* of all above, which waits here while other parts are worked on */
    struct area header;
};

/* The most that the tables of a segment of so many rows take. */
uint32_t workspace_table_bytes(const struct scene_fields *scene, unsigned rows);
/* Fills in the rest from `part`. A region has no `tables`. */
void workspace_open(struct workspace *workspace, uint32_t tables);
void workspace_seal(struct workspace *workspace);
bool workspace_is_sound(const struct workspace *workspace);

/* Copies a budget's sampled cells, with their classes. False if they lie outside the part's grid.
 */
bool workspace_sample_cells(const struct workspace *workspace, const struct survey *survey,
                            const struct demand *demand, struct sampled_cell *cells);
/* Stores what screening gave. False if it has no place in this part. */
bool workspace_store(struct workspace *workspace, struct file *file, const uint8_t *output,
                     size_t size);
/* Lists all the part's records in the file. */
void workspace_list(const struct workspace *workspace, struct file *file);

static inline uint32_t class_row_bytes(const struct workspace *workspace)
{
    return workspace->mask_blocks.columns * sizeof(uint16_t);
}

#endif
