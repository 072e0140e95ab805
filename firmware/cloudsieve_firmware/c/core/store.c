#include "store.h"

#include "footprint.h"
#include "kernels.h"
#include "port.h"

enum place { POOL, POOL_BYTES, KEPT, KEPT_BYTES, PLACES };

static uintptr_t places[PLACES][3]; /* Flash has no copy of these, so three copies vote. */
static bool has_model;
static uint32_t repairs;

static uintptr_t remember(enum place place, uintptr_t value)
{
    return places[place][0] = places[place][1] = places[place][2] = value;
}

static uintptr_t voted(enum place place)
{
    const uintptr_t *copies = places[place];
    return remember(place, (copies[0] & copies[1]) | (copies[2] & (copies[0] | copies[1])));
}

static struct arena whole_pool(void)
{
    return (struct arena){(uint8_t *)voted(POOL), voted(POOL_BYTES)};
}

static enum refusal load(void)
{
    const struct blob_header *kept = (const struct blob_header *)voted(KEPT);
    has_model = false;
    enum refusal refusal = blob_check(kept, voted(KEPT_BYTES));
    if (refusal)
        return refusal;
    struct arena arena = whole_pool();
    void *copy = arena_take(&arena, kept->bytes);
    if (!copy)
        return REFUSAL_NO_MEMORY;
    copy_words(copy, (const uint32_t *)kept, kept->bytes / 4);
    has_model = model_always_fits(copy, arena);
    return has_model ? REFUSAL_NONE : REFUSAL_NO_MEMORY;
}

void store_init(void *pool, size_t size)
{
    remember(POOL, (uintptr_t)pool);
    remember(POOL_BYTES, size);
    store_adopt(NULL, 0);
}

enum refusal store_adopt(const struct blob_header *kept, size_t room)
{
    remember(KEPT, (uintptr_t)kept);
    remember(KEPT_BYTES, room);
    enum refusal refusal = load();
    if (refusal)
        remember(KEPT_BYTES, 0);
    return refusal;
}

const struct blob_header *store_model(void)
{
    return has_model ? (const struct blob_header *)voted(POOL) : NULL;
}

struct arena store_arena(void)
{
    struct arena arena = whole_pool();
    arena_take(&arena, has_model ? store_model()->bytes : 0);
    return arena;
}

static bool model_differs(void)
{
    const struct blob_header *kept = (const struct blob_header *)voted(KEPT);
    struct arena pool = whole_pool();
    size_t room = voted(KEPT_BYTES);
    if (!room)
        return has_model;
    return !has_model || kept->bytes < sizeof *kept || kept->bytes > pool.left ||
           kept->bytes > room ||
           words_differ((const uint32_t *)pool.next, (const uint32_t *)kept, kept->bytes / 4);
}

void store_repair(void)
{
    bool repaired = port_repair_code();
    if (model_differs()) {
        bool had_model = has_model;
        load();
        repaired |= had_model || has_model;
    }
    repairs += repaired;
}

uint32_t store_repairs(void) { return repairs; }
