#include "slots.h"

#include "bench_port.h"
#include "store.h"

/* A slot is a seal, then a blob. Writing the seal adopts an upload, and outranks the other slot's.
 * Flash with ECC cannot write a word twice, so the old seal is left as it is. */
struct seal {
    uint32_t generation, negated;
    uint8_t unused[FLASH_WORD_BYTES - 8];
};

static uint32_t generation_of(unsigned slot)
{
    const struct seal *seal = (const struct seal *)port_slot(slot);
    return seal->generation + seal->negated ? 0 : seal->generation;
}

static unsigned slot_in_force(void) { return generation_of(1) > generation_of(0); }
static size_t slot_room(void) { return port_slot_bytes() - sizeof(struct seal); }

static const struct blob_header *blob_in(unsigned slot)
{
    return (const struct blob_header *)(port_slot(slot) + sizeof(struct seal));
}

static bool is_erased(const uint8_t *bytes, size_t size)
{
    while (size && bytes[size - 1] == 0xFF)
        size--;
    return !size;
}

void slots_load(void)
{
    unsigned slot = slot_in_force();
    store_adopt(blob_in(slot), generation_of(slot) ? slot_room() : 0);
}

enum refusal slots_upload(size_t offset, const void *bytes, size_t size)
{
    unsigned spare = !slot_in_force();
    if (offset > slot_room() || size > slot_room() - offset)
        return REFUSAL_NO_MEMORY;
    if (!offset)
        port_slot_erase(spare);
    /* The host sends a part again if a reset lost the reply. */
    if (is_erased((const uint8_t *)blob_in(spare) + offset, size) && !is_erased(bytes, size))
        port_slot_write(spare, sizeof(struct seal) + offset, bytes, size);
    return REFUSAL_NONE;
}

enum refusal slots_commit(uint32_t crc)
{
    unsigned old = slot_in_force(), new = !old;
    /* A reset can lose the reply to a commit that worked, and then the host asks again. */
    if (generation_of(old) && blob_in(old)->crc == crc && !store_adopt(blob_in(old), slot_room()))
        return REFUSAL_NONE;
    bool is_fresh = is_erased(port_slot(new), sizeof(struct seal)) && blob_in(new)->crc == crc;
    enum refusal refusal = is_fresh ? store_adopt(blob_in(new), slot_room()) : REFUSAL_TORN_MODEL;
    if (refusal) {
        slots_load();
        return refusal;
    }
    struct seal seal = {.generation = generation_of(old) + 1};
    seal.negated = -seal.generation;
    port_slot_write(new, 0, &seal, sizeof seal);
    return REFUSAL_NONE;
}
