/* Runs one pass at a time on the FPGA, without blocking. The core takes a pass in one run for each
 * set of bands that its lanes hold. A failed run is repeated. */
#ifndef DRIVER_H
#define DRIVER_H
#include "cloudsieve_payload.h"
#include "settings.h"

enum { NO_DATA_QUEUE, FIRST_PACKET_QUEUE };

struct pass {
    const struct order *order; /* for its frame, tables and queues */
    struct begin part;         /* the pixels to read, with no context around them */
    bool is_survey;
    bool despeckle; /* pass 1 */
    struct area cells;
    bool blank; /* pass 2 */
    uint32_t mask, mask_row_bytes;
    uint32_t queue_starts[PAYLOAD_QUEUES];
};

/* Where a finished pass 2 left its records: run r filled queue q from at[r][q] to at[r + 1][q]. */
struct queue_marks {
    unsigned lanes, runs;
    uint32_t at[MAX_BANDS + 1][PAYLOAD_QUEUES];
};

struct driver {
    const struct order *order;
    struct report *report; /* The driver counts retries and upsets there, and sets a failure. */
    struct pass pass;
    struct queue_marks marks;
    unsigned run, attempts;
    uint32_t digest;             /* the sum of the payload's, over the pass's finished runs */
    uint32_t progress, moved_at; /* the core's count of pixels, and the tick when it last moved */
    bool is_busy;
};

/* Stops whatever the FPGA was doing, and checks that it is the one that the order needs. */
void driver_open(struct driver *driver, const struct order *order, struct report *report);
/* Clears a pass, and gives it these. */
void pass_describe(struct pass *pass, const struct order *order, const struct scene_fields *scene);
/* Starts `driver->pass`. */
void driver_start(struct driver *driver);
/* Moves the pass on. Returns false once it is over, or has failed. */
bool driver_poll(struct driver *driver);
/* Sleeps until the pass may need another poll. */
void driver_sleep(const struct driver *driver);
/* Of what the finished pass wrote, by which two are compared. */
uint32_t driver_hash(const struct driver *driver);
/* Leaves the FPGA idle, with its interrupt low. */
void driver_close(struct driver *driver);

#endif
