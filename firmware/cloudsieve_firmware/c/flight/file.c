#include "file.h"

#include "port.h"

void file_open(struct file *file, const struct order *order)
{
    *file = (struct file){.order = order, .records_next = order->records.address};
}

uint32_t file_store(struct file *file, const uint8_t *bytes, size_t size)
{
    struct area area = file->order->records;
    uint32_t address = file->records_next;
    file->is_full |= size > area.address + area.bytes - address;
    if (!file->is_full) {
        memcpy(port_memory(address), bytes, size);
        file->records_next += size;
    }
    return address;
}

void file_list(struct file *file, struct area extent)
{
    if (!extent.bytes)
        return;
    bool follows_last = file->last.bytes && extent.address == file->last.address + file->last.bytes;
    file->is_full |= !follows_last && file->extents == file->order->extents.bytes / sizeof extent;
    if (file->is_full)
        return;
    file->bytes += extent.bytes;
    if (follows_last)
        file->last.bytes += extent.bytes;
    else
        file->last = extent, file->extents++;
    struct area *table = port_memory(file->order->extents.address);
    table[file->extents - 1] = file->last;
}

static void list_run(struct file *file, const struct queue_marks *marks, unsigned run,
                     unsigned queue)
{
    uint32_t start = marks->at[run][queue];
    file_list(file, (struct area){start, marks->at[run + 1][queue] - start});
}

/* The address within a group, by which a queue's records are ordered. */
static uint32_t address_at(uint32_t record)
{
    return read_little((const uint8_t *)port_memory(record) + RECORD_ADDRESS_AT, 3);
}

/* A core with fewer than four lanes codes a group in several runs, whose packets interleave. */
static void list_merged(struct file *file, const struct queue_marks *marks, unsigned first_run,
                        unsigned end_run, unsigned queue)
{
    uint32_t next[LANES];
    for (unsigned run = first_run; run < end_run; run++)
        next[run - first_run] = marks->at[run][queue];
    while (!file->is_full) {
        uint32_t *earliest = NULL;
        for (unsigned run = first_run; run < end_run; run++) {
            uint32_t *record = &next[run - first_run];
            if (*record < marks->at[run + 1][queue] &&
                (!earliest || address_at(*record) < address_at(*earliest)))
                earliest = record;
        }
        if (!earliest)
            return;
        struct area record = {*earliest, record_bytes(port_memory(*earliest))};
        file_list(file, record);
        *earliest += record.bytes;
    }
}

void file_list_queues(struct file *file, const struct scene_fields *scene,
                      const struct queue_marks *marks)
{
    unsigned resolutions = scene->levels + 1 - scene->omitted_resolutions;
    unsigned end_queue = resolutions ? FIRST_PACKET_QUEUE + resolutions : 0;
    unsigned group_runs = quotient(LANES, marks->lanes);
    /* A group's first run gives the no-data records of all its bands. */
    for (unsigned run = 0; resolutions && run < marks->runs; run += group_runs)
        list_run(file, marks, run, NO_DATA_QUEUE);
    for (unsigned run = 0; run < marks->runs; run += group_runs) {
        unsigned end_run = min(run + group_runs, marks->runs);
        for (unsigned queue = FIRST_PACKET_QUEUE; queue < end_queue; queue++)
            if (end_run - run == 1)
                list_run(file, marks, run, queue);
            else
                list_merged(file, marks, run, end_run, queue);
    }
}
