/* One scene, from its fields to the decision. This is the interface for flight software.
 *
 * Call scene_begin, run the FPGA's pass 1, then call scene_feed with what it last demanded (first
 * with nothing) until it says WANT_DONE. Its output is a stream of whole records: mask and preview
 * blocks as they are finished, and last the header. Store them in order of kind and address, and
 * discard the mask if the verdict's reason is not REASON_SCREENED. */
#ifndef SCENE_H
#define SCENE_H
#include "capture.h"
#include "walk.h"

/* The least room that scene_feed's output must have. */
#define SCENE_OUTPUT_BYTES (FRAME_MAX_PAYLOAD - sizeof(struct demand))

enum refusal scene_begin(const struct begin *begin, struct cell_format *format,
                         struct settings *pass_1);
/* `bytes` may be overwritten. After any refusal, begin the scene again. */
enum refusal scene_feed(uint8_t *bytes, size_t size, struct demand *demand, struct output *output);
/* Once it is done. There are no settings for a scene that is dropped. */
enum refusal scene_result(struct verdict_fields *verdict, struct settings *pass_2);
void scene_abandon(void);
const struct walk *scene_walk(void);

#endif
