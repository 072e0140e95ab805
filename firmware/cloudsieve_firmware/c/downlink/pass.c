#include "pass.h"

#include "packer.h"
#include "ranking.h"
#include "room.h"

/* Each function that sends says whether all of it fitted. */
struct sender {
    struct queue *queue;
    struct packer packer;
    uint64_t spare; /* So much of the pass is kept back. */
    /* Nothing decodes without its header, so each is sent again a little later. */
    struct piece copy;
    uint32_t copy_due;
    bool ground_lacks; /* Some of what was asked for since this was cleared. */
};

typedef bool action(struct sender *sender, unsigned key);

static void copy_header(struct sender *sender)
{
    packer_put(&sender->packer, &sender->queue->storage, &sender->copy);
    sender->copy.size = 0;
}

static struct piece piece_of(const struct stored *stored, const struct item *item, unsigned span)
{
    struct piece piece = {
        stored_place(stored, item, span), item->spans[span].start, item->spans[span].size, {0}};
    memcpy(piece.id, stored->head.id, QUEUE_ID_BYTES);
    return piece;
}

static uint64_t allowance(const struct sender *sender)
{
    uint64_t left = packer_left(&sender->packer);
    return left > sender->spare ? left - sender->spare : 0;
}

/* Sends what is owed of a piece. */
static bool send_piece(struct sender *sender, struct piece piece)
{
    struct scene *scene = &sender->queue->scene;
    uint32_t start = piece.start, end = start + piece.size, owed;
    sender->ground_lacks |= ranges_gap(&scene->held, &start, end) > 0;
    for (start = piece.start; (owed = ranges_gap(&scene->spent, &start, end)); start += owed) {
        if ((int32_t)(sender->packer.count - sender->copy_due) >= 0)
            copy_header(sender);
        piece.place.offset += start - piece.start;
        piece.start = start;
        piece.size = owed < allowance(sender) ? owed : allowance(sender);
        uint32_t sent = packer_put(&sender->packer, &sender->queue->storage, &piece);
        ranges_mark(&scene->spent, start, start + sent, true);
        if (sent < owed)
            return false;
    }
    return true;
}

static bool send_spans(struct sender *sender, const struct item *item, unsigned first, unsigned end)
{
    for (unsigned span = first; span < end; span++)
        if (!send_piece(sender, piece_of(&sender->queue->scene.stored, item, span)))
            return false;
    return true;
}

static bool send_leads(struct sender *sender, unsigned count)
{
    const struct scene *scene = &sender->queue->scene;
    const struct item *part = &scene->stored.part;
    if (count && ranges_lack(&scene->spent, &part->spans[LEAD_HEADER], 1)) {
        copy_header(sender);
        if (!send_spans(sender, part, LEAD_HEADER, LEAD_MASK))
            return false;
        sender->copy = piece_of(&scene->stored, part, LEAD_HEADER);
        sender->copy_due = sender->packer.count + QUEUE_HEADER_COPY_DELAY;
    }
    return send_spans(sender, part, LEAD_HEADER, count);
}

/* Those of the tile's records that some pixel of the area depends on. Where they cannot be told
 * apart, all are sent. */
static bool send_records(struct sender *sender, const struct request_fields *wanted)
{
    const struct stored *stored = &sender->queue->scene.stored;
    const struct tile_head *part = &stored->part.head, *tile = &stored->tile.head;
    for (unsigned span = 0; needs_tile(wanted, stored) && span < tile->spans; span++) {
        struct piece piece = piece_of(stored, &stored->tile, span);
        for (uint32_t left = piece.size; left; left -= piece.size) {
            uint8_t head[RECORD_HEAD_BYTES];
            struct record_head record;
            bool is_needed = true;
            piece.size = left;
            if (part->levels &&
                storage_read(&sender->queue->storage, piece.place.file, piece.place.offset, head,
                             sizeof head) == sizeof head &&
                record_parse(head, left, &record)) {
                int reach;
                struct range rows = record_rows(part->levels, &record, &reach);
                is_needed =
                    meets_rows(wanted, tile, part->top + rows.first, rows.end - rows.first, reach);
                piece.size = record.bytes;
            }
            if (is_needed && !send_piece(sender, piece))
                return false;
            piece.start += piece.size;
            piece.place.offset += piece.size;
        }
    }
    return true;
}

/* One that may not fit, with its parity, goes from the top down, so that its first rows are exact.
 * Any other goes from coarse to fine, in fewer pieces. */
static bool send_tile(struct sender *sender)
{
    const struct scene *scene = &sender->queue->scene;
    const struct item *tile = &scene->stored.tile;
    struct request_fields top_rows = {tile->head.left, tile->head.top, tile->head.width, 1, 0, 0};
    if (!send_leads(sender, LEAD_PREVIEW))
        return false;
    if (scene->stored.part.head.levels &&
        2 * (uint64_t)lack_of(&scene->spent, tile) > allowance(sender))
        for (; top_rows.height < tile->head.height; top_rows.height += FINEST_ROWS)
            if (!send_records(sender, &top_rows))
                return false;
    return send_spans(sender, tile, 0, tile->head.spans);
}

/* A scene that is in too many pieces goes in order, which joins them up. */
static bool send_tiles(struct sender *sender, unsigned min_key)
{
    const struct ranges *spent = &sender->queue->scene.spent;
    for (const struct item *item; (item = scene_next(sender->queue));) {
        unsigned due = 4 * spent->count > 3 * spent->limit ? KEY_CLOUD : min_key;
        if (item->head.grade != GRADE_LEADS && tile_key(sender->queue) >= due && !send_tile(sender))
            return false;
    }
    return true;
}

static bool send_previews(struct sender *sender, unsigned min_key)
{
    for (const struct item *item; (item = scene_next(sender->queue));)
        if (item->head.grade == GRADE_LEADS && preview_key(&sender->queue->scene) >= min_key &&
            !send_leads(sender, LEADS))
            return false;
    return true;
}

static bool send_whole(struct sender *sender, unsigned min_key)
{
    if (!send_tiles(sender, min_key))
        return false;
    stored_rewind(&sender->queue->scene.stored);
    return send_previews(sender, min_key);
}

/* Serves the first at this key. It lapses once the ground holds all that it needs. */
static bool send_request(struct sender *sender, unsigned key)
{
    struct scene *scene = &sender->queue->scene;
    struct request_fields *wanted = scene->requests;
    struct request_fields *end = wanted + min_u32(scene->progress.requests, QUEUE_MAX_REQUESTS);
    while (wanted < end && !(wanted->pending && wanted->priority == key - KEY_REGION))
        wanted++;
    if (wanted == end)
        return true;
    sender->ground_lacks = false;
    for (const struct item *item; (item = scene_next(sender->queue));)
        if (item->head.grade == GRADE_LEADS
                ? !send_leads(sender, requested_leads(wanted, &item->head))
                : !send_records(sender, wanted))
            return false;
    wanted->pending = false;
    if (!sender->ground_lacks)
        for (scene->progress.requests--; ++wanted < end;)
            wanted[-1] = *wanted;
    return true;
}

static bool send_nothing(struct sender *sender, unsigned key)
{
    return (void)sender, (void)key, true;
}

/* Names the tiles given up that the ground may lack, each joined to those below it. */
static void tell_news(struct sender *sender)
{
    struct queue *queue = sender->queue;
    struct scene *scene = &queue->scene;
    const uint8_t *id = scene->stored.head.id;
    unsigned gone = scene->grades & ~scene->kept;
    struct gone_area area = {0};
    stored_rewind(&scene->stored);
    for (const struct item *item; (item = stored_next(&queue->storage, &scene->stored));) {
        const struct tile_head *tile = &item->head;
        if (!((gone & ~scene->progress.told) >> tile->grade & 1) ||
            !lack_of(safe_ranges(queue), item))
            continue;
        if (area.left != tile->left || area.width != tile->width ||
            area.top + area.height != tile->top) {
            if (area.height && !packer_tell(&sender->packer, id, LOSS_MEMORY_FULL, area))
                return;
            area = (struct gone_area){tile->left, tile->top, tile->width, 0};
        }
        area.height += tile->height;
    }
    if (!area.height || packer_tell(&sender->packer, id, LOSS_MEMORY_FULL, area))
        scene->progress.told = gone;
}

/* A scene whose files fail is sidelined, and the pass goes on. */
static OUT_OF_LINE bool visit(struct sender *sender, uint32_t number, action *send, unsigned key)
{
    if (!scene_load(sender->queue, number))
        return true;
    bool fitted = send(sender, key);
    if (has_news(&sender->queue->scene))
        tell_news(sender);
    scene_save(sender->queue, number);
    return fitted;
}

/* By falling key, until only `spare` bytes of the pass are left. Among equals, a scene that has
 * begun goes first, and then the newest. */
static void descend(struct sender *sender, bool previews, unsigned min_key, uint64_t spare)
{
    const struct entry *entries = sender->queue->entries;
    sender->spare = spare;
    for (;;) {
        uint32_t best = 0, best_rank = 0;
        for (uint32_t number = entries_used(sender->queue); number--;) {
            const struct entry *entry = &entries[number];
            uint32_t rank =
                (previews ? entry->preview_key : entry->key) << 1 | !!(entry->flags & BEGUN);
            if (rank > best_rank || (rank == best_rank && entry->serial > entries[best].serial)) {
                best = number;
                best_rank = rank;
            }
        }
        unsigned key = best_rank >> 1;
        action *send = previews ? send_previews : key > KEY_REGION ? send_request : send_tiles;
        if (key < min_key || !visit(sender, best, send, key))
            return;
    }
}

/* The oldest first. */
static void tell_all_news(struct sender *sender)
{
    const struct entry *entries = sender->queue->entries;
    for (uint32_t after = 0;;) {
        uint32_t next = NOWHERE, serial = UINT32_MAX;
        for (uint32_t number = entries_used(sender->queue); number--;) {
            const struct entry *entry = &entries[number];
            if (entry->flags & HAS_NEWS && after < entry->serial && entry->serial < serial) {
                next = number;
                serial = entry->serial;
            }
        }
        if (next == NOWHERE)
            return;
        after = serial;
        visit(sender, next, send_nothing, 0);
    }
}

/* The oldest among equals. */
static bool send_strangest(struct sender *sender)
{
    uint32_t strangest = NOWHERE;
    uint64_t highest = 0;
    for (uint32_t number = entries_used(sender->queue); number--;) {
        const struct entry *entry = &sender->queue->entries[number];
        uint64_t rank = (uint64_t)entry->anomaly_score << 32 | ~entry->serial;
        if (entry->flags & ANOMALOUS && (entry->key || entry->preview_key) && rank > highest) {
            highest = rank;
            strangest = number;
        }
    }
    return strangest != NOWHERE && visit(sender, strangest, send_whole, KEY_CLOUD);
}

static bool is_idle(const struct queue *queue)
{
    for (uint32_t number = entries_used(queue); number--;)
        if (queue->entries[number].key || queue->entries[number].preview_key)
            return false;
    return true;
}

static void send_all(struct sender *sender, const struct pass_settings *settings)
{
    struct totals_fields *totals = &sender->queue->totals;
    for (uint32_t at = 0; at < min_u32(totals->closure_count, QUEUE_MAX_CLOSURES); at++) {
        struct closure_fields *closure = &totals->closures[at];
        closure->due = closure->due && !packer_tell(&sender->packer, closure->id, closure->reason,
                                                    (struct gone_area){0});
    }
    descend(sender, false, KEY_REGION, 0);
    tell_all_news(sender);
    for (unsigned count = 0; count < settings->anomalies && send_strangest(sender);)
        count++;
    descend(sender, false, KEY_GROUND, settings->preview_bytes);
    copy_header(sender);
    descend(sender, true, 1, 0);
    descend(sender, false, KEY_CLOUD, 0);
    copy_header(sender);
}

static bool is_possible(const struct pass_settings *settings)
{
    unsigned data = settings->data_packets, parity = settings->parity_packets;
    return settings->packet_bytes >= MIN_PACKET_BYTES &&
           settings->packet_bytes <= MAX_PACKET_BYTES && settings->bytes <= INT64_MAX &&
           parity <= QUEUE_MAX_PARITY_PACKETS && (data || !parity) &&
           data + parity <= QUEUE_MAX_GROUP_PACKETS;
}

bool pass_send(struct queue *queue, const struct pass_settings *settings,
               const uint8_t *housekeeping, size_t housekeeping_bytes, struct arena memory)
{
    if (!is_possible(settings))
        return false;
    struct sender *sender = arena_take(&memory, sizeof *sender + _Alignof(struct sender));
    uint8_t *packets = arena_take(&memory, (settings->parity_packets + 1) * settings->packet_bytes);
    if (!sender || !packets)
        return false;
    /* An arena aligns only to a word. */
    sender = (void *)((uint8_t *)sender + -(uintptr_t)sender % _Alignof(struct sender));
    memset(sender, 0, sizeof *sender);
    sender->queue = queue;

    scenes_refresh(queue);
    if (is_idle(queue))
        scenes_owe_unconfirmed(queue); /* An idle link may as well repeat what could be lost. */
    struct packer *packer = &sender->packer;
    packer_begin(packer, settings, settings_of(queue)->apid, queue->totals.packets, packets);
    packer_send_housekeeping(packer, settings, housekeeping, housekeeping_bytes);
    send_all(sender, settings);
    packer_finish(packer);
    queue->totals.packets = packer->count;
    room_end_call(queue, PASS_GROWTH);
    return true;
}
