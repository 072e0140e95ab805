#include "self_test.h"

#include "file.h"
#include "known_frames.h"
#include "port.h"

/* Beyond two bytes a sample, for the records' own fields. */
#define SPARE_QUEUE_BYTES 4096

/* Its addresses are from the work area's start. */
struct test_layout {
    uint32_t wide_frame, tall_frame, tables, mask;
    uint32_t cells; /* Only from here on does the FPGA write. */
    uint32_t queues, queue_bytes, end;
};

static struct order known; /* the scene's order, restated for the frame in hand */

static struct test_layout lay_out(const struct order *order)
{
    struct known_shape wide = known_shape(order, false), tall = known_shape(order, true);
    unsigned levels = order->scene.levels;
    /* Each bound is the sum for the two frames. */
    unsigned samples = wide.bands * (wide.width * wide.rows + tall.width * tall.rows);
    unsigned cells = ceil_shift(wide.width, levels) * ceil_shift(wide.rows, levels) +
                     ceil_shift(tall.width, levels) * ceil_shift(tall.rows, levels);
    struct test_layout at = {.queue_bytes = whole_lines(2 * samples + SPARE_QUEUE_BYTES)};
    at.tall_frame = at.wide_frame + known_frame_bytes(order, wide);
    at.tables = at.tall_frame + known_frame_bytes(order, tall);
    at.mask = at.tables + whole_lines(2 * wide.width * LANES * sizeof(uint16_t));
    at.cells = at.mask + whole_lines(cells * sizeof(uint16_t) + PAYLOAD_READ_MARGIN_BYTES);
    at.queues = at.cells + whole_lines(cells * sizeof(struct payload_cell));
    at.end = at.queues + PAYLOAD_QUEUES * at.queue_bytes;
    return at;
}

uint32_t self_test_bytes(const struct order *order) { return lay_out(order).end; }

static bool is_tall(enum trial trial)
{
    return trial == TRIAL_TALL_SURVEY || trial == TRIAL_TALL_EXACT;
}

/* A trial is left out if the scene will not use the logic that it is for. */
static bool is_needed(const struct order *order, enum trial trial)
{
    const struct scene_fields *scene = &order->scene;
    unsigned bounds = 0, dropped = 0;
    for (const struct band_fields *band = scene->band; band < scene->band + scene->bands; band++) {
        bounds |= band->max_error;
        for (unsigned subband = 0; subband < subbands(scene); subband++)
            dropped |= band->dropped[subband];
    }
    if (trial == TRIAL_BOUNDED)
        return bounds || scene->may_blank;
    if (trial == TRIAL_COARSE)
        return dropped || scene->max_bytes || scene->cloud_floor;
    return !is_tall(trial) || order->rows > KNOWN_WIDE_ROWS;
}

/* Keeps only what is the same for every scene of a mission. */
static void restate_order(const struct order *order, bool is_tall)
{
    struct test_layout at = lay_out(order);
    struct known_shape shape = known_shape(order, is_tall);
    struct scene_fields *scene = &known.scene;
    const uint32_t start = order->work.address;
    memcpy(&known, order, sizeof known);
    known_frame_place(&known.frame, shape, start + (is_tall ? at.tall_frame : at.wide_frame));
    known.tables = start + at.tables;
    for (unsigned queue = 0; queue < PAYLOAD_QUEUES; queue++)
        known.queues[queue] =
            (struct area){start + at.queues + queue * at.queue_bytes, at.queue_bytes};
    scene->height = known.rows = shape.rows;
    scene->width = shape.width;
    scene->bands = shape.bands;
    scene->top = scene->left = scene->cloud_floor = 0;
    scene->part_kind = PART_SEGMENT;
    scene->bottom = is_tall;
    scene->part = KNOWN_PART >> is_tall;
    scene->corrected = scene->corrected && !is_tall;
    memset(scene->gain, 0, sizeof scene->gain);
    memset(scene->band, 0, sizeof scene->band);
}

void self_test_prepare(const struct order *order)
{
    struct test_layout at = lay_out(order);
    const uint32_t start = order->work.address;
    restate_order(order, false);
    known_frame_fill(&known);
    known_tables_fill(port_memory(known.tables), known.scene.width);
    known_mask_fill(port_memory(start + at.mask), (at.cells - at.mask) / sizeof(uint16_t));
    if (is_needed(order, TRIAL_TALL_EXACT)) {
        restate_order(order, true);
        known_frame_fill(&known);
    }
    port_clean(start, at.end);
}

static void describe_survey(struct pass *pass, uint32_t cells)
{
    const struct scene_fields *scene = &pass->part.scene;
    unsigned count =
        ceil_shift(scene->width, scene->levels) * ceil_shift(scene->height, scene->levels);
    pass->is_survey = pass->despeckle = true;
    pass->cells = (struct area){cells, count * sizeof(struct payload_cell)};
}

static void describe_coding(struct pass *pass, enum trial trial, uint32_t mask)
{
    struct scene_fields *scene = &pass->part.scene;
    pass->blank = trial == TRIAL_BOUNDED || trial == TRIAL_COARSE;
    pass->mask = mask;
    pass->mask_row_bytes =
        blocks_across(ceil_shift(scene->width, scene->levels)) * sizeof(uint16_t);
    for (unsigned queue = 0; queue < PAYLOAD_QUEUES; queue++)
        pass->queue_starts[queue] = known.queues[queue].address;
    for (unsigned band = 0; band < scene->bands; band++) {
        struct band_fields *fields = &scene->band[band];
        if (trial == TRIAL_BOUNDED)
            fields->max_error = 1 + band * band;
        if (trial == TRIAL_COARSE) {
            scene->cloud_floor = CLOUD_FLOOR;
            fields->blank_value = KNOWN_BLANK_VALUE + band;
            for (unsigned subband = 0; subband < subbands(scene); subband++)
                fields->dropped[subband] = (band + subband) % 8;
        }
    }
}

/* A sum over the records, so that it is the same however many runs gave them. A record's own CRC
 * seeds its term: if it came last, every whole record would give the same. */
static uint32_t digest_of_records(const struct queue_marks *marks)
{
    uint32_t digest = 0;
    for (unsigned run = 0; run < marks->runs; run++) {
        bool begins_group = run * marks->lanes % LANES == 0;
        unsigned queue = begins_group ? NO_DATA_QUEUE : FIRST_PACKET_QUEUE;
        for (; queue < PAYLOAD_QUEUES; queue++) {
            const uint8_t *record = port_memory(marks->at[run][queue]);
            for (uint32_t left = marks->at[run + 1][queue] - marks->at[run][queue]; left;) {
                uint32_t size = record_bytes(record);
                if (size > left)
                    return ~digest;
                const uint8_t *crc = record + size - RECORD_CRC_BYTES;
                digest += crc32_of(read_little(crc, RECORD_CRC_BYTES), record, crc - record);
                record += size;
                left -= size;
            }
        }
    }
    return digest;
}

static void clear(uint32_t address, uint32_t size)
{
    memset(port_memory(address), 0, size);
    port_clean(address, size);
}

static bool passes_trial(struct driver *driver, enum trial trial)
{
    const struct order *order = driver->order;
    const struct queue_marks *marks = &driver->marks;
    struct pass *pass = &driver->pass;
    struct test_layout at = lay_out(order);
    restate_order(order, is_tall(trial));
    pass_describe(pass, &known, &known.scene);
    if (trial == TRIAL_SURVEY || trial == TRIAL_TALL_SURVEY) {
        describe_survey(pass, order->work.address + at.cells);
        clear(pass->cells.address, pass->cells.bytes);
    } else {
        describe_coding(pass, trial, order->work.address + at.mask);
    }
    for (driver_start(driver); driver_poll(driver);)
        driver_sleep(driver);
    if (driver->report->outcome)
        return false;
    if (pass->is_survey)
        return crc32_of(0, port_memory(pass->cells.address), pass->cells.bytes) ==
               order->known_answers[trial];
    bool is_right = digest_of_records(marks) == order->known_answers[trial];
    /* Else an FPGA that had stopped writing would pass the next test on this one's records. */
    for (unsigned queue = 0; queue < PAYLOAD_QUEUES; queue++)
        clear(marks->at[0][queue], marks->at[marks->runs][queue] - marks->at[0][queue]);
    return is_right;
}

bool self_test_passes(struct driver *driver)
{
    for (enum trial trial = 0; trial < TRIALS; trial++)
        if (is_needed(driver->order, trial) && !passes_trial(driver, trial))
            return false;
    return true;
}
