/* The byte budget: choosing the coding of each run of pass 2, and when to stop.
 *
 * It works after the verdict, in memory that the walk has finished with. The "finest" coding is the
 * one that was asked for, without its error bound; it is lossless unless a step was asked for. */
#ifndef BUDGET_H
#define BUDGET_H
#include "support.h"

struct budget;

size_t budget_memory_bytes(const struct scene_fields *scene);
/* `stored_bytes` are the segment's header, mask and preview. */
void budget_begin(struct budget *budget, const struct begin *begin,
                  const struct verdict_fields *verdict, uint32_t stored_bytes,
                  uint32_t preview_bytes);
/* Takes what it last demanded (first nothing), and demands WANT_SAMPLED_CELLS, WANT_SIZES or, when
 * the last run will do, WANT_DONE. */
enum refusal budget_feed(struct budget *budget, const struct scene_fields *scene, const void *bytes,
                         size_t size, struct demand *demand);
/* The fields for the run that it demands, or for the header once it is done. */
const struct scene_fields *budget_coding(const struct budget *budget);
bool budget_keeps_preview(const struct budget *budget);

#endif
