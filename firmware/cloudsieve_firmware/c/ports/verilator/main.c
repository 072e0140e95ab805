/* Turns a raw frame into a .rhb with the sequencer and the Verilated core. */
#include <stdio.h>
#include <stdlib.h>

#include "sequencer.h"
#include "simulation.h"
#include "store.h"

enum { POOL_BYTES = 1024 * 1024 };

static _Noreturn void fail(const char *path, const char *problem)
{
    fprintf(stderr, "%s: %s\n", path, problem);
    exit(2);
}

static uint8_t *read_file(const char *path, size_t *size)
{
    FILE *file = fopen(path, "rb");
    long length = file && !fseek(file, 0, SEEK_END) ? ftell(file) : -1;
    uint8_t *bytes = length > 0 ? malloc(length) : NULL;
    if (!bytes || fseek(file, 0, SEEK_SET) || !fread(bytes, length, 1, file))
        fail(path, "is missing, empty or unreadable");
    fclose(file);
    *size = length;
    return bytes;
}

int main(int count, char **arguments)
{
    if (count != 5)
        fail("usage", "simulate MODEL.blob SCENE.bin FRAME.raw OUT.rhb");
    size_t size;
    const uint8_t *blob = read_file(arguments[1], &size);
    store_init(malloc(POOL_BYTES), POOL_BYTES);
    if (size < 4 || store_upload(0, blob, size) || store_commit(read_little(blob, 4)))
        fail(arguments[1], "is not a model that this firmware can run");

    const struct scene_fields *scene = (const void *)read_file(arguments[2], &size);
    if (size < sizeof *scene || size != sizeof *scene + scene->notes_bytes ||
        !sequencer_workspace_bytes(scene))
        fail(arguments[2], "is not a scene's fields followed by its notes");

    const uint8_t *frame = read_file(arguments[3], &size);
    unsigned sample_bytes = ceil_shift(scene->depth, 3);
    if (size != (size_t)scene->width * scene->height * scene->bands * sample_bytes)
        fail(arguments[3], "is not the size of that scene");
    simulation_open(&(struct frame){frame, scene->width, scene->height, scene->bands, sample_bytes,
                                    scene->is_signed});

    struct verdict_fields verdict;
    size = sequencer_workspace_bytes(scene);
    enum outcome outcome = sequencer_run(scene, (const uint8_t *)(scene + 1),
                                         (struct arena){malloc(size), size}, &verdict);
    if (outcome) {
        fprintf(stderr, "the sequencer gave outcome %d; see flight/sequencer.h\n", outcome);
        return 1;
    }
    if (!simulation_save(arguments[4]))
        fail(arguments[4], "cannot be written");
    printf("%s: %u of %u pixels are cloud\n", verdict.keep ? "keep" : "drop", verdict.cloud_pixels,
           verdict.valid_pixels);
    return 0;
}
