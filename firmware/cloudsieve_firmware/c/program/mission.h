/* mission.blob, which missions.py describes. */
#ifndef MISSION_H
#define MISSION_H
#include "support.h"

/* Reads no more than `size` bytes. If it returns true, the sections lie within the blob; the order
 * and the model have checks of their own. */
bool mission_is_sound(const struct mission_head *mission, size_t size);

static inline const void *mission_section(const struct mission_head *mission, struct area section)
{
    return (const uint8_t *)mission + section.address;
}

/* The bytes of a frame with so many rows, or 0 if the camera gives no such frame. */
uint32_t mission_frame_bytes(const struct mission_head *mission, uint32_t rows);

#endif
