/* One client's socket. After any failure the other calls do nothing, and `is_broken` says so. */
#ifndef CONNECTION_H
#define CONNECTION_H
#include "support.h"

struct connection {
    int socket;
    bool is_broken;
};

/* Each gives up if the client stalls or trickles. A line loses its end, and may hold no NUL. */
bool connection_read_line(struct connection *connection, char *line, size_t room);
bool connection_read(struct connection *connection, void *bytes, size_t size);

__attribute__((format(printf, 2, 3))) void connection_say(struct connection *connection,
                                                          const char *format, ...);
/* Sends the line "data SIZE", and then the bytes. */
void connection_send_data(struct connection *connection, const void *bytes, size_t size);
/* Lets the client read all that was sent, even if it is still writing. */
void connection_close(struct connection *connection);

#endif
