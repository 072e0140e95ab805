/* A port whose link is memory. It spoils models, scenes and frames and gives them to the firmware,
 * built with the sanitizers, which end the run at the first stray access.
 *
 * usage: fuzz SEED ROUNDS SESSION...    A session is a blob, then a BEGIN request. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "blob.h"
#include "bench_port.h"
#include "service.h"

enum { MAX_BYTES = 1 << 17, MAX_FEEDS = 400, OVERHEAD = FRAME_HEAD_BYTES + FRAME_CRC_BYTES };

struct session {
    uint8_t *blob, *begin;
    size_t blob_bytes;
};

static const uint8_t *incoming;
static size_t incoming_bytes, reply_bytes;
static uint8_t reply[2 * FRAME_MAX_PAYLOAD], sequence;
static uint32_t ticks;
static uint64_t state;
static unsigned long accepted, refused, finished;

size_t port_read(uint8_t *bytes, size_t room)
{
    size_t count = room < incoming_bytes ? room : incoming_bytes;
    memcpy(bytes, incoming, count);
    incoming += count, incoming_bytes -= count;
    return count;
}

void port_write(const uint8_t *bytes, size_t size)
{
    if (reply_bytes + size <= sizeof reply)
        memcpy(reply + reply_bytes, bytes, size), reply_bytes += size;
}

void port_idle(void) {}
size_t port_fixed_bytes(void) { return 0; }
uint32_t port_ticks(void) { return ++ticks; }
void port_kick_watchdog(void) {}
bool port_repair_code(void) { return false; }

enum { SLOT_BYTES = 512 * 1024 };
static uint32_t slots[2][SLOT_BYTES / 4];

const uint8_t *port_slot(unsigned slot) { return (const uint8_t *)slots[slot]; }
size_t port_slot_bytes(void) { return SLOT_BYTES; }
void port_slot_erase(unsigned slot) { memset(slots[slot], 0xFF, SLOT_BYTES); }

void port_slot_write(unsigned slot, size_t offset, const void *bytes, size_t size)
{
    memcpy((uint8_t *)slots[slot] + offset, bytes, size);
}

static uint32_t below(uint32_t limit)
{
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (state >> 33) % limit;
}

static void spoil(uint8_t *bytes, size_t size)
{
    static const uint8_t edges[] = {0, 1, 2, 3, 4, 7, 8, 0x7F, 0x80, 0xFF};
    uint8_t *byte = bytes + below(size);
    switch (below(4)) {
    case 0:
        *byte ^= 1 << below(8);
        break;
    case 1:
        *byte = edges[below(sizeof edges)];
        break;
    case 2:
        *byte += below(2) ? 1 : -1;
        break;
    default:
        *byte = below(256);
    }
}

static void deliver(const uint8_t *bytes, size_t size)
{
    incoming = bytes, incoming_bytes = size, reply_bytes = 0;
    while (service_poll())
        ;
}

static size_t build_frame(uint8_t *frame, unsigned kind, const void *payload, size_t size)
{
    write_little(frame, 2, FRAME_SYNC);
    frame[2] = kind, frame[3] = ++sequence;
    write_little(frame + 4, 2, size);
    frame[6] = 0xFF ^ frame[2] ^ frame[3] ^ frame[4] ^ frame[5];
    memcpy(frame + FRAME_HEAD_BYTES, payload, size);
    write_little(frame + FRAME_HEAD_BYTES + size, 4, crc32_of(0, frame + 2, 5 + size));
    return size + OVERHEAD;
}

static bool request(unsigned kind, const void *payload, size_t size)
{
    uint8_t frame[FRAME_MAX_PAYLOAD + OVERHEAD];
    deliver(frame, build_frame(frame, kind, payload, size));
    if (reply_bytes < OVERHEAD || reply[3] != sequence) {
        fprintf(stderr, "request %u got no reply\n", kind);
        exit(1);
    }
    return reply[2] == REPLY_DONE;
}

static void fill(uint8_t *bytes, size_t size)
{
    unsigned style = below(4);
    while (size--)
        *bytes++ = style == 0 ? 0 : style == 1 ? 0xFF : below(256);
}

/* Spoiled frames of any kind and length; then enough idle bytes to end any false start. */
static void babble(void)
{
    static const uint8_t idle[FRAME_MAX_PAYLOAD + OVERHEAD];
    for (unsigned count = 1 + below(4); count; count--) {
        uint8_t payload[FRAME_MAX_PAYLOAD], frame[sizeof idle];
        size_t size = below(2) ? below(10) : below(FRAME_MAX_PAYLOAD + 1);
        fill(payload, size);
        size = build_frame(frame, below(3) ? below(10) : below(256), payload, size);
        if (below(2))
            spoil(frame, below(2) ? FRAME_HEAD_BYTES : size);
        deliver(frame, below(4) ? size : below(size));
    }
    deliver(idle, sizeof idle);
    request(REQUEST_HELLO, idle, 0);
}

static bool upload(const struct session *session)
{
    static uint32_t words[MAX_BYTES / 4];
    uint8_t *blob = memcpy(words, session->blob, session->blob_bytes);
    const struct blob_header *header = (const void *)blob;
    size_t size = session->blob_bytes;
    size_t tables = (const uint8_t *)(blob_nodes(header) + header->nodes) - blob;
    for (unsigned count = below(4); count; count--)
        spoil(blob + 4, (below(8) ? tables : size) - 4);
    /* A good CRC lets the damage through to the checks that matter. */
    size_t covered = header->bytes >= 4 && header->bytes <= size ? header->bytes : size;
    words[0] = crc32_of(0, blob + 4, covered - 4);
    for (size_t offset = 0; offset < size; offset += FRAME_MAX_PAYLOAD - 4) {
        uint8_t payload[FRAME_MAX_PAYLOAD];
        size_t part = min(size - offset, FRAME_MAX_PAYLOAD - 4);
        write_little(payload, 4, offset);
        memcpy(payload + 4, blob + offset, part);
        request(REQUEST_UPLOAD, payload, 4 + part);
    }
    return request(REQUEST_COMMIT, words, 4);
}

static void feed(unsigned cell_bytes)
{
    struct demand demand = {.want = WANT_NOTHING};
    for (unsigned feeds = 0; feeds < MAX_FEEDS && demand.want != WANT_DONE; feeds++) {
        uint8_t payload[FRAME_MAX_PAYLOAD];
        size_t size = demand.count * (demand.want == WANT_CELLS ? cell_bytes : 1);
        fill(payload, size);
        if (!below(200))
            babble();
        if (!request(REQUEST_FEED, payload, size))
            return;
        memcpy(&demand, reply + FRAME_HEAD_BYTES, sizeof demand);
    }
    finished += demand.want == WANT_DONE;
    request(REQUEST_PROFILE, reply, 0);
    request(REQUEST_SETTINGS, &(uint8_t){below(6)}, 1);
}

static void play(const struct session *session)
{
    if (upload(session))
        accepted++;
    else
        refused++;
    struct begin begin;
    memcpy(&begin, session->begin, sizeof begin);
    begin.scene.width = 1 + below(below(4) ? 200 : 900);
    begin.scene.height = 1 + below(200);
    begin.scene.has_fill = below(2);
    begin.scene.bands = 3 + below(MAX_BANDS - 2);
    if (below(2)) { /* a segment in the middle of a scene with margins */
        begin.scene.height = 32 * (1 + below(4));
        begin.scene.top = 32 * below(20), begin.above = 32 * below(begin.scene.top / 32 + 1);
        begin.scene.bottom = 1 + below(300), begin.below = 1 + below(begin.scene.bottom);
        begin.scene.margins[below(4)] = below(below(2) ? 40 : 65536);
        begin.scene.part_kind = below(3);
    }
    begin.scene.preview_budget = below(2) ? below(300) : 16000;
    begin.widest_strip = below(2) ? below(30) : MAX_STRIP;
    for (unsigned count = below(3); count; count--)
        spoil((uint8_t *)&begin, sizeof begin);
    if (request(REQUEST_BEGIN, &begin, sizeof begin))
        feed(((const struct cell_format *)(reply + FRAME_HEAD_BYTES))->cell_bytes);
    struct probe probe = {1 + below(10), 1 + below(30), below(30)};
    if (!below(4) && request(REQUEST_PROBE, &probe, sizeof probe))
        feed(((const struct blob_header *)session->blob)->planes);
    babble();
}

static struct session read_session(const char *path)
{
    uint8_t *bytes = malloc(MAX_BYTES);
    FILE *file = fopen(path, "rb");
    size_t size = fread(bytes, 1, MAX_BYTES, file) - sizeof(struct begin);
    fclose(file);
    return (struct session){bytes, bytes + size, size};
}

int main(int count, char **arguments)
{
    state = strtoull(arguments[1], NULL, 10);
    for (long round = atol(arguments[2]); round; round--) {
        struct session session = read_session(arguments[3 + below(count - 3)]);
        /* Strips grow to fill the pool, so a small one puts the last ring against its guard. */
        size_t pool_bytes = (session.blob_bytes + 2000 + below(30000)) & ~7u;
        void *pool = malloc(pool_bytes);
        service_init(pool, pool_bytes);
        play(&session);
        free(pool);
        free(session.blob);
    }
    printf("%lu %lu %lu\n", accepted, refused, finished);
    return 0;
}
