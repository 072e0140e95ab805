/* The flight program: frames and telecommands in, space packets out. Call it from one thread.
 * layouts.h has the structures and the outcomes, and port.h what the board must give. */
#ifndef PROGRAM_H
#define PROGRAM_H
#include "support.h"

/* Call it after every reset; the queue goes on from its files.
 *
 * `mission` is the exported mission.blob, aligned to 8 bytes. It is the protected copy of the
 * settings and the model, so it must stay in place. All that the program needs is laid out in
 * `shared`, which no frame may overlap. `fast` is RAM of the processor's own for the network; if it
 * is empty, that comes from `shared` too. */
enum outcome program_open(const void *mission, size_t size, struct area shared, struct arena fast);

/* Screens and codes a frame that lies in memory as the camera wrote it, and queues its file. After
 * OUTCOME_DONE the file outlasts any reset, and the frame's memory is free. The frame is only ever
 * read, so after any other outcome the same call may be made again. */
enum outcome program_capture(const struct frame *frame);

/* Gives port_send_packet the best that the queue owes, best first, in at most so many bytes. */
enum outcome program_send_pass(uint64_t bytes);

/* Obeys one space packet. False if it is bad, and then nothing has changed. Whoever can send one
 * can remove data, so the radio must authenticate it first. */
bool program_obey(const uint8_t *packet, size_t size);

/* The mission's settings, as telecommands have changed them. They apply from the next call. */
struct mission *program_settings(void);
/* How the last capture since the reset went. */
const struct report *program_last_report(void);

#endif
