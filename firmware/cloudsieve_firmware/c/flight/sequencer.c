#include "sequencer.h"

#include "board.h"
#include "driver.h"
#include "scene.h"

#define RECORD_FRAMING (RECORD_HEAD_BYTES + RECORD_CRC_BYTES)
#define LARGEST_CELL (3 * LANES + MAX_PLANES + 2)

uint16_t sequencer_anomaly_run;

struct grid {
    size_t rows, columns;
};

/* Whole records, one after another. */
struct records {
    const uint8_t *start, *end;
};

static struct grid grid_of(const struct scene_fields *scene)
{
    return (struct grid){ceil_shift(scene->height, scene->levels),
                         ceil_shift(scene->width, scene->levels)};
}

static size_t class_bytes(struct grid grid)
{
    return grid.rows * blocks_across(grid.columns) * sizeof(uint16_t);
}

static size_t record_bytes(const struct scene_fields *scene)
{
    struct grid grid = grid_of(scene);
    size_t mask_records = (grid.rows / MASK_BLOCK_ROWS + 1) * blocks_across(grid.columns);
    size_t full_preview = grid.rows * grid.columns * (2 * LANES + RECORD_FRAMING);
    size_t preview = scene->preview_budget < full_preview ? scene->preview_budget : full_preview;
    size_t header =
        RECORD_FRAMING + sizeof *scene + sizeof(struct verdict_fields) + scene->notes_bytes;
    return header + class_bytes(grid) + mask_records * RECORD_FRAMING + preview +
           SCENE_OUTPUT_BYTES;
}

size_t sequencer_workspace_bytes(const struct scene_fields *scene)
{
    if (!capture_is_valid(scene))
        return 0;
    struct grid grid = grid_of(scene);
    size_t alignment = 3 * sizeof(void *);
    return grid.rows * grid.columns * LARGEST_CELL + class_bytes(grid) + record_bytes(scene) +
           alignment;
}

static unsigned kind_of(const uint8_t *record) { return record[2]; }
static uint32_t address_of(const uint8_t *record) { return read_little(record + 3, 3); }
static size_t size_of(const uint8_t *record) { return read_little(record + 6, 2) + RECORD_FRAMING; }

/* Strips finish from left to right, so only the rows of blocks have to be put in order. */
static void append_in_order(struct records records, enum record kind)
{
    for (uint32_t row = 0, last_row = 0; row <= last_row; row++)
        for (const uint8_t *record = records.start; record < records.end;
             record += size_of(record)) {
            uint32_t its_row = address_of(record) >> BLOCK_COLUMN_BITS;
            if (kind_of(record) != kind)
                continue;
            last_row = max(last_row, its_row);
            if (its_row == row)
                file_append(record, size_of(record));
        }
}

static void unpack_mask(struct records records, struct grid grid, uint16_t *classes)
{
    for (const uint8_t *record = records.start; record < records.end; record += size_of(record)) {
        if (kind_of(record) != RECORD_MASK)
            continue;
        unsigned top = (address_of(record) >> BLOCK_COLUMN_BITS) * MASK_BLOCK_ROWS;
        unsigned block = address_of(record) & ((1u << BLOCK_COLUMN_BITS) - 1);
        int last_given = (size_of(record) - RECORD_FRAMING) / 2 - 1;
        for (unsigned row = top; row < top + MASK_BLOCK_ROWS && row < grid.rows; row++)
            classes[row * blocks_across(grid.columns) + block] =
                read_little(record + RECORD_HEAD_BYTES + 2 * min(row - top, last_given), 2);
    }
}

/* The workspace may be far memory with no protection, so the records are checked before use. */
static bool are_intact(struct records records)
{
    const uint8_t *record = records.start;
    while (records.end - record >= RECORD_FRAMING &&
           size_of(record) <= (size_t)(records.end - record)) {
        size_t covered = size_of(record) - RECORD_CRC_BYTES;
        if (crc32_of(0, record, covered) != read_little(record + covered, RECORD_CRC_BYTES))
            return false;
        record += size_of(record);
    }
    return record == records.end;
}

static bool screen(const uint8_t *cells, struct grid grid, unsigned cell_bytes,
                   const uint8_t *notes, struct output *output)
{
    static uint8_t given[FRAME_MAX_PAYLOAD]; /* A copy, since scene_feed may overwrite it. */
    struct demand demand = {.want = WANT_NOTHING};
    while (demand.want != WANT_DONE) {
        size_t size = 0;
        if (demand.want == WANT_CELLS)
            memcpy(given, cells + (demand.row * grid.columns + demand.column) * cell_bytes,
                   size = demand.count * cell_bytes);
        else if (demand.want == WANT_NOTES)
            memcpy(given, notes + demand.column, size = demand.count);
        if (output->room < SCENE_OUTPUT_BYTES || scene_feed(given, size, &demand, output))
            return false;
    }
    return true;
}

enum outcome sequencer_run(const struct scene_fields *scene, const uint8_t *notes,
                           struct arena workspace, struct verdict_fields *verdict)
{
    struct cell_format format;
    struct settings settings;
    struct begin begin = {*scene, MAX_STRIP, sequencer_anomaly_run};
    enum refusal refusal = scene_begin(&begin, &format, &settings);
    if (refusal)
        return refusal == REFUSAL_NO_MEMORY ? OUTCOME_NO_MEMORY : OUTCOME_BAD_SCENE;
    struct grid grid = grid_of(scene);
    uint8_t *cells = arena_take(&workspace, grid.rows * grid.columns * format.cell_bytes);
    uint16_t *classes = arena_take(&workspace, class_bytes(grid));
    struct output output = {arena_take(&workspace, record_bytes(scene)), record_bytes(scene)};
    if (!cells || !classes || !output.next)
        return OUTCOME_NO_MEMORY;

    if (!driver_survey(scene, &settings, &format, cells))
        return OUTCOME_CORE_FAILED;
    struct records records = {.start = output.next};
    bool is_screened = screen(cells, grid, format.cell_bytes, notes, &output);
    records.end = output.next;
    if (!is_screened || scene_result(verdict, &settings) || !are_intact(records))
        return OUTCOME_UPSET;

    append_in_order(records, RECORD_HEADER);
    if (verdict->reason == REASON_SCREENED)
        append_in_order(records, RECORD_MASK);
    append_in_order(records, RECORD_PREVIEW);
    unpack_mask(records, grid, classes);
    if (verdict->keep && !driver_encode(scene, &settings, verdict->blanking ? classes : NULL))
        return OUTCOME_CORE_FAILED;
    if (verdict->anomaly_state)
        sequencer_anomaly_run = verdict->anomaly_state >> ANOMALY_BITS;
    return OUTCOME_DONE;
}
