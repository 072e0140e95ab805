#include "index.h"

#include "port.h"

/* docs/rhb.md gives the bits of a record's address. */
static unsigned row_of(uint32_t order) { return order >> 2 & 0x3FF; }
static unsigned strip_of(uint32_t order) { return order >> 12 & 0xFF; }
static unsigned resolution_of(uint32_t order) { return order >> 20 & 0xF; }
static unsigned group_of(uint32_t order) { return order >> 24; }

bool record_parse(const uint8_t *bytes, uint32_t room, struct record_head *record)
{
    record->kind = bytes[RECORD_KIND_AT] & 0x3F;
    record->order = bytes[RECORD_KIND_AT] >> 6 << 24 | read_little(bytes + RECORD_ADDRESS_AT, 3);
    record->bytes = FRAMING_BYTES + read_little(bytes + RECORD_HEAD_BYTES - 2, 2);
    return read_little(bytes, 2) == RECORD_SYNC && record->bytes <= room;
}

struct range record_rows(unsigned levels, const struct record_head *record, int *reach)
{
    int level = clamp(levels + 1 - resolution_of(record->order), 1, min(levels, MAX_LEVELS));
    bool is_packet = record->kind != RECORD_NO_DATA;
    int height = is_packet ? block_rows[level] << level : NO_DATA_ROWS;
    *reach = is_packet ? QUEUE_REACH << level : 0;
    return (struct range){row_of(record->order) * height, (row_of(record->order) + 1) * height};
}

static void fetch(struct source *source, uint32_t offset, void *bytes, uint32_t size)
{
    for (uint32_t done = 0, run; done < size; done += run) {
        const uint8_t *from = source->at(source, offset + done, &run);
        memcpy((uint8_t *)bytes + done, from, run = min_u32(run, size - done));
    }
}

static bool record_at(struct source *source, uint32_t start, uint32_t end,
                      struct record_head *record)
{
    uint8_t bytes[RECORD_HEAD_BYTES];
    if (start >= end || end - start < FRAMING_BYTES)
        return false;
    port_kick_watchdog();
    fetch(source, start, bytes, sizeof bytes);
    return record_parse(bytes, end - start, record);
}

/* The records' CRCs vouch for their payloads, so only what follows the last record is read. */
static void identify(struct source *source, uint8_t *id)
{
    struct record_head record;
    uint32_t digest = 0, at = 0, size;
    uint8_t bytes[64];
    for (; record_at(source, at, source->size, &record); at += record.bytes) {
        fetch(source, at + record.bytes - RECORD_CRC_BYTES, bytes, RECORD_CRC_BYTES);
        digest = crc32_of(digest, bytes, RECORD_CRC_BYTES);
    }
    for (; (size = min_u32(source->size - at, sizeof bytes)); at += size) {
        fetch(source, at, bytes, size);
        digest = crc32_of(digest, bytes, size);
        port_kick_watchdog();
    }
    write_big(id, 4, digest);
    write_big(id + 4, 4, source->size);
}

/* A total that would wrap sticks at the top, where index_read_scene refuses it. */
static void add_bytes(uint32_t *total, uint32_t size) { *total += min_u32(size, ~*total); }

static void place_span(struct indexer *indexer, struct stored_span *span)
{
    uint32_t *total = &indexer->found.head.grade_bytes[indexer->item.head.grade];
    span->at = *total;
    add_bytes(total, span->size);
}

static void emit(struct indexer *indexer)
{
    struct findings *found = &indexer->found;
    struct item *item = &indexer->item;
    item->head.check =
        check_of(sizeof found->head + found->head.items_bytes, item, item_bytes(item));
    found->digest = crc32_of(found->digest, &item->head.check, sizeof item->head.check);
    add_bytes(&found->head.items_bytes, item_bytes(item));
    if (item->head.grade == GRADE_REGION) {
        found->best_share = FULL_SHARE;
    } else if (item->head.grade != GRADE_LEADS) {
        uint32_t *best = item->head.is_water ? &found->best_water_share : &found->best_share;
        *best = max(*best, item->head.share);
    }
    if (indexer->storage)
        storage_append(indexer->storage, indexer->file, item, item_bytes(item));
}

static bool read_header(struct indexer *indexer, uint32_t start, uint32_t bytes)
{
    struct scene_fields *scene = &indexer->scene;
    uint32_t payload = start + RECORD_HEAD_BYTES, verdict_at = offsetof(struct scene_fields, band);
    if (bytes < FRAMING_BYTES + verdict_at)
        return false;
    fetch(indexer->source, payload, scene, verdict_at);
    if (scene->version < 3) /* These two bytes had other uses. */
        scene->bands_guessed = scene->sure_share = 0;
    verdict_at += scene->bands * sizeof *scene->band;
    if (!within(scene->version, 2, FORMAT_VERSION) || !fields_are_in_range(scene) ||
        scene->strip_width & (scene->strip_width - 1) ||
        bytes < FRAMING_BYTES + verdict_at + sizeof indexer->verdict)
        return false;
    fetch(indexer->source, payload + verdict_at, &indexer->verdict, sizeof indexer->verdict);
    return indexer->verdict.cloud_pixels <= indexer->verdict.valid_pixels;
}

static bool has_place(const struct scene_fields *scene, const struct record_head *record)
{
    int reach;
    return resolution_of(record->order) <= (record->kind == RECORD_PACKET ? scene->levels : 0u) &&
           strip_of(record->order) * scene->strip_width < scene->width &&
           group_of(record->order) * LANES < scene->bands &&
           record_rows(scene->levels, record, &reach).first < scene->height;
}

/* Finds the leads and the streams of the part at `start`. Returns its end, or 0 if it is bad. */
static uint32_t survey_part(struct indexer *indexer, uint32_t start)
{
    struct record_head record, last = {0};
    memset(&indexer->item, 0, sizeof indexer->item);
    indexer->stream_count = 0;
    for (; record_at(indexer->source, start, indexer->source->size, &record); last = record) {
        if (last.kind && record.kind == RECORD_HEADER)
            break;
        if (!last.kind &&
            (record.kind != RECORD_HEADER || !read_header(indexer, start, record.bytes)))
            return 0;
        if (record.kind < last.kind || (record.kind == last.kind && record.order <= last.order))
            return 0;
        if (within(record.kind, RECORD_NO_DATA, RECORD_PACKET)) {
            if (!has_place(&indexer->scene, &record))
                return 0;
            if (record.kind != last.kind || record.order >> 20 != last.order >> 20)
                indexer->streams[indexer->stream_count++] = (struct stream){.next = start};
            indexer->streams[indexer->stream_count - 1].stop = start + record.bytes;
        } else {
            struct stored_span *lead = &indexer->item.spans[min(record.kind - 1, LEAD_OTHERS)];
            lead->start = lead->size ? lead->start : start;
            lead->size += record.bytes;
        }
        start += record.bytes;
    }
    return last.kind ? start : 0;
}

/* `land` counts those of the clear cells that are not open water. */
struct cell_counts {
    unsigned of_class[4], land;
};

/* `rows` and `columns` are within the block. Its last word stands for any rows below it too. */
static void count_block(struct source *source, uint32_t start, uint32_t size, struct range rows,
                        struct range columns, struct cell_counts *counts)
{
    uint8_t water = 0, bytes[2];
    if (size % 2)
        fetch(source, start + size - 1, &water, 1);
    for (int row = rows.first; row < rows.end; row++) {
        fetch(source, start + 2 * min(row, size / 2 - 1), bytes, sizeof bytes);
        unsigned word = read_little(bytes, sizeof bytes), is_land = ~water >> row / PATCH_ROWS & 1;
        for (int column = columns.first; column < columns.end; column++) {
            unsigned class = word >> 2 * column & 3;
            counts->of_class[class]++;
            counts->land += is_land && class == CELL_CLEAR;
        }
    }
}

static struct range within_block(struct range range, int block, int side)
{
    return (struct range){max(range.first - block * side, 0), min(range.end - block * side, side)};
}

/* Tiles come strip by strip, so each row of blocks is read from left to right. */
static OUT_OF_LINE void read_mask(struct indexer *indexer, int left, int top)
{
    const struct scene_fields *scene = &indexer->scene;
    struct tile_head *tile = &indexer->item.head;
    unsigned levels = scene->levels;
    struct range rows = {top >> levels, ceil_shift(top + tile->height, levels)};
    struct range columns = {left >> levels, ceil_shift(left + tile->width, levels)};
    bool is_continued = scene->bottom && scene->part_kind != PART_REGION;
    int mask_rows = ceil_shift(scene->height, levels);
    mask_rows += is_continued && wavelet_is_centred[scene->wavelet];
    struct cell_counts counts = {0};
    struct record_head record;
    for (int down = rows.first / MASK_BLOCK_ROWS; down * MASK_BLOCK_ROWS < rows.end; down++) {
        uint32_t at = indexer->mask_next[down];
        for (; record_at(indexer->source, at, indexer->mask_stop, &record); at += record.bytes) {
            int across = (int)record.order - (down << BLOCK_COLUMN_BITS);
            int size = record.bytes - FRAMING_BYTES;
            if (across * BLOCK_COLUMNS >= columns.end)
                break;
            if ((across + 1) * BLOCK_COLUMNS <= columns.first)
                indexer->mask_next[down] = at + record.bytes;
            else if (within(size / 2, 1, min(mask_rows - down * MASK_BLOCK_ROWS, MASK_BLOCK_ROWS)))
                count_block(indexer->source, at + RECORD_HEAD_BYTES, size,
                            within_block(rows, down, MASK_BLOCK_ROWS),
                            within_block(columns, across, BLOCK_COLUMNS), &counts);
        }
    }
    /* Cells with no data cost almost no bytes, so they count for nothing either way. */
    unsigned clear = counts.of_class[CELL_CLEAR], cloud = counts.of_class[CELL_CLOUD];
    unsigned cells = max(clear + cloud + counts.of_class[CELL_SURE_CLOUD], 1);
    unsigned value = clear * QUEUE_CLEAR_VALUE + cloud * QUEUE_CLOUD_VALUE;
    tile->share = quotient(FULL_SHARE * value, QUEUE_CLEAR_VALUE * cells);
    tile->is_water = counts.land << QUEUE_COAST_BITS < clear;
}

static enum grade grade_of(const struct scene_fields *scene, const struct tile_head *tile)
{
    if (scene->part_kind != PART_SEGMENT)
        return GRADE_REGION;
    if (tile->share < DOUBTFUL_SHARE)
        return GRADE_CLOUD;
    if (tile->is_water)
        return GRADE_WATER;
    return GRADE_DOUBTFUL + (tile->share >= MIXED_SHARE) + (tile->share >= CLEAR_SHARE);
}

/* A stream's records that begin above the tile's `bottom`. Those that go on below it stay. */
static void take_span(struct indexer *indexer, struct stream *stream, unsigned strip, int bottom)
{
    struct item *item = &indexer->item;
    struct record_head record;
    struct stored_span span = {.start = stream->next};
    while (record_at(indexer->source, span.start + span.size, stream->stop, &record)) {
        int reach;
        struct range rows = record_rows(indexer->scene.levels, &record, &reach);
        if (strip_of(record.order) != strip || rows.first >= bottom)
            break;
        span.size += record.bytes;
        if (rows.end <= bottom || bottom == indexer->scene.height)
            stream->next = span.start + span.size;
    }
    if (!span.size)
        return;
    /* Two tiles of one grade store the span that they share once. A tall last one's goes further.
     */
    if (span.start != stream->last.start || span.size != stream->last.size ||
        item->head.grade != stream->last_grade) {
        place_span(indexer, &span);
        stream->last = span;
        stream->last_grade = item->head.grade;
    }
    item->spans[item->head.spans++] = stream->last;
}

/* A last row of tiles under half height joins the one above. */
static void emit_tiles(struct indexer *indexer, bool is_trusted)
{
    const struct scene_fields *scene = &indexer->scene;
    struct tile_head *tile = &indexer->item.head;
    for (int strip = 0, left = 0; left < scene->width; strip++, left += scene->strip_width) {
        for (int top = 0, height; (height = scene->height - top) > 0; top += height) {
            height = height < TILE_ROWS + TILE_ROWS / 2 ? height : TILE_ROWS;
            *tile = (struct tile_head){
                .left = scene->left + left,
                .top = scene->top + top,
                .width = min(scene->strip_width, scene->width - left),
                .height = height,
                .share = UNSCREENED_SHARE,
            };
            if (is_trusted)
                read_mask(indexer, left, top);
            tile->grade = grade_of(scene, tile);
            for (unsigned stream = 0; stream < indexer->stream_count; stream++)
                take_span(indexer, &indexer->streams[stream], strip, top + height);
            if (tile->spans)
                emit(indexer);
        }
    }
}

static void emit_part(struct indexer *indexer)
{
    const struct scene_fields *scene = &indexer->scene;
    const struct verdict_fields *verdict = &indexer->verdict;
    struct item *item = &indexer->item;
    bool is_trusted = verdict->reason == REASON_SCREENED && trusts_mask(scene);
    uint32_t cloud =
        quotient(verdict->cloud_pixels, quotient(verdict->valid_pixels, FULL_SHARE) + 1);
    item->head = (struct tile_head){
        .left = scene->left,
        .top = scene->top,
        .width = scene->width,
        .height = scene->height,
        .share = is_trusted ? FULL_SHARE - cloud : UNSCREENED_SHARE,
        .levels = scene->levels,
        .spans = LEADS,
    };
    for (unsigned lead = 0; lead < LEADS; lead++)
        place_span(indexer, &item->spans[lead]);
    for (unsigned down = 0; down < sizeof indexer->mask_next / sizeof(uint32_t); down++)
        indexer->mask_next[down] = item->spans[LEAD_MASK].start;
    indexer->mask_stop = item->spans[LEAD_MASK].start + item->spans[LEAD_MASK].size;
    emit(indexer);
    emit_tiles(indexer, is_trusted);
}

/* If the run that came before this file becomes a fault, its segments here lose their score too. */
static void note_anomaly(struct findings *found, const struct verdict_fields *verdict)
{
    unsigned anomaly = verdict->anomaly_state % (1 << ANOMALY_BITS);
    if (anomaly != ANOMALY_NOT_SCORED && verdict->anomaly_state >> ANOMALY_BITS <= 1)
        found->run_ends = true;
    found->run_is_faulty |= anomaly == ANOMALY_SENSOR_FAULT && !found->run_ends;
    if (found->run_is_faulty && !found->run_ends) {
        found->head.anomalous = found->head.anomaly_score = 0;
    } else if (anomaly == ANOMALY_ANOMALOUS) {
        found->head.anomalous = true;
        found->head.anomaly_score = max(found->head.anomaly_score, verdict->anomaly_score);
    }
}

static void emit_whole_file(struct indexer *indexer)
{
    struct item *item = &indexer->item;
    memset(item, 0, sizeof *item);
    item->head = (struct tile_head){.width = UINT16_MAX, .height = UINT16_MAX, .spans = LEADS};
    emit(indexer);
    item->head.share = UNSCREENED_SHARE;
    item->head.grade = GRADE_DOUBTFUL;
    item->head.spans = 1;
    item->spans->size = indexer->source->size;
    place_span(indexer, item->spans);
    emit(indexer);
}

static void emit_all(struct indexer *indexer)
{
    struct findings *found = &indexer->found;
    uint32_t size = indexer->source->size, end = 0;
    memset(found, 0, sizeof *found);
    identify(indexer->source, found->head.id);
    while (end < size && (end = survey_part(indexer, end)))
        ;
    if (!end)
        emit_whole_file(indexer);
    for (uint32_t start = 0; start < end && (start = survey_part(indexer, start));) {
        emit_part(indexer);
        note_anomaly(found, &indexer->verdict);
    }
    for (unsigned copy = 0; copy < 2; copy++) {
        add_bytes(&found->head.grade_bytes[GRADE_LEADS], sizeof found->head);
        add_bytes(&found->head.grade_bytes[GRADE_LEADS], found->head.items_bytes);
    }
}

bool index_read_scene(struct indexer *indexer, struct source *source)
{
    indexer->source = source;
    indexer->storage = NULL;
    emit_all(indexer);
    uint32_t total = 0;
    for (unsigned grade = 0; grade < GRADES; grade++)
        add_bytes(&total, indexer->found.head.grade_bytes[grade]);
    return total <= QUEUE_MAX_FILE_BYTES;
}

void index_write_items(struct indexer *indexer, struct storage *storage, uint32_t file)
{
    indexer->storage = storage;
    indexer->file = file;
    emit_all(indexer);
}
