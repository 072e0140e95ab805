#include "cut.h"

#include "budget_forecast.h"
#include "capture.h"
#include "cloudsieve_payload.h"
#include "port.h"

static struct region_fields region_at(const struct order *order, unsigned index)
{
    return ((const struct region_fields *)port_memory(order->regions))[index];
}

static struct region_fields segment_at(const struct cut *cut, uint32_t top)
{
    const struct order *order = cut->order;
    return (struct region_fields){0, top, order->scene.width,
                                  min(cut->segment_rows, order->rows - top)};
}

/* Its height is 0 if the region misses the segment. */
static struct region_fields clipped(struct region_fields region, struct region_fields segment)
{
    int top = max(region.top, segment.top);
    int bottom = min(region.top + region.height, segment.top + segment.height);
    return (struct region_fields){region.left, top, region.width, max(bottom - top, 0)};
}

/* The first run of the walk's region, in `row` and from `column` on, that no earlier region covers.
 * It is empty if there is none. */
static struct range uncovered_run(const struct region_walk *walk, int row, int column)
{
    struct region_fields own = region_at(walk->order, walk->region);
    struct range run = {column, own.left + own.width};
    for (unsigned index = 0; index < walk->region && run.first < run.end;) {
        struct region_fields cover = region_at(walk->order, index++);
        struct range columns = {cover.left, cover.left + cover.width};
        if (!within(row, cover.top, cover.top + cover.height - 1))
            continue;
        if (in_range(run.first, columns)) {
            run = (struct range){columns.end, own.left + own.width};
            index = 0;
        } else if (columns.first > run.first) {
            run.end = min(run.end, columns.first);
        }
    }
    return run;
}

static bool row_has_run(const struct region_walk *walk, int row, struct range run)
{
    int left = region_at(walk->order, walk->region).left;
    struct range found = uncovered_run(walk, row, max(run.first - 1, left));
    return found.first == run.first && found.end == run.end;
}

/* The first row below `row` in which the runs of `own` may change, or the row after its last. */
static int next_edge(const struct region_walk *walk, struct region_fields own, int row)
{
    int edge = own.top + own.height;
    for (unsigned index = 0; index < walk->region; index++) {
        struct region_fields cover = region_at(walk->order, index);
        int next = (int)cover.top > row ? cover.top : cover.top + cover.height;
        if (next > row && cover.left < own.left + own.width && own.left < cover.left + cover.width)
            edge = min(edge, next);
    }
    return edge;
}

/* Walks each region less those before it, so that no pixel is counted or coded twice. A piece is a
 * run of uncovered columns, for as long as it lasts. False after the segment's last. */
static bool next_piece(struct region_walk *walk, struct region_fields segment,
                       struct region_fields *piece)
{
    for (; walk->region < walk->order->region_count; walk->region++, walk->row = walk->column = 0) {
        struct region_fields own = clipped(region_at(walk->order, walk->region), segment);
        const int top = own.top, bottom = own.top + own.height;
        port_kick_watchdog(); /* Thousands of regions take seconds. */
        for (int row; (row = max(walk->row, top)) < bottom;) {
            struct range run = uncovered_run(walk, row, max(walk->column, own.left));
            if (run.first >= run.end) {
                walk->row = next_edge(walk, own, row);
                walk->column = 0;
                continue;
            }
            walk->column = run.end;
            if (row > top && row_has_run(walk, row - 1, run))
                continue;
            int end = next_edge(walk, own, row);
            while (end < bottom && row_has_run(walk, end, run))
                end = next_edge(walk, own, end);
            *piece = (struct region_fields){run.first, row, run.end - run.first, end - row};
            return true;
        }
    }
    return false;
}

/* Regions are coded on top of their segment. Past half of it, one exact copy is smaller. */
static bool is_protected(const struct order *order, struct region_fields segment)
{
    struct region_walk walk = {.order = order};
    struct region_fields piece;
    uint32_t covered = 0, half = segment.width * segment.height / 2;
    while (covered <= half && next_piece(&walk, segment, &piece))
        covered += piece.width * piece.height;
    return covered > half;
}

/* Moves on to the next piece of a region that is coded apart. False if there is none. */
static bool next_region(struct cut *cut, struct region_fields *found)
{
    for (; cut->top < cut->order->rows; cut->top += cut->segment_rows) {
        struct region_fields segment = segment_at(cut, cut->top);
        bool has_begun = cut->walk.column; /* Any piece leaves it above 0. */
        if ((has_begun || !is_protected(cut->order, segment)) &&
            next_piece(&cut->walk, segment, found))
            return true;
        cut->walk.region = 0;
    }
    cut->top = 0;
    return false;
}

static uint32_t segment_height(const struct order *order)
{
    uint32_t asked = order->segment_rows > MAX_SIDE ? MAX_SIDE : order->segment_rows;
    if (order->rows <= (asked ? asked : MAX_SIDE))
        return order->rows;
    uint32_t rows = min(asked ? asked : DEFAULT_SEGMENT_ROWS, MAX_SEGMENT_ROWS);
    return (rows + SEGMENT_ROW_STEP - 1) & -SEGMENT_ROW_STEP;
}

/* Whether `size` from `start` is not empty, and ends within `limit`. */
static bool fits(uint32_t start, uint32_t size, uint32_t limit)
{
    return size && start < limit && size <= limit - start;
}

/* The payload would cut a wider value down to its register without a word. */
static bool frame_is_valid(const struct order *order)
{
    const struct stored_frame *frame = &order->frame;
    for (unsigned index = 0; index < order->scene.bands; index++) {
        const struct stored_band *band = &frame->band[index];
        if (band->dx >= order->scene.width || band->dy >= order->rows ||
            band->first_bit >= MAX_STEP_BITS)
            return false;
    }
    return within(frame->step_bits, MIN_DEPTH, MAX_STEP_BITS) &&
           within(frame->sample_bits, MIN_DEPTH, MAX_DEPTH) && frame->low_bits < MAX_DEPTH &&
           frame->packing <= PAYLOAD_PACKING_GIGE && frame->row_bytes < ROW_BYTES_LIMIT;
}

static bool order_is_valid(const struct order *order)
{
    const struct scene_fields *scene = &order->scene;
    if (!fits(0, order->rows, MAX_ROWS) || !within(scene->levels, MIN_LEVELS, MAX_LEVELS) ||
        scene->width > MAX_SIDE || scene->bands > MAX_BANDS || order->region_count > MAX_PARTS ||
        !fits(0, order->timeout_clocks, TIMEOUT_LIMIT - 1) ||
        (order->regions | order->extents.address) % sizeof(uint32_t) ||
        order->work.address % CACHE_LINE_BYTES)
        return false;
    for (unsigned index = 0; index < order->region_count; index++) {
        struct region_fields region = region_at(order, index);
        if (!fits(region.left, region.width, scene->width) ||
            !fits(region.top, region.height, order->rows))
            return false;
    }
    return frame_is_valid(order);
}

bool cut_begin(struct cut *cut, const struct order *order, const struct blob_header *model)
{
    if (!order_is_valid(order))
        return false;
    unsigned levels = order->scene.levels, stride = 1u << (model ? model->halvings : 0);
    *cut = (struct cut){
        .order = order,
        .walk = {.order = order},
        .segment_rows = segment_height(order),
        /* The mask has one more row than the segment, and a pass gets its outer cells wrong. */
        .context_rows = ((model ? model->reach : 0) + max(CELLS_BEFORE, 1 + CELLS_AFTER)) << levels,
        .alignment = max(order->scene.has_fill * FILL_IN_ROWS, stride << levels),
    };
    cut->parts = cut->segments = quotient(order->rows + cut->segment_rows - 1, cut->segment_rows);
    struct region_fields region;
    while (cut->parts <= MAX_PARTS && next_region(cut, &region))
        cut->parts++;
    return cut->parts <= MAX_PARTS;
}

/* Nothing of such a part is rounded, blanked or dropped. */
static void make_exact(struct begin *part)
{
    struct scene_fields *scene = &part->scene;
    memset(scene->band, 0, sizeof scene->band);
    scene->max_cloud = MILLION;
    scene->may_blank = false;
    part->exact = true;
}

static void thin_preview(const struct order *order, struct scene_fields *scene)
{
    uint32_t rows = order->segment_rows ? scene->height : order->rows;
    uint32_t limit = multiply_divide(scene->max_bytes, scene->height, rows) >> PREVIEW_SHARE_BITS;
    if (limit < scene->preview_budget)
        scene->preview_budget = limit;
}

void cut_next(struct cut *cut, struct begin *part)
{
    const struct order *order = cut->order;
    struct scene_fields *scene = &part->scene;
    struct region_fields place;
    *part = (struct begin){.widest_strip = MAX_STRIP, .exact = order->exact};
    memcpy(scene, &order->scene, sizeof *scene);
    cut->regions_are_done = cut->regions_are_done || !next_region(cut, &place);
    if (cut->regions_are_done) {
        place = segment_at(cut, cut->top);
        cut->top += place.height;
        scene->part_kind = is_protected(order, place) ? PART_PROTECTED_SEGMENT : PART_SEGMENT;
        uint32_t context_top = place.top > cut->context_rows ? place.top - cut->context_rows : 0;
        part->above = place.top - (context_top & -cut->alignment);
        part->below = min(cut->context_rows, order->rows - cut->top);
    } else {
        scene->part_kind = PART_REGION;
        scene->max_bytes = 0;
    }
    scene->part = cut->number++;
    scene->parts = cut->parts;
    scene->width = place.width;
    scene->height = place.height;
    scene->top = place.top;
    scene->left = place.left;
    scene->bottom = order->rows - place.top - place.height;
    scene->right = order->scene.width - place.left - place.width;
    if (scene->part_kind != PART_SEGMENT)
        make_exact(part);
    if (scene->max_bytes)
        thin_preview(order, scene);
}

/* A header, and the largest mask of a whole segment. A short one spends it on pixels. */
static uint32_t floor_bytes(const struct cut *cut, const struct scene_fields *scene)
{
    const unsigned framing = RECORD_HEAD_BYTES + RECORD_CRC_BYTES;
    unsigned rows = ceil_shift(cut->segment_rows, scene->levels) + 1;
    unsigned records = (rows + MASK_BLOCK_ROWS - 1) / MASK_BLOCK_ROWS;
    unsigned across = blocks_across(ceil_shift(scene->width, scene->levels));
    uint32_t header =
        framing + stored_field_bytes(scene) + sizeof(struct verdict_fields) + scene->notes_bytes;
    /* A record has two bytes for each row, and may end in a byte for water. */
    return header + across * (2 * rows + records * (framing + 1));
}

/* Each segment still to come has a floor, and what is left beyond those goes by rows. */
static int64_t share_of_budget(const struct cut *cut, const struct scene_fields *scene,
                               uint32_t file_bytes)
{
    uint32_t rows_left = scene->height + scene->bottom, floor = floor_bytes(cut, scene);
    uint32_t floors = floor * quotient(rows_left + cut->segment_rows - 1, cut->segment_rows);
    int64_t spare = (int64_t)scene->max_bytes - file_bytes - floors;
    return floor + (spare < 0 ? spare : multiply_divide(spare, scene->height, rows_left));
}

uint32_t cut_allowance(const struct cut *cut, const struct scene_fields *scene, uint32_t file_bytes,
                       uint32_t region_bytes)
{
    int64_t bytes = cut->order->segment_rows ? (int64_t)scene->max_bytes - region_bytes
                                             : share_of_budget(cut, scene, file_bytes);
    return bytes < 1 ? 1 : bytes;
}
