#define _GNU_SOURCE
#include "answers.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../../downlink/queue.h"
#include "../../program/mission.h"
#include "../../program/program.h"
#include "../files/files_port.h"
#include "cloudsieve_payload.h"
#include "devices.h"
#include "port.h"
#include "radio.h"
#include "request.h"
#include "system.h"

enum { PROTOCOL_VERSION = 1, MAX_MISSION_BYTES = 4 << 20, MAX_LINE_BYTES = 1 << 18 };

static const char *const explanations[] = OUTCOME_EXPLANATIONS;
static struct payload_options options;
static struct blob {
    struct mission_head *head;
    size_t size;
} own, tried;
static char trial_folder[PATH_MAX];
static struct connection *asking;

static size_t read_up_to(int file, uint8_t *bytes, size_t size)
{
    size_t done = 0;
    for (ssize_t count; done < size && (count = read(file, bytes + done, size - done)) > 0;)
        done += count;
    return done;
}

static enum outcome open_program(struct blob mission, const char *folder)
{
    require((!mkdir(folder, 0777) || errno == EEXIST) && files_use_posix(folder), folder);
    struct board board = {.shared = shared_memory.area, .ticks_per_second = TICKS_PER_SECOND};
    return program_open(mission.head, mission.size, &board);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static void remove_trial_folder(void)
{
    bool is_gone = !nftw(trial_folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS) || errno == ENOENT;
    require(is_gone, trial_folder);
}

bool trial_is_running(void) { return tried.head; }

void trial_end(void)
{
    free(tried.head);
    tried.head = NULL;
    remove_trial_folder();
    enum outcome outcome = open_program(own, options.queue);
    if (outcome) {
        fprintf(stderr, "%s: %s\n", options.mission, explanations[outcome]);
        exit(EXIT_FAILURE);
    }
}

void answers_open(const struct payload_options *given)
{
    options = *given;
    int file = open(options.mission, O_RDONLY);
    require(file >= 0 && (own.head = malloc(MAX_MISSION_BYTES)), options.mission);
    own.size = read_up_to(file, (uint8_t *)own.head, MAX_MISSION_BYTES);
    close(file);
    snprintf(trial_folder, sizeof trial_folder, "%s/cloudsieve-trial", options.queue);
    trial_end();
}

void port_send_packet(const uint8_t *packet, size_t size)
{
    if (options.radio >= 0 && !trial_is_running())
        radio_transmit(options.radio, packet, size);
    else
        connection_send_data(asking, packet, size);
}

/* Each of these says "ok" or "failed" itself, or returns what is wrong with the request. */

static const struct mission_head *mission_in_use(void) { return tried.head ?: own.head; }

static bool fits_frame_store(uint32_t offset, uint64_t size)
{
    return offset + size + PAYLOAD_READ_MARGIN_BYTES <= frame_store.area.bytes;
}

static const char *place_frame(struct camera_frame *frame, uint64_t size)
{
    const struct mission_head *mission = mission_in_use();
    if (!fits_frame_store(0, size))
        return "the frame is larger than the frame store";
    frame->address = frame_store.area.address;
    frame->rows = (size - mission->other_bytes) / mission->row_bytes;
    return size && mission_frame_bytes(mission, frame->rows) == size
               ? NULL
               : "the mission's camera gives no frame of that size";
}

static const char *load_from_socket(struct camera_frame *frame, uint32_t size)
{
    const char *fault = place_frame(frame, size);
    if (fault)
        return fault;
    bool is_whole = connection_read(asking, frame_store.mapped, size);
    frame_store_clean(size);
    return is_whole ? NULL : "the frame did not arrive whole";
}

static const char *load_from_file(struct camera_frame *frame, const char *name)
{
    char path[PATH_MAX];
    struct stat status;
    if (!options.frames || strchr(name, '/') ||
        snprintf(path, sizeof path, "%s/%s", options.frames, name) >= PATH_MAX)
        return "file= names a file in the folder of --frames, with no path";
    int file = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
    if (file < 0)
        return strerror(errno);
    const char *fault = fstat(file, &status) || !S_ISREG(status.st_mode)
                            ? "that is not a plain file"
                            : place_frame(frame, status.st_size);
    if (!fault) {
        if (read_up_to(file, frame_store.mapped, status.st_size) != (size_t)status.st_size)
            fault = "the file could not be read whole";
        frame_store_clean(status.st_size);
    }
    close(file);
    return fault;
}

static const char *find_at_address(struct camera_frame *frame, uint32_t address, uint32_t rows)
{
    frame->address = address, frame->rows = rows;
    uint32_t size = mission_frame_bytes(mission_in_use(), rows);
    return fits_frame_store(address - frame_store.area.address, size)
               ? NULL
               : "the frame lies outside the frame store";
}

static const char *say_failed(enum outcome outcome)
{
    connection_say(asking, "failed %s", explanations[outcome]);
    return NULL;
}

static const char *capture(struct text_request *request)
{
    char stem[MAX_NAME + 1];
    struct camera_frame frame = request->frame;
    const char *fault = request->file ? load_from_file(&frame, request->file)
                        : isnan(request->bytes)
                            ? find_at_address(&frame, request->address, request->rows)
                            : load_from_socket(&frame, request->bytes);
    if (fault)
        return fault;
    if (request->file && !frame.name) {
        const char *end = strrchr(request->file, '.') ?: strchr(request->file, '\0');
        snprintf(stem, sizeof stem, "%.*s", (int)(end - request->file), request->file);
        frame.name = stem;
    }
    uint32_t started = port_ticks();
    enum outcome outcome = program_capture(&frame);
    if (outcome)
        return say_failed(outcome);
    const struct report *report = program_last_report();
    connection_say(asking, "ok parts=%" PRIu32 " retries=%" PRIu32 " microseconds=%" PRIu32,
                   report->parts, report->retries, port_ticks() - started);
    return NULL;
}

static const char *send_file(void)
{
    const struct report *report = program_last_report();
    if (report->outcome || !report->extents)
        return "no file is at hand; ask straight after a capture";
    const struct area *extent = program_last_extents();
    for (uint32_t left = report->extents; left; left--, extent++)
        connection_send_data(asking, port_memory(extent->address), extent->bytes);
    connection_say(asking, "ok");
    return NULL;
}

static const char *send_pass(uint64_t bytes)
{
    struct pass_settings settings = program_pass_settings(bytes);
    connection_say(asking, program_send_pass(&settings) ? "ok" : "failed the link's settings");
    return NULL;
}

static const char *obey(uint32_t size)
{
    uint8_t packet[QUEUE_MAX_COMMAND_BYTES];
    if (size > sizeof packet || !connection_read(asking, packet, size))
        return "the telecommand is too long, or did not arrive whole";
    connection_say(asking, program_obey(packet, size) ? "ok" : "failed the telecommand is bad");
    return NULL;
}

static const char *say_status(void)
{
    struct queue_figures figures;
    queue_figures(program_queue(), &figures);
    connection_say(asking,
                   "ok version=%d frame_store=0x%" PRIX32 " frame_store_bytes=%" PRIu32
                   " scenes=%" PRIu32 " used_bytes=%" PRIu64,
                   PROTOCOL_VERSION, frame_store.area.address, frame_store.area.bytes,
                   figures.scenes, figures.used_bytes);
    return NULL;
}

static const char *begin_trial(uint32_t size)
{
    if (!options.allows_trials)
        return "this program was started without --trials";
    if (trial_is_running() || size > MAX_MISSION_BYTES || !(tried.head = malloc(size + 1)))
        return "a connection has one trial, of a mission of at most 4 MiB";
    if (!connection_read(asking, tried.head, tried.size = size))
        return "the mission did not arrive whole";
    enum outcome outcome = open_program(tried, trial_folder);
    if (outcome)
        return explanations[outcome];
    connection_say(asking, "ok");
    return NULL;
}

static const char *carry_out(struct text_request *request)
{
    switch (request->verb) {
    case VERB_CAPTURE:
        return capture(request);
    case VERB_FILE:
        return send_file();
    case VERB_PASS:
        return send_pass(request->bytes);
    case VERB_OBEY:
        return obey(request->bytes);
    case VERB_TRIAL:
        return begin_trial(request->bytes);
    default:
        return say_status();
    }
}

/* After an error no one knows where the next request begins, so the connection ends. */
bool answer(struct connection *client)
{
    static char line[MAX_LINE_BYTES];
    static struct text_request request;
    const char *fault = "a request is one line of text, of at most 256 KiB, sent within 10 s";
    asking = client;
    if (connection_read_line(client, line, sizeof line))
        fault = request_parse(line, &request) ?: carry_out(&request);
    if (fault)
        connection_say(client, "error %s", fault);
    return !fault && !client->is_broken;
}
