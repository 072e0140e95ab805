#define _DEFAULT_SOURCE
#include "connection.h"

#include <errno.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "port.h"
#include "system.h"

/* Each step of so many bytes has one deadline. */
enum { STEP_BYTES = 1 << 16, STEP_TICKS = 10 * TICKS_PER_SECOND, POLL_MILLISECONDS = 200 };
enum { CLOSING_TICKS = 2 * TICKS_PER_SECOND };

/* Moves at least one byte, in the direction of `event`, or returns 0. */
static size_t move_some(int socket, short event, void *bytes, size_t size, uint32_t deadline)
{
    while ((int32_t)(deadline - port_ticks()) > 0) {
        ssize_t count = event == POLLIN ? recv(socket, bytes, size, MSG_DONTWAIT)
                                        : send(socket, bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (count >= 0 || (errno != EAGAIN && errno != EINTR))
            return count < 0 ? 0 : count;
        poll(&(struct pollfd){.fd = socket, .events = event}, 1, POLL_MILLISECONDS);
        port_kick_watchdog();
    }
    return 0;
}

static bool move(int socket, short event, uint8_t *bytes, size_t size)
{
    while (size) {
        size_t left = size < STEP_BYTES ? size : STEP_BYTES, count;
        uint32_t deadline = port_ticks() + STEP_TICKS;
        for (size -= left; left; left -= count, bytes += count)
            if (!(count = move_some(socket, event, bytes, left, deadline)))
                return false;
        port_kick_watchdog();
    }
    return true;
}

bool connection_read(struct connection *connection, void *bytes, size_t size)
{
    return !connection->is_broken && move(connection->socket, POLLIN, bytes, size);
}

bool connection_read_line(struct connection *connection, char *line, size_t room)
{
    uint32_t deadline = port_ticks() + STEP_TICKS;
    line[0] = '\0';
    for (size_t size = 0; size < room; size++) {
        if (!move_some(connection->socket, POLLIN, line + size, 1, deadline) || !line[size])
            return false;
        if (line[size] == '\n') {
            line[size - (size && line[size - 1] == '\r')] = '\0';
            return true;
        }
    }
    return false;
}

static void send_all(struct connection *connection, const void *bytes, size_t size)
{
    if (!connection->is_broken)
        connection->is_broken = !move(connection->socket, POLLOUT, (uint8_t *)bytes, size);
}

void connection_say(struct connection *connection, const char *format, ...)
{
    char line[512];
    va_list arguments;
    va_start(arguments, format);
    int length = clamp(vsnprintf(line, sizeof line, format, arguments), 0, sizeof line - 1);
    va_end(arguments);
    line[length] = '\n';
    send_all(connection, line, length + 1);
}

void connection_send_data(struct connection *connection, const void *bytes, size_t size)
{
    connection_say(connection, "data %zu", size);
    send_all(connection, bytes, size);
}

/* A close with bytes unread would reset the connection, and could lose the last reply. */
void connection_close(struct connection *connection)
{
    char unwanted[4096];
    uint32_t deadline = port_ticks() + CLOSING_TICKS;
    shutdown(connection->socket, SHUT_WR);
    while (move_some(connection->socket, POLLIN, unwanted, sizeof unwanted, deadline))
        ;
    close(connection->socket);
}
