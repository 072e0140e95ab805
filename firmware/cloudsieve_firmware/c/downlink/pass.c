#include "pass.h"

#include "packer.h"
#include "ranking.h"

struct sender {
    struct table *table;
    struct packer packer;
    /* Nothing decodes without its header, so each is sent twice. This one's copy waits. */
    struct {
        uint32_t slot, start, stop, due;
        uint8_t id[QUEUE_ID_BYTES];
    } copy;
};

static void copy_header(struct sender *sender)
{
    packer_put(&sender->packer, sender->copy.slot, sender->copy.id, sender->copy.start,
               sender->copy.stop);
    sender->copy.stop = 0;
}

/* Sends owed granules until only `spare` bytes of the pass are left. Says whether all fitted. */
static bool send_run(struct sender *sender, uint32_t slot, uint32_t first, uint32_t end,
                     uint64_t spare)
{
    uint64_t left = packer_left(&sender->packer);
    if (left <= spare)
        return false;
    left = left - spare < QUEUE_MAX_FILE_BYTES ? left - spare : QUEUE_MAX_FILE_BYTES;
    entry_mark_stale(sender->table, slot, true);
    const uint8_t *id = entry_at(sender->table, slot)->id;
    uint32_t allowed = min_u32(end, first + granules_in(left));
    uint32_t wanted = min_u32(allowed << QUEUE_GRANULE_BITS, file_size(id));
    uint32_t reached = packer_put(&sender->packer, slot, id, first << QUEUE_GRANULE_BITS, wanted);
    uint32_t sent = reached == wanted ? allowed : reached >> QUEUE_GRANULE_BITS;
    granules_set(sender->table, slot, first, sent, GRANULE_SENT);
    return sent == end;
}

/* Sends what is owed of a block. Says whether all of that fitted. */
static bool send_block(struct sender *sender, uint32_t slot, uint32_t number, uint64_t spare)
{
    struct block block = *block_at(sender->table, slot, number);
    uint32_t end = granules_in(block.stop), next;
    bool began = false;
    for (uint32_t at = block.start >> QUEUE_GRANULE_BITS; at < end; at = next) {
        bool is_owed = granule_state(sender->table, slot, at) == GRANULE_OWED;
        next = run_end(sender->table, slot, at, end);
        if (!is_owed)
            continue;
        if (!began && (block.is_header || sender->packer.count >= sender->copy.due))
            copy_header(sender);
        began = true;
        if (!send_run(sender, slot, at, next, spare))
            return false;
    }
    if (began && block.is_header) {
        sender->copy.slot = slot;
        sender->copy.start = block.start;
        sender->copy.stop = block.stop;
        sender->copy.due = sender->packer.count + QUEUE_HEADER_COPY_DELAY;
        memcpy(sender->copy.id, entry_at(sender->table, slot)->id, QUEUE_ID_BYTES);
    }
    return true;
}

/* The entry is stale by now, so a reset that tears this write does no harm. */
static void lower_best(struct table *table, uint32_t slot, enum ladder ladder, unsigned key)
{
    struct entry entry = *entry_at(table, slot);
    entry.best[ladder] = key;
    entry_save(table, slot, &entry);
}

/* Sends a scene's blocks of the highest key on a ladder. Says whether they all fitted. */
static bool send_best(struct sender *sender, uint32_t slot, enum ladder ladder, uint64_t spare)
{
    const struct entry *entry = entry_at(sender->table, slot);
    uint32_t blocks = entry->blocks, best = entry->best[ladder], next_best = 0;
    for (uint32_t number = 0; number < blocks; number++) {
        unsigned key = block_at(sender->table, slot, number)->key;
        if (key == best && !send_block(sender, slot, number, spare))
            return false;
        if (key < best && ladder_of(key) == ladder)
            next_best = max(next_best, key);
    }
    lower_best(sender->table, slot, ladder, next_best);
    return true;
}

static unsigned best_of(struct table *table, uint32_t slot, enum ladder ladder)
{
    const struct entry *entry = entry_at(table, slot);
    return entry->status == SLOT_LIVE ? entry->best[ladder] : 0;
}

static unsigned highest_key(struct table *table, enum ladder ladder)
{
    unsigned key = 0;
    for (uint32_t slot = 0; slot < table->slots; slot++)
        key = max(key, best_of(table, slot, ladder));
    return key;
}

/* Sends blocks by falling key, down to `min_key`, until only `spare` bytes are left. */
static void descend(struct sender *sender, enum ladder ladder, unsigned min_key, uint64_t spare)
{
    struct table *table = sender->table;
    for (unsigned key = highest_key(table, ladder), next; key >= min_key; key = next) {
        next = 0;
        for (uint32_t slot = 0; slot < table->slots; slot++) {
            unsigned best = best_of(table, slot, ladder);
            if (best == key) {
                if (!send_best(sender, slot, ladder, spare))
                    return;
                best = best_of(table, slot, ladder);
            }
            next = max(next, best);
        }
    }
}

/* Sends all that is owed of the strangest anomalous scene. Says whether there was one that fit. */
static bool send_strangest(struct sender *sender)
{
    struct table *table = sender->table;
    uint32_t strangest = 0;
    int score = -1;
    for (uint32_t slot = 0; slot < table->slots; slot++) {
        const struct entry *entry = entry_at(table, slot);
        if (entry->anomalous && best_of(table, slot, LADDER_MAIN) && entry->anomaly_score > score) {
            score = entry->anomaly_score;
            strangest = slot;
        }
    }
    if (score < 0 || !send_block(sender, strangest, 0, 0))
        return false;
    lower_best(table, strangest, LADDER_MAIN, 0);
    return true;
}

static bool is_possible(const struct pass_settings *settings)
{
    unsigned data = settings->data_packets, parity = settings->parity_packets;
    return settings->packet_bytes >= MIN_PACKET_BYTES &&
           settings->packet_bytes <= MAX_PACKET_BYTES && settings->bytes <= INT64_MAX &&
           parity <= QUEUE_MAX_PARITY_PACKETS && (data || !parity) &&
           data + parity <= QUEUE_MAX_GROUP_PACKETS;
}

bool pass_send(struct queue *queue, const struct pass_settings *settings, struct arena memory)
{
    if (!is_possible(settings))
        return false;
    struct table *table = &queue->table;
    struct sender *sender = arena_take(&memory, sizeof *sender + _Alignof(struct sender));
    uint8_t *packets = arena_take(&memory, (settings->parity_packets + 1) * settings->packet_bytes);
    if (!sender || !packets)
        return false;
    /* An arena aligns only to a word. */
    sender = (void *)((uint8_t *)sender + -(uintptr_t)sender % _Alignof(struct sender));
    memset(sender, 0, sizeof *sender);
    sender->table = table;

    bool uplink = queue->settings.uplink;
    rank_stale(table, uplink);
    if (!highest_key(table, LADDER_MAIN)) {
        queue_owe_unconfirmed(queue); /* An idle link may as well repeat what could be lost. */
        rank_stale(table, uplink);
    }
    packer_begin(&sender->packer, settings, queue->settings.apid, table->counters.packets, packets);
    descend(sender, LADDER_MAIN, KEY_REGION, 0);
    for (unsigned count = 0; count < settings->anomalies && send_strangest(sender);)
        count++;
    descend(sender, LADDER_MAIN, KEY_GROUND, settings->preview_bytes);
    copy_header(sender);
    rank_stale(table, uplink);
    descend(sender, LADDER_PREVIEWS, KEY_PREVIEW, 0);
    descend(sender, LADDER_MAIN, KEY_REST, 0);
    copy_header(sender);
    packer_finish(&sender->packer);
    table->counters.packets = sender->packer.count;
    table_flush(table);
    table_save_counters(table);
    return true;
}
