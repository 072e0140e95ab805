#include "table.h"

#include "port.h"

#define NO_SLOT UINT32_MAX
enum { STATE_BITS = 2, STATE_MASK = 3, STATES_A_BYTE = 4, FOUR_TIMES = 0x55 };

static void page_flush(struct page *page)
{
    if (page->dirty_start < page->dirty_stop)
        mass_write(page->file, page->slot, page->start + page->dirty_start,
                   page->bytes + page->dirty_start, page->dirty_stop - page->dirty_start);
    page->dirty_start = PAGE_BYTES;
    page->dirty_stop = 0;
}

static void page_forget(struct page *page, enum mass_file file)
{
    page->file = file;
    page->slot = NO_SLOT;
    page->dirty_start = PAGE_BYTES;
    page->dirty_stop = 0;
}

static OUT_OF_LINE void page_load(struct page *page, uint32_t slot, uint32_t start)
{
    page_flush(page);
    page->slot = slot;
    page->start = start;
    mass_read(page->file, slot, start, page->bytes, PAGE_BYTES);
    port_kick_watchdog();
}

static inline void *page_at(struct page *page, uint32_t slot, uint32_t offset)
{
    uint32_t start = offset & -PAGE_BYTES;
    if (page->slot != slot || page->start != start)
        page_load(page, slot, start);
    return page->bytes + (offset - start);
}

static void *page_edit(struct page *page, uint32_t slot, uint32_t offset, unsigned size)
{
    void *bytes = page_at(page, slot, offset);
    page->dirty_start = min(page->dirty_start, offset % PAGE_BYTES);
    page->dirty_stop = max(page->dirty_stop, offset % PAGE_BYTES + size);
    return bytes;
}

/* The counters take the place of one entry, ahead of slot 0. */
static uint32_t entry_offset(uint32_t slot) { return (slot + 1) * sizeof(struct entry); }

void table_open(struct table *table)
{
    page_forget(&table->entries, MASS_TABLE);
    page_forget(&table->blocks, MASS_BLOCKS);
    page_forget(&table->states, MASS_STATES);
    mass_read(MASS_TABLE, 0, 0, &table->counters, sizeof table->counters);
    for (table->slots = 0; entry_at(table, table->slots)->status != SLOT_UNUSED;)
        table->slots++;
}

void table_flush(struct table *table)
{
    page_flush(&table->blocks);
    page_flush(&table->states);
}

void table_save_counters(struct table *table)
{
    mass_write(MASS_TABLE, 0, 0, &table->counters, sizeof table->counters);
}

const struct entry *entry_at(struct table *table, uint32_t slot)
{
    return page_at(&table->entries, 0, entry_offset(slot));
}

const struct block *block_at(struct table *table, uint32_t slot, uint32_t number)
{
    return page_at(&table->blocks, slot, number * sizeof(struct block));
}

struct block *block_edit(struct table *table, uint32_t slot, uint32_t number)
{
    return page_edit(&table->blocks, slot, number * sizeof(struct block), sizeof(struct block));
}

void entry_save(struct table *table, uint32_t slot, const struct entry *entry)
{
    table_flush(table);
    memcpy(page_edit(&table->entries, 0, entry_offset(slot), sizeof *entry), entry, sizeof *entry);
    page_flush(&table->entries);
}

void entry_mark_stale(struct table *table, uint32_t slot, bool sending)
{
    struct entry entry = *entry_at(table, slot);
    if (entry.stale && (entry.unconfirmed || !sending))
        return;
    entry.stale = true;
    entry.unconfirmed |= sending;
    entry_save(table, slot, &entry);
}

void index_remove(struct table *table, uint32_t slot)
{
    table_flush(table);
    page_forget(&table->blocks, MASS_BLOCKS);
    page_forget(&table->states, MASS_STATES);
    mass_remove(MASS_BLOCKS, slot);
    mass_remove(MASS_STATES, slot);
}

static unsigned state_shift(uint32_t granule) { return granule % STATES_A_BYTE * STATE_BITS; }

static uint8_t states_around(struct table *table, uint32_t slot, uint32_t granule)
{
    return *(uint8_t *)page_at(&table->states, slot, granule / STATES_A_BYTE);
}

enum granule granule_state(struct table *table, uint32_t slot, uint32_t granule)
{
    return states_around(table, slot, granule) >> state_shift(granule) & STATE_MASK;
}

uint32_t run_end(struct table *table, uint32_t slot, uint32_t granule, uint32_t end)
{
    unsigned state = granule_state(table, slot, granule);
    while (granule < end) {
        unsigned states = states_around(table, slot, granule);
        if (states == state * FOUR_TIMES)
            granule = (granule | (STATES_A_BYTE - 1)) + 1;
        else if ((states >> state_shift(granule) & STATE_MASK) == state)
            granule++;
        else
            return granule;
    }
    return end;
}

void granules_set(struct table *table, uint32_t slot, uint32_t first, uint32_t end,
                  enum granule state)
{
    while (first < end) {
        uint8_t *states = page_edit(&table->states, slot, first / STATES_A_BYTE, 1);
        do {
            unsigned shift = state_shift(first);
            *states = (uint8_t)((*states & ~(STATE_MASK << shift)) | state << shift);
        } while (++first < end && first % STATES_A_BYTE);
    }
}
