#include "store.h"

#include "footprint.h"
#include "kernels.h"
#include "bench_port.h"

/* A slot is a seal, then a blob. Sealing the new slot is the one write that adopts an upload. */
#define SEAL 0x5EA1ED00u
#define SEAL_BYTES 4

static struct arena pools[3]; /* Flash has no copy of it, so three copies vote. */
static bool has_model;
static uint32_t repairs;

static uintptr_t majority(uintptr_t a, uintptr_t b, uintptr_t c) { return (a & b) | (c & (a | b)); }

static struct arena voted_pool(void)
{
    uintptr_t start =
        majority((uintptr_t)pools[0].next, (uintptr_t)pools[1].next, (uintptr_t)pools[2].next);
    struct arena pool = {(uint8_t *)start, majority(pools[0].left, pools[1].left, pools[2].left)};
    return pools[0] = pools[1] = pools[2] = pool;
}

static bool is_sealed(unsigned slot) { return *(const uint32_t *)port_slot(slot) == SEAL; }
static unsigned protected_slot(void) { return !is_sealed(0); }
static size_t slot_room(void) { return port_slot_bytes() - SEAL_BYTES; }

static const struct blob_header *blob_in(unsigned slot)
{
    return (const struct blob_header *)(port_slot(slot) + SEAL_BYTES);
}

static enum refusal load(unsigned slot)
{
    const struct blob_header *blob = blob_in(slot);
    has_model = false;
    enum refusal refusal = blob_check(blob, slot_room());
    if (refusal)
        return refusal;
    struct arena arena = voted_pool();
    void *copy = arena_take(&arena, blob->bytes);
    if (!copy)
        return REFUSAL_NO_MEMORY;
    copy_words(copy, (const uint32_t *)blob, blob->bytes / 4);
    has_model = model_always_fits(copy, arena);
    return has_model ? REFUSAL_NONE : REFUSAL_NO_MEMORY;
}

static void load_protected(void)
{
    has_model = false;
    if (is_sealed(protected_slot()))
        load(protected_slot());
}

void store_init(void *memory, size_t size)
{
    pools[0] = pools[1] = pools[2] = (struct arena){memory, size};
    load_protected();
}

const struct blob_header *store_model(void)
{
    return has_model ? (const struct blob_header *)voted_pool().next : NULL;
}

struct arena store_arena(void)
{
    struct arena arena = voted_pool();
    arena_take(&arena, has_model ? store_model()->bytes : 0);
    return arena;
}

enum refusal store_upload(size_t offset, const void *bytes, size_t size)
{
    unsigned spare = !protected_slot();
    if (offset > slot_room() || size > slot_room() - offset)
        return REFUSAL_NO_MEMORY;
    if (!offset)
        port_slot_erase(spare);
    port_slot_write(spare, SEAL_BYTES + offset, bytes, size);
    return REFUSAL_NONE;
}

enum refusal store_commit(uint32_t crc)
{
    unsigned old = protected_slot(), new = !old;
    /* A reset can lose the reply to a commit that worked, and then the host asks again. */
    if (is_sealed(old) && blob_in(old)->crc == crc && !load(old))
        return REFUSAL_NONE;
    uint32_t seal = SEAL, broken = 0;
    bool is_fresh = *(const uint32_t *)port_slot(new) == 0xFFFFFFFFu && blob_in(new)->crc == crc;
    enum refusal refusal = is_fresh ? load(new) : REFUSAL_TORN_MODEL;
    if (refusal) {
        load_protected();
        return refusal;
    }
    port_slot_write(new, 0, &seal, sizeof seal);
    port_slot_write(old, 0, &broken, sizeof broken);
    return REFUSAL_NONE;
}

static bool model_differs(void)
{
    const struct blob_header *blob = blob_in(protected_slot());
    struct arena pool = voted_pool();
    if (!is_sealed(protected_slot()))
        return has_model;
    return !has_model || blob->bytes > pool.left || blob->bytes > slot_room() ||
           words_differ((const uint32_t *)pool.next, (const uint32_t *)blob, blob->bytes / 4);
}

void store_repair(void)
{
    bool repaired = port_repair_code();
    if (model_differs()) {
        bool had_model = has_model;
        load_protected();
        repaired |= had_model || has_model;
    }
    repairs += repaired;
}

uint32_t store_repairs(void) { return repairs; }
