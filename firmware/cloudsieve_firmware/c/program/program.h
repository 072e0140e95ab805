/* The flight program: frames and telecommands in, space packets out. Call it from one thread.
 * layouts.h has the report and the outcomes, and port.h and files.h what the board must give. */
#ifndef PROGRAM_H
#define PROGRAM_H
#include "camera_frame.h"

struct board {
    /* The program lays out all that it needs in this area, which no frame may overlap. Both its
     * ends lie on multiples of CACHE_LINE_BYTES. */
    struct area shared;
    /* The processor's own RAM, for the network, aligned to 8 bytes. Without it, `shared` serves. */
    struct arena fast;
    uint32_t ticks_per_second;
};

/* Call it after every reset, and nothing else until it has given OUTCOME_DONE. The queue goes on
 * from its files. `mission` is the exported mission.blob, aligned to 8 bytes. It is the protected
 * copy of the settings and of the first model, so it must stay in place. */
enum outcome program_open(const void *mission, size_t size, const struct board *board);

/* Screens and codes a frame, and queues its file. After OUTCOME_DONE the file outlasts any reset,
 * and the frame's memory is free. The frame is only ever read, and a file is never queued twice, so
 * after a reset or any other outcome the same call may be made again. */
enum outcome program_capture(const struct camera_frame *frame);
/* How the last capture went. Its file stays in the report's count of extents until the next. */
const struct report *program_last_report(void);
const struct area *program_last_extents(void);

/* The mission's settings for a pass of so many bytes. */
struct pass_settings program_pass_settings(uint64_t bytes);
/* Gives port_send_packet the housekeeping, then the best that the queue owes. Returns false, having
 * sent nothing, if the settings are impossible. */
bool program_send_pass(const struct pass_settings *settings);

/* Obeys one space packet. False if it is bad, and then nothing has changed. Whoever can send one
 * can remove data, so the radio must authenticate it first. */
bool program_obey(const uint8_t *packet, size_t size);

/* For downlink/queue.h, to read its figures or to add a file that was made elsewhere. */
struct queue *program_queue(void);

#endif
