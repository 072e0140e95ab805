/* What cloudsieve-payload does for each request. This also gives port_send_packet. */
#ifndef ANSWERS_H
#define ANSWERS_H
#include "connection.h"

struct payload_options {
    const char *mission, *queue; /* a file and a folder */
    const char *frames;          /* the folder that `capture file=` reads, or NULL */
    int radio; /* a tty, or -1 for packets to go back to whoever asks for a pass */
    bool allows_trials;
};

/* Opens the flight program, or ends this one. */
void answers_open(const struct payload_options *options);
/* Reads one request and answers it. False if the connection should now be closed. */
bool answer(struct connection *client);

/* A trial runs a client's own mission on an empty queue. No one else may be served meanwhile. */
bool trial_is_running(void);
void trial_end(void);

#endif
