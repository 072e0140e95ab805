/* From the mission and one frame to the sequencer's order. */
#ifndef ORDER_H
#define ORDER_H
#include "camera_frame.h"
#include "mission.h"

/* `order` is the mission's, with the settings in force. This adds all that the frame decides, and
 * takes the order's tables, notes and regions from the start of `spare`. */
enum outcome order_describe(struct order *order, const struct mission_head *mission,
                            const struct camera_frame *frame, struct area *spare);

#endif
