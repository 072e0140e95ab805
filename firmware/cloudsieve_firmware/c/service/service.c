#include "service.h"

#include "bench_port.h"
#include "requests.h"
#include "store.h"

enum { AT_KIND = 2, AT_SEQUENCE, AT_LENGTH, AT_CHECK = 6, SYNC_BYTES = AT_KIND };

/* One spare byte first puts the payload on a word boundary. */
#define BUFFER_WORDS ((1 + FRAME_HEAD_BYTES + FRAME_MAX_PAYLOAD + FRAME_CRC_BYTES + 3) / 4)
static uint32_t request_buffer[BUFFER_WORDS], reply_buffer[BUFFER_WORDS];
#define REQUEST ((uint8_t *)request_buffer + 1)
#define REPLY ((uint8_t *)reply_buffer + 1)

/* A bit flip in this file's code could stop all replies while the watchdog is still kicked. So the
 * code is repaired after any bad frame, and after many polls without a good one. A poll that reads
 * bytes counts for more than an idle one. */
enum { IDLE_POLL_WEIGHT = 1, READ_POLL_WEIGHT = 64, POLLS_BEFORE_REPAIR = 1 << 18 };

static size_t received, polls_since_frame;
static bool has_replied;

static size_t length_of(const uint8_t *frame) { return read_little(frame + AT_LENGTH, 2); }

static uint8_t head_check(const uint8_t *frame)
{
    return 0xFF ^ frame[AT_KIND] ^ frame[AT_SEQUENCE] ^ frame[AT_LENGTH] ^ frame[AT_LENGTH + 1];
}

static bool head_is_valid(const uint8_t *frame)
{
    return read_little(frame, SYNC_BYTES) == FRAME_SYNC && frame[AT_CHECK] == head_check(frame) &&
           length_of(frame) <= FRAME_MAX_PAYLOAD;
}

static uint32_t crc_of_frame(const uint8_t *frame)
{
    return crc32_of(0, frame + SYNC_BYTES, FRAME_HEAD_BYTES - SYNC_BYTES + length_of(frame));
}

static bool crc_holds(const uint8_t *frame)
{
    const uint8_t *stated = frame + FRAME_HEAD_BYTES + length_of(frame);
    return read_little(stated, FRAME_CRC_BYTES) == crc_of_frame(frame);
}

static void seal(uint8_t *frame, enum reply kind, size_t length)
{
    write_little(frame, SYNC_BYTES, FRAME_SYNC);
    frame[AT_KIND] = kind;
    frame[AT_SEQUENCE] = REQUEST[AT_SEQUENCE];
    write_little(frame + AT_LENGTH, 2, length);
    frame[AT_CHECK] = head_check(frame);
    write_little(frame + FRAME_HEAD_BYTES + length, FRAME_CRC_BYTES, crc_of_frame(frame));
}

static void send(const uint8_t *frame)
{
    static const uint8_t idle[FRAME_IDLE_BYTES];
    port_write(frame, FRAME_HEAD_BYTES + length_of(frame) + FRAME_CRC_BYTES);
    port_write(idle, sizeof idle);
}

static void answer(void)
{
    unsigned kind = REQUEST[AT_KIND];
    if (!crc_holds(REQUEST)) {
        /* Not in the reply's buffer, which may yet be asked for again. */
        uint8_t garbled[FRAME_HEAD_BYTES + FRAME_CRC_BYTES];
        requests_count_bad_frame();
        store_repair();
        seal(garbled, REPLY_GARBLED, 0);
        send(garbled);
        return;
    }
    polls_since_frame = 0;
    if (kind >= REPLY_DONE) /* our own reply, from a line that echoes */
        return;
    bool is_repeat = has_replied && REQUEST[AT_SEQUENCE] == REPLY[AT_SEQUENCE];
    if (is_repeat)
        store_repair();
    if (is_repeat && !(head_is_valid(REPLY) && crc_holds(REPLY))) {
        /* Acting twice could count cells twice, so the host must start that work again. */
        REPLY[FRAME_HEAD_BYTES] = REFUSAL_NO_SCENE;
        seal(REPLY, REPLY_REFUSED, 1);
    }
    if (!is_repeat || kind == REQUEST_HELLO) {
        struct output reply = {.next = REPLY + FRAME_HEAD_BYTES, .room = FRAME_MAX_PAYLOAD};
        enum refusal refusal =
            request_handle(kind, REQUEST + FRAME_HEAD_BYTES, length_of(REQUEST), &reply);
        if (refusal)
            REPLY[FRAME_HEAD_BYTES] = refusal;
        seal(REPLY, refusal ? REPLY_REFUSED : REPLY_DONE,
             refusal ? 1 : FRAME_MAX_PAYLOAD - reply.room);
        has_replied = true;
    }
    send(REPLY);
}

void service_init(void *pool, size_t size)
{
    received = 0;
    has_replied = false;
    requests_init(pool, size);
}

bool service_poll(void)
{
    size_t awaited = FRAME_HEAD_BYTES;
    if (received >= FRAME_HEAD_BYTES && !head_is_valid(REQUEST)) {
        for (unsigned at = 1; at < FRAME_HEAD_BYTES; at++)
            REQUEST[at - 1] = REQUEST[at];
        received = FRAME_HEAD_BYTES - 1;
    } else if (received >= FRAME_HEAD_BYTES) {
        awaited += length_of(REQUEST) + FRAME_CRC_BYTES;
    }
    if (received >= awaited) {
        answer();
        received = 0;
        return true;
    }
    size_t arrived = port_read(REQUEST + received, awaited - received);
    received += arrived;
    return arrived;
}

void service_run(void)
{
    for (;;) {
        bool has_read = service_poll();
        if (!has_read)
            port_idle();
        polls_since_frame += has_read ? READ_POLL_WEIGHT : IDLE_POLL_WEIGHT;
        if (polls_since_frame >= POLLS_BEFORE_REPAIR) {
            polls_since_frame = 0;
            store_repair();
        }
        port_kick_watchdog();
    }
}
