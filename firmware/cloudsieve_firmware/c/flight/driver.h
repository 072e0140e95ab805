/* Runs one job at a time on the FPGA, without blocking. A job is pass 1 or pass 2 of one part; the
 * core takes it in one run for each set of bands that its lanes hold. A failed run is repeated. */
#ifndef DRIVER_H
#define DRIVER_H
#include "cloudsieve_payload.h"
#include "settings.h"

struct job {
    bool is_survey;
    struct begin part; /* for pass 1, just the rows to read, with no context around them */
    bool despeckle;    /* pass 1 */
    struct area cells;
    bool blank; /* pass 2 */
    uint32_t mask, mask_row_bytes;
};

/* Where a finished pass 2 left its records: run r filled queue q from at[r][q] to at[r + 1][q]. */
struct queue_marks {
    unsigned lanes, runs;
    uint32_t at[MAX_BANDS + 1][PAYLOAD_QUEUES];
};

struct driver {
    const struct order *order;
    struct report *report; /* The driver counts its retries there, and sets a failed outcome. */
    struct job job;
    struct queue_marks marks;
    unsigned run, attempts;
    uint32_t digest;             /* the sum of the payload's, over the job's finished runs */
    uint32_t progress, moved_at; /* the core's count of pixels, and the tick when it last moved */
    bool is_busy;
};

/* Stops whatever the FPGA was doing, and checks that it is the one that the order needs. */
void driver_open(struct driver *driver, const struct order *order, struct report *report);
/* Starts `driver->job`. Pass 2 writes each queue from its address in `queue_starts`. */
void driver_start(struct driver *driver, const uint32_t *queue_starts);
/* Moves the job on. Returns false once it is over, or has failed. */
bool driver_poll(struct driver *driver);
/* Leaves the FPGA idle, with its interrupt low. */
void driver_close(struct driver *driver);

#endif
