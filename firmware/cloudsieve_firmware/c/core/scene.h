/* One part of a scene, from its fields to its verdict and header.
 *
 * Call scene_begin, run the FPGA's pass 1, then call scene_feed with what it last demanded (first
 * with nothing) until it says WANT_DONE. Its output is a stream of whole records: mask and preview
 * blocks as they are finished, and last the header. Store them in order of kind and address, and
 * discard the mask if the verdict's reason is not REASON_SCREENED. A region has no pass 1, and
 * demands no cells. With `repeat`, every cell is demanded twice, and output comes the second time.
 *
 * A segment with a byte budget makes two more demands before its header. WANT_SAMPLED_CELLS is for
 * `count` of struct sampled_cell from `row`, `column` cells apart and starting half that far in.
 * WANT_SIZES is for a run of pass 2 with scene_result's fields, and then the bytes of its QUEUES
 * queues. The file keeps the last run, less the omitted resolutions, and keeps the preview only if
 * the verdict's preview_step is still not 0. */
#ifndef SCENE_H
#define SCENE_H
#include "walk.h"

/* The room that scene_feed's output must have. */
#define SCENE_OUTPUT_BYTES (FRAME_MAX_PAYLOAD - sizeof(struct demand))

/* `format` is how cells will be given. If it is all zeros, it is set to the smallest that serves,
 * and each demand then fits one frame of the link. */
enum refusal scene_begin(const struct begin *begin, struct cell_format *format);
/* The same, for the part that follows the one just done, in the same file. That saves the network
 * the rows of context between two segments. */
enum refusal scene_begin_next(const struct begin *begin, struct cell_format *format);
/* `bytes` may be overwritten. After any refusal, begin the scene again. */
enum refusal scene_feed(uint8_t *bytes, size_t size, struct demand *demand, struct output *output);
/* Once the verdict is made, gives it and the fields for pass 2. They last until the next scene. */
enum refusal scene_result(const struct scene_fields **fields,
                          const struct verdict_fields **verdict);
void scene_abandon(void);
const struct walk *scene_walk(void);

#endif
