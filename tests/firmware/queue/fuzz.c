/* Spoiled scenes, telecommands and stored files, with calls that fail. Usage: fuzz ROUNDS SCENE...
 *
 * It prints the scenes stored, the telecommands obeyed and refused, and the packets sent. */
#include <stdio.h>
#include <stdlib.h>

#include "native.c"

enum { SCENES = 5, FILES = FIRST_SCENE_FILE + SCENES * FILES_A_SCENE, MAX_BYTES = 1 << 17 };

static struct file {
    uint32_t size;
    uint8_t bytes[MAX_BYTES];
} files[FILES], samples[16];
static uint8_t last_id[QUEUE_ID_BYTES];
static unsigned failures, counts[4];

static unsigned below(unsigned limit) { return rand() % limit; }

static int32_t play(int operation, uint32_t number, uint32_t offset, const void *bytes,
                    uint32_t size)
{
    struct file *file = &files[number];
    const uint8_t *packet = bytes;
    if (operation == 't' && packet[7] == PACKET_KIND_PLAIN && packet[8] > 0x80)
        memcpy(last_id, packet + 14, sizeof last_id);
    counts[3] += operation == 't';
    if (failures && !below(failures))
        return operation == 'r' || below(2) ? FILES_FAILED : FILES_FULL;
    if (operation == 'x')
        file->size = 0;
    if (operation == 'a' && size > MAX_BYTES - file->size)
        return FILES_FULL;
    if (operation == 'a') {
        memcpy(file->bytes + file->size, bytes, size);
        file->size += size;
    }
    if (operation != 'r' || offset >= file->size)
        return 0;
    size = size < file->size - offset ? size : file->size - offset;
    memcpy((void *)bytes, file->bytes + offset, size);
    return size;
}

/* Half of the changes fall near the start, where a scene has its header and its mask. */
static void spoil(uint8_t *bytes, uint32_t size, unsigned changes)
{
    while (size && changes--) {
        uint8_t *byte = &bytes[below(size > 400 && below(2) ? 400 : size)];
        *byte = below(2) ? *byte ^ 1u << below(8) : below(2) * 255;
    }
}

/* The bytes go in a block of their own size, so that reading past them is seen. */
static uint32_t order(uint32_t letter, const void *bytes, uint32_t size, unsigned changes)
{
    uint8_t *copy = memcpy(malloc(size), bytes, size);
    spoil(copy, size, changes);
    if (letter == 'T' && size > QUEUE_CRC_BYTES)
        for (uint32_t at = 0, crc = crc32_of(0, copy, size - 4); at < 4; at++)
            copy[size - 1 - at] = crc >> 8 * at;
    uint32_t reply = native_order(letter, copy, size);
    free(copy);
    return reply;
}

static void send_command(void)
{
    uint8_t packet[300] = {0x18, 1, [6] = 2 + below(2), 1 + below(3)};
    uint32_t size = packet[7] == COMMAND_END_OF_REPORT ? 12 : 37;
    memcpy(packet + 8, last_id, sizeof last_id);
    for (unsigned at = 16; at < sizeof packet; at++)
        packet[at] = below(packet[7] == COMMAND_HOLDS ? 128 : at % 4 ? 1 : 10);
    if (packet[7] == COMMAND_HOLDS)
        size = 22 + (packet[17] = below(40));
    counts[2 - order('T', packet, below(20) ? size : below(sizeof packet), below(3))]++;
}

int main(int count, char **arguments)
{
    host = play;
    for (int at = 2; at < count; at++) {
        FILE *stream = fopen(arguments[at], "rb");
        samples[at - 2].size = fread(samples[at - 2].bytes, 1, MAX_BYTES, stream);
        fclose(stream);
    }
    for (int round = 0; round < atoi(arguments[1]); round++) {
        struct queue_settings settings = {below(60000), 1,      below(2),
                                          below(257),   SCENES, 1 + below(9)};
        struct pass_settings pass = {below(9000), below(900), 64 + below(600),
                                     below(3),    5,          below(3) / 2};
        const struct file *sample = &samples[below(count - 2)];
        struct file *stored =
            &files[below(3) ? FILES - 1 - below(SCENES * FILES_A_SCENE) : below(2)];
        failures = below(4) ? 0 : 2 + below(200);
        if (round % 8 == 0)
            order('O', &settings, sizeof settings, 0);
        counts[0] +=
            order('A', sample->bytes, below(9) ? sample->size : below(sample->size), below(4));
        order('R', "", 0, 0);
        order('P', &pass, sizeof pass, 0);
        for (unsigned commands = 4; commands--;)
            send_command();
        if (!below(20))
            order('D', last_id, sizeof last_id, 0);
        spoil(stored->bytes, stored->size, below(3));
        stored->size -= below(20) ? 0 : below(stored->size + 1);
    }
    printf("%u %u %u %u\n", counts[0], counts[1], counts[2], counts[3]);
}
