/* What the flight program tells operator_open of itself. */
#ifndef OPERATOR_SETUP_H
#define OPERATOR_SETUP_H
#include "../downlink/queue.h"

/* What these point to must stay in place, and unchanged. */
struct operator_setup {
    struct queue *queue;
    const struct queue_settings *queue_settings;
    const struct flight_settings *settings; /* the mission's */
    const struct scene_fields *camera;      /* for the wavelet, the levels and the bands */
    const struct blob_header *first_model;  /* the mission's, which is always there to go back to */
};

#endif
