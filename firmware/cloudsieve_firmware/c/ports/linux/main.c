/* cloudsieve-payload: the flight program as a Linux service. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <getopt.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "answers.h"
#include "devices.h"
#include "port.h"
#include "radio.h"
#include "system.h"

static const char usage[] =
    "usage: cloudsieve-payload [OPTION]... MISSION.blob QUEUE_FOLDER\n"
    "  --listen ADDRESS:PORT  for requests; 127.0.0.1:7431 by default. It checks no password.\n"
    "  --frames FOLDER        where `capture file=NAME` looks\n"
    "  --radio TTY            packets and telecommands as KISS frames; set its speed with stty\n"
    "  --bitstream NAME       in /lib/firmware, for reloading the FPGA after an upset\n"
    "  --watchdog DEVICE      such as /dev/watchdog\n"
    "  --trials               let `cloudsieve run --board` fly missions of its own\n";

enum { LISTENER, RADIO, FIRST_CLIENT, SOURCES = FIRST_CLIENT + 8 };
enum { POLL_MILLISECONDS = 500, TRIAL_IDLE_TICKS = 120 * TICKS_PER_SECOND, BAD_USAGE = 2 };

static struct pollfd sources[SOURCES];
static volatile sig_atomic_t must_stop;

static void note_stop(int signal) { must_stop = signal; }

static _Noreturn void refuse_usage(void)
{
    fputs(usage, stderr);
    exit(BAD_USAGE);
}

static int open_listener(const char *where)
{
    char host[INET_ADDRSTRLEN], rest;
    unsigned port;
    struct sockaddr_in address = {.sin_family = AF_INET};
    socklen_t size = sizeof address;
    if (sscanf(where, "%15[^:]:%6u%c", host, &port, &rest) != 2 || port > UINT16_MAX ||
        !inet_pton(AF_INET, host, &address.sin_addr))
        refuse_usage();
    address.sin_port = htons(port);
    /* A client's socket inherits TCP_NODELAY, without which each reply would wait for an ACK. */
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), yes = 1;
    require(listener >= 0 && !setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes) &&
                !setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes) &&
                !bind(listener, (void *)&address, size) && !listen(listener, SOURCES) &&
                !getsockname(listener, (void *)&address, &size),
            where);
    printf("Listening on %s:%u\n", host, ntohs(address.sin_port));
    fflush(stdout);
    return listener;
}

static void accept_client(void)
{
    struct connection client = {.socket = accept(sources[LISTENER].fd, NULL, NULL)};
    for (unsigned at = FIRST_CLIENT; at < SOURCES; at++)
        if (sources[at].fd < 0) {
            sources[at] = (struct pollfd){.fd = client.socket, .events = POLLIN};
            return;
        }
    connection_say(&client, "error too many clients are connected");
    connection_close(&client);
}

/* False if the client has gone, or has been idle for too long. */
static bool await_request(int socket)
{
    struct pollfd source = {.fd = socket, .events = POLLIN};
    for (uint32_t since = port_ticks(); poll(&source, 1, POLL_MILLISECONDS) <= 0;) {
        if (must_stop || port_ticks() - since > TRIAL_IDLE_TICKS)
            return false;
        port_kick_watchdog();
    }
    return recv(socket, &(char){0}, 1, MSG_PEEK) == 1;
}

static void serve_client(struct pollfd *source)
{
    struct connection client = {.socket = source->fd};
    while (!must_stop && await_request(client.socket) && answer(&client))
        if (!trial_is_running())
            return;
    if (trial_is_running())
        trial_end();
    connection_close(&client);
    source->fd = -1;
}

static void serve(void)
{
    while (!must_stop) {
        port_kick_watchdog();
        if (poll(sources, SOURCES, POLL_MILLISECONDS) <= 0)
            continue;
        if (sources[RADIO].revents)
            radio_listen(sources[RADIO].fd);
        for (unsigned at = FIRST_CLIENT; at < SOURCES; at++)
            if (sources[at].revents)
                serve_client(&sources[at]);
        if (sources[LISTENER].revents)
            accept_client();
    }
}

int main(int count, char **arguments)
{
    static const struct option known[] = {
        {"listen", required_argument, NULL, 'l'},
        {"frames", required_argument, NULL, 'f'},
        {"radio", required_argument, NULL, 'r'},
        {"bitstream", required_argument, NULL, 'b'},
        {"watchdog", required_argument, NULL, 'w'},
        {"trials", no_argument, NULL, 't'},
        {0},
    };
    const char *given[UINT8_MAX] = {['l'] = "127.0.0.1:7431"};
    for (int letter; (letter = getopt_long(count, arguments, "", known, NULL)) != -1;)
        given[letter] = optarg ?: "";
    if (given['?'] || count - optind != 2)
        refuse_usage();
    /* A request that has begun is finished first. */
    const struct sigaction stopping = {.sa_handler = note_stop, .sa_flags = SA_RESTART};
    sigaction(SIGTERM, &stopping, NULL);
    sigaction(SIGINT, &stopping, NULL);
    for (unsigned at = 0; at < SOURCES; at++)
        sources[at] = (struct pollfd){.fd = -1, .events = POLLIN};
    sources[RADIO].fd = given['r'] ? open_tty(given['r']) : -1;
    devices_open(given['b']);
    answers_open(&(struct payload_options){arguments[optind], arguments[optind + 1], given['f'],
                                           sources[RADIO].fd, given['t']});
    sources[LISTENER].fd = open_listener(given['l']);
    if (given['w'])
        watchdog_open(given['w']);
    serve();
    watchdog_disarm();
    return EXIT_SUCCESS;
}
