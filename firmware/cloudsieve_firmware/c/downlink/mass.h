/* What a spacecraft provides to the downlink queue: files in mass memory, and a radio.
 *
 * Each call blocks. A reset in the middle of a write must leave each byte either old or new, and
 * one in the middle of a removal must leave the file whole or gone. */
#ifndef MASS_H
#define MASS_H
#include <stddef.h>
#include <stdint.h>

/* Each slot has a scene and the two files of its index. There is one table, in slot 0. */
enum mass_file { MASS_TABLE, MASS_SCENE, MASS_BLOCKS, MASS_STATES };

/* Bytes that were never written read as zero, whether or not the file exists. */
void mass_read(enum mass_file file, uint32_t slot, uint32_t offset, void *bytes, size_t size);
void mass_write(enum mass_file file, uint32_t slot, uint32_t offset, const void *bytes,
                size_t size);
void mass_remove(enum mass_file file, uint32_t slot); /* The file need not exist. */
/* The size of a slot's .rhb once it is finished. It is 0 before, and after its removal. */
uint32_t mass_scene_bytes(uint32_t slot);

void radio_send(const uint8_t *packet, size_t size);
/* For housekeeping telemetry: mass memory was full, so this file is about to be removed. */
void note_given_up(const uint8_t *file_id);

#endif
