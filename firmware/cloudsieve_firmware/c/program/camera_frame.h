#ifndef CAMERA_FRAME_H
#define CAMERA_FRAME_H
#include "support.h"

#define NOT_KNOWN __builtin_nan("")

/* A frame as the camera wrote it, and what is known of it. Any of the figures may be NOT_KNOWN. */
struct camera_frame {
    uint32_t address; /* The FPGA's. It reads up to PAYLOAD_READ_MARGIN_BYTES past the frame. */
    uint32_t rows;    /* The sensor's, as are the regions' pixels. */
    double time;      /* Unix seconds */
    double sun_elevation, latitude; /* Degrees. The latitude is that of the point nearest a pole. */
    double exposure_ms;
    const char *name; /* at most MAX_NAME bytes, or NULL */
    /* JSON members that put the frame on the map, or NULL. They reach the ground unread:
     * "corners":[[longitude,latitude],...], clockwise from the top left. */
    const char *place;
    const struct region_fields *regions; /* Ground that must arrive, besides the mission's. */
    uint32_t region_count;
};

#endif
