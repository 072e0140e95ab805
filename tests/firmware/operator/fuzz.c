/* Gives the firmware spoiled telecommands, on files that sometimes fail, under the sanitizers.
 *
 * usage: fuzz-commands ROUNDS MISSION.blob SCENE.rhb PACKETS */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "capture.h"
#include "files.h"
#include "operator/operator.h"
#include "port.h"
#include "store.h"

enum { FILES = 4096, MAX_PACKETS = 1024, POOL_BYTES = 1 << 18, FAILS_ONE_IN = 300 };

static struct bytes {
    uint8_t *at;
    size_t size;
} files[FILES], scene, packets[MAX_PACKETS];
static const struct mission_head *mission;
static struct queue *queue;
static struct operator *operator;
static uint64_t state;
static bool may_fail;
static unsigned long writes; /* but for the journal, which any call may compact */

static uint32_t below(uint32_t limit)
{
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (state >> 33) % limit;
}

static bool fails(void) { return may_fail && !below(FAILS_ONE_IN); }

int32_t files_read(uint32_t file, uint32_t offset, void *bytes, uint32_t size)
{
    if (fails())
        return FILES_FAILED;
    if (file >= FILES || offset >= files[file].size)
        return 0;
    size = min(size, files[file].size - offset);
    memcpy(bytes, files[file].at + offset, size);
    return size;
}

int files_append(uint32_t file, const void *bytes, uint32_t size)
{
    bool is_cut = file >= FILES || fails();
    size = file >= FILES ? 0 : is_cut ? below(size + 1) : size;
    writes += file >= JOURNAL_FILES;
    if (size) {
        files[file].at = realloc(files[file].at, files[file].size + size);
        memcpy(files[file].at + files[file].size, bytes, size);
        files[file].size += size;
    }
    return is_cut ? FILES_FAILED : 0;
}

int files_sync(void) { return fails() ? FILES_FAILED : 0; }

int files_remove(uint32_t file)
{
    writes += file >= JOURNAL_FILES;
    if (fails())
        return FILES_FAILED;
    if (file < FILES)
        files[file].size = 0;
    return 0;
}

void port_send_packet(const uint8_t *packet, size_t size)
{
    uint32_t stated = __builtin_bswap32(read_little(packet + size - QUEUE_CRC_BYTES, 4));
    assert(size <= mission->pass.packet_bytes);
    assert(crc32_of(0, packet, size - QUEUE_CRC_BYTES) == stated);
}

uint32_t port_ticks(void) { return 0; }
void port_kick_watchdog(void) {}
bool port_repair_code(void) { return false; }

static struct bytes read_whole(const char *path)
{
    FILE *file = fopen(path, "rb");
    assert(file && !fseek(file, 0, SEEK_END));
    struct bytes read = {malloc(ftell(file)), ftell(file)};
    rewind(file);
    assert(fread(read.at, 1, read.size, file) == read.size && !fclose(file));
    return read;
}

static const uint8_t *scene_at(struct source *source, uint32_t offset, uint32_t *run)
{
    *run = source->size - offset;
    return scene.at + offset;
}

/* Each block is the exact size, so that the sanitizer sees a step beyond it. */
static struct arena renewed(void **block, size_t size)
{
    free(*block);
    return (struct arena){*block = malloc(size), size};
}

static void boot(void)
{
    static void *blocks[3];
    struct arena pool = renewed(&blocks[0], POOL_BYTES);
    struct arena queue_ram = renewed(&blocks[1], queue_ram_bytes(&mission->queue));
    struct arena own_ram = renewed(&blocks[2], operator_ram_bytes());
    store_init(pool.next, pool.left);
    assert(queue = queue_open(&mission->queue, &queue_ram));
    const void *model = (const uint8_t *)mission + mission->model.address;
    struct operator_setup setup = {queue, &mission->queue, &mission->settings,
                                   &mission->order.scene, model};
    assert(operator = operator_open(&setup, &own_ram));
    queue_add(queue, &(struct source){scene.size, scene_at});
}

static void spoil(uint8_t *packet, size_t size)
{
    static const uint8_t edges[] = {0, 1, 2, 3, 4, 7, 8, 9, 0x7F, 0x80, 0xFF};
    /* Most of an upload is data, and its fields come first. */
    uint8_t *byte = packet + below(below(2) ? min(size, 40) : (int)size);
    if (below(2))
        *byte ^= 1 << below(8);
    else
        *byte = below(2) ? edges[below(sizeof edges)] : below(256);
}

/* Returns whether it was obeyed. */
static bool send(struct bytes good, bool is_spoiled)
{
    size_t size = is_spoiled && !below(5) ? below(300) : good.size;
    uint8_t *packet = malloc(size);
    for (size_t at = 0; at < size; at++)
        packet[at] = at < good.size ? good.at[at] : below(256);
    for (unsigned count = is_spoiled && size ? 1 + below(3) : 0; count--;)
        spoil(packet, size);
    if (size >= QUEUE_CRC_BYTES && below(10)) {
        uint32_t crc = __builtin_bswap32(crc32_of(0, packet, size - QUEUE_CRC_BYTES));
        memcpy(packet + size - QUEUE_CRC_BYTES, &crc, sizeof crc);
    }
    unsigned long before = writes;
    bool is_obeyed = operator_obey(operator, packet, size);
    /* After a failure, any call may make the queue mend its files. */
    assert(is_obeyed || (is_spoiled && (may_fail || writes == before)));
    free(packet);
    return is_obeyed;
}

/* Whatever was sent, the next frame has valid fields and a whole model. Returns its CRC. */
static uint32_t check_next_frame(void)
{
    struct order order = mission->order;
    operator_prepare(operator, &order);
    order.scene.height = order.scene.parts = 1;
    assert(capture_is_valid(&(struct begin){.scene = order.scene}));
    assert(store_model() && !blob_check(store_model(), POOL_BYTES));
    return store_model()->crc;
}

int main(int count, char **arguments)
{
    static struct bytes stream;
    unsigned known = 0, obeyed = 0, refused = 0, changes = 0;
    assert(count == 5);
    mission = (const void *)read_whole(arguments[2]).at;
    scene = read_whole(arguments[3]);
    stream = read_whole(arguments[4]);
    for (uint8_t *at = stream.at; at < stream.at + stream.size; at += packets[known++].size)
        packets[known] = (struct bytes){at, QUEUE_PRIMARY_BYTES + 1 + (at[4] << 8 | at[5])};
    /* A spoiled number outranks the rest for good, so each round is a new launch. */
    for (unsigned round = atoi(arguments[1]); round--;) {
        for (unsigned file = 0; file < FILES; file++)
            files[file].size = 0;
        may_fail = round % 2;
        boot();
        uint32_t model = check_next_frame(), spoils_one_in = 1 + below(12);
        for (unsigned step = 0; step < 2 * known; step++) {
            struct bytes good = packets[step < known ? step : below(known)];
            bool is_spoiled = !below(spoils_one_in), is_obeyed = send(good, is_spoiled);
            obeyed += is_spoiled && is_obeyed;
            refused += !is_obeyed;
            if (!below(40))
                boot();
            struct pass_settings pass = mission->pass;
            pass.bytes = below(3000);
            if (!below(10))
                assert(operator_send_pass(operator, pass, store_arena()));
            uint32_t now = check_next_frame();
            changes += now != model;
            model = now;
        }
    }
    printf("%u %u %u\n", obeyed, refused, changes);
}
