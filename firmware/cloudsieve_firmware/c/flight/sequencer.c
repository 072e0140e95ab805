#include "sequencer.h"

#include "cut.h"
#include "hashes.h"
#include "kernels.h"
#include "port.h"
#include "scene.h"
#include "slot.h"
#include "store.h"

/* Unless every pass is repeated, a dropped part is surveyed again, in place of its pass 2. */
enum task { TASK_SURVEY, TASK_CODE, TASK_CONFIRM_DROP };

/* Parts take each step in file order, so a count says which have taken it. */
static struct {
    const struct order *order;
    struct report *report;
    struct cut cut;
    struct driver driver;
    struct file file;
    struct slot slots[SLOTS];
    struct area slot_work;  /* the first slot's share of the work area */
    uint32_t *region_bytes; /* also in the work area: for each segment, its regions' size */
    uint32_t opened, surveyed, decided, coded, screened; /* `report` counts those in the file. */
    enum task task;                                      /* the FPGA's */
    bool is_second_run;                                  /* of that task */
    uint32_t first_hash;                                 /* of its first run's output */
    bool is_last_attempt;
} flight;

static unsigned slot_number(unsigned part) { return part - quotient(part, SLOTS) * SLOTS; }
static struct slot *slot_of(unsigned part) { return &flight.slots[slot_number(part)]; }

static uint32_t *region_bytes_around(const struct slot *slot)
{
    return flight.region_bytes + quotient(slot->part.scene.top, flight.cut.segment_rows);
}

static void fail(enum outcome outcome)
{
    if (!flight.report->outcome)
        flight.report->outcome = outcome;
}

static void start_task(const struct slot *slot, enum task task)
{
    struct job *job = &flight.driver.job;
    bool is_survey = task != TASK_CODE;
    flight.task = task;
    *job = (struct job){
        .is_survey = is_survey,
        .despeckle = store_model() && store_model()->despeckle,
        .blank = slot->blank,
        .mask = slot->classes,
        .mask_row_bytes = class_row_bytes(slot),
    };
    struct scene_fields *scene = memcpy(&job->part.scene, &slot->part.scene, sizeof *scene);
    if (is_survey) {
        uint32_t skipped_rows = task == TASK_SURVEY ? slot->skipped_rows : 0;
        uint32_t skipped = skipped_rows * cell_row_bytes(slot);
        job->cells = (struct area){slot->cells.address + skipped, slot->cells.bytes - skipped};
        scene->top += (skipped_rows << scene->levels) - slot->part.above;
        scene->height = slot->grid.down.pixels - (skipped_rows << scene->levels);
        /* A smaller part's tables lay here, and must not be written back over the cells. */
        port_clean(job->cells.address, job->cells.bytes);
    } else if (job->blank) {
        port_clean(job->mask, slot->grid.mask_rows * job->mask_row_bytes);
    }
    driver_start(&flight.driver, flight.file.queue_next);
}

/* Takes the output of a run that has ended, or starts the run that it is to be compared with. */
static void finish_task(void)
{
    uint32_t *count = flight.task == TASK_SURVEY ? &flight.surveyed : &flight.coded;
    const struct slot *slot = slot_of(*count);
    bool runs_agree = true;
    if (flight.task == TASK_CONFIRM_DROP) {
        runs_agree = hash_area(0, slot_repeatable_cells(slot)) == slot->cells_hash;
    } else if (flight.is_second_run) {
        runs_agree = hash_output(&flight.driver) == flight.first_hash;
        flight.is_second_run = false;
    } else if (flight.order->repeat_passes) {
        flight.first_hash = hash_output(&flight.driver);
        flight.is_second_run = true;
        start_task(slot, flight.task);
        return;
    }
    if (runs_agree)
        ++*count;
    else
        fail(OUTCOME_UPSET);
}

static void open_part(void)
{
    const struct slot *earlier = flight.opened ? slot_of(flight.opened - 1) : NULL;
    struct slot *slot = slot_of(flight.opened);
    struct area work = flight.slot_work;
    work.address += slot_number(flight.opened++) * work.bytes;
    cut_next(&flight.cut, &slot->part);
    slot->part.repeat = flight.order->repeat_passes && slot->part.scene.part_kind != PART_REGION;
    if (!capture_is_valid(&slot->part))
        fail(OUTCOME_BAD_ORDER);
    else if (!slot_open(slot, work, earlier))
        fail(OUTCOME_NO_MEMORY);
    else if (slot->part.scene.part_kind == PART_REGION)
        flight.surveyed++;
    else
        start_task(slot, TASK_SURVEY);
    slot_seal(slot);
}

/* A slot is free when its part is in the file, and the next part no longer reads its cells. */
static bool may_open_part(void)
{
    uint32_t finished = min(flight.report->parts_done, max(flight.screened - 1, 0));
    return flight.opened < flight.report->parts && flight.opened < finished + SLOTS;
}

static bool awaits_confirmation(const struct slot *slot)
{
    return slot->is_dropped && !flight.order->repeat_passes;
}

static void code_part(const struct slot *slot)
{
    if (!slot_is_sound(slot))
        fail(OUTCOME_UPSET);
    else if (slot->has_packets)
        start_task(slot, TASK_CODE);
    else if (awaits_confirmation(slot))
        start_task(slot, TASK_CONFIRM_DROP);
    else
        flight.coded++;
}

static void file_part(const struct slot *slot)
{
    if (!slot_is_sound(slot)) {
        fail(OUTCOME_UPSET);
        return;
    }
    uint32_t bytes_before = flight.file.bytes;
    flight.file.last.bytes = 0; /* No extent spans two parts. */
    slot_list(slot, &flight.file);
    if (slot->has_packets)
        file_list_queues(&flight.file, &slot->part.scene, &flight.driver.marks);
    if (flight.file.is_full) {
        fail(OUTCOME_STORE_FULL);
        return;
    }
    if (slot->part.scene.part_kind == PART_REGION)
        *region_bytes_around(slot) += flight.file.bytes - bytes_before;
    flight.report->parts_done++;
    flight.report->extents = flight.file.extents;
}

/* Gives the FPGA its next job if it has none. Pass 1 goes first, so that the ARM never waits. */
static void keep_fpga_busy(void)
{
    struct report *report = flight.report;
    while (!report->outcome) {
        if (flight.driver.is_busy) {
            if (driver_poll(&flight.driver) || report->outcome)
                return;
            finish_task();
        } else if (report->parts_done < flight.coded) {
            /* The driver's marks are this part's, and last only until another job starts. */
            if (report->parts_done == flight.screened)
                return;
            file_part(slot_of(report->parts_done));
        } else if (may_open_part()) {
            open_part();
        } else if (flight.coded < flight.decided) {
            code_part(slot_of(flight.coded));
        } else {
            return;
        }
    }
}

/* Sleeps until one of the counts of parts reaches `target`. False if the scene failed first. */
static bool await(const uint32_t *count, unsigned target)
{
    for (keep_fpga_busy(); !flight.report->outcome && *count < target; keep_fpga_busy()) {
        if (!flight.driver.is_busy)
            fail(OUTCOME_UPSET); /* With no job in hand, no count can move. */
        port_sleep(flight.order->patience_ticks);
        port_kick_watchdog();
    }
    return !flight.report->outcome;
}

static struct cell_format payload_format(void)
{
    const struct payload_cell *cell = NULL;
    _Static_assert(offsetof(struct payload_cell, valid) ==
                       sizeof cell->mll + sizeof cell->texture + sizeof cell->speckle,
                   "a cell's fields are packed, as run_unpack expects");
    struct cell_format format = {
        .bands = LANES,
        .mll_bytes = sizeof *cell->mll,
        .textures = sizeof cell->texture + sizeof cell->speckle,
        .valid_bytes = sizeof cell->valid,
        .cell_bytes = sizeof *cell,
    };
    for (unsigned index = 0; index < format.textures; index++) {
        format.level[index] = index < sizeof cell->texture ? 1 + index / LANES : 0;
        format.band[index] = index % LANES;
    }
    return format;
}

/* Copies the verdict into the slot, where pass 2 finds it after the next part has begun.
 * After an upset, the last attempt settles for a part that is kept whole. */
static const struct verdict_fields *take_verdict(struct slot *slot)
{
    const struct scene_fields *fields;
    const struct verdict_fields *verdict;
    if (scene_result(&fields, &verdict) || !slot_is_sound(slot) ||
        (verdict->reason == REASON_UPSET && !flight.is_last_attempt))
        return NULL;
    memcpy(&slot->part.scene, fields, sizeof *fields);
    slot->blank = verdict->blanking;
    slot->is_dropped = !verdict->keep;
    slot->has_mask = verdict->reason == REASON_SCREENED;
    slot->has_preview = verdict->preview_step != 0;
    slot->has_packets = verdict->keep && fields->omitted_resolutions <= fields->levels;
    slot_seal(slot);
    return verdict;
}

/* Runs pass 2 for a budget, over any earlier run of this part, and gives the size of each queue. */
static bool measure_pass_2(struct slot *slot, uint32_t *sizes)
{
    const struct queue_marks *marks = &flight.driver.marks;
    if (!take_verdict(slot))
        return false;
    flight.coded = min(flight.coded, flight.screened);
    flight.decided = flight.screened + 1;
    if (!await(&flight.coded, flight.decided))
        return false;
    for (unsigned queue = 0; queue < PAYLOAD_QUEUES; queue++)
        sizes[queue] = marks->at[marks->runs][queue] - marks->at[0][queue];
    return true;
}

/* Finds the bytes that scene_feed demanded, or gives NULL if the demand cannot be met. */
static void *meet_demand(struct slot *slot, const struct demand *demand, size_t *size)
{
    static union {
        struct payload_cell cells[MAX_RUN];
        struct sampled_cell sampled[MAX_SAMPLED_COLUMNS];
        uint32_t sizes[PAYLOAD_QUEUES];
    } given;
    switch (demand->want) {
    case WANT_CELLS:
        *size = demand->count * sizeof *given.cells;
        return slot_read_cells(slot, demand, given.cells) ? &given : NULL;
    case WANT_SAMPLED_CELLS:
        *size = demand->count * sizeof *given.sampled;
        return slot_sample_cells(slot, demand, given.sampled) ? &given : NULL;
    case WANT_SIZES:
        *size = sizeof given.sizes;
        return measure_pass_2(slot, given.sizes) ? &given : NULL;
    case WANT_NOTES:
        *size = demand->count;
        return port_memory(flight.order->notes + demand->column);
    }
    *size = 0;
    return &given;
}

/* Feeds the scene until the part has its header. NULL if an upset spoiled the work. */
static const struct verdict_fields *feed_scene(struct slot *slot)
{
    static uint8_t produced[SCENE_OUTPUT_BYTES];
    struct cell_format format = payload_format();
    struct demand demand = {.want = WANT_NOTHING};
    enum refusal refusal = scene_begin(&slot->part, &format);
    if (refusal == REFUSAL_NO_MEMORY)
        fail(OUTCOME_NO_MEMORY);
    while (!refusal && demand.want != WANT_DONE && !flight.report->outcome) {
        size_t size;
        struct output output = {.next = produced, .room = sizeof produced};
        void *bytes = meet_demand(slot, &demand, &size);
        if (!bytes || scene_feed(bytes, size, &demand, &output))
            return NULL;
        size = output.next - produced;
        if (size && !slot_store(slot, &flight.file, produced, size))
            return NULL;
        keep_fpga_busy();
    }
    return refusal ? NULL : take_verdict(slot);
}

static void screen_part(struct slot *slot)
{
    struct report *report = flight.report;
    struct scene_fields *scene = &slot->part.scene;
    /* A budget counts the earlier parts, so they must be in the file first. */
    if (scene->max_bytes && !await(&report->parts_done, flight.screened))
        return;
    const struct verdict_fields *verdict = NULL;
    if (slot_is_sound(slot)) {
        slot->part.anomaly_run = min(report->anomaly_run, LONGEST_RUN);
        if (scene->max_bytes)
            scene->max_bytes =
                cut_allowance(&flight.cut, scene, flight.file.bytes, *region_bytes_around(slot));
        slot_seal(slot);
        verdict = feed_scene(slot);
    }
    if (!verdict) {
        fail(OUTCOME_UPSET);
        return;
    }
    if (verdict->anomaly_state)
        report->anomaly_run = verdict->anomaly_state >> ANOMALY_BITS;
    if (awaits_confirmation(slot)) {
        slot_copy_shared_rows(slot);
        slot->cells_hash = hash_area(0, slot_repeatable_cells(slot));
        slot_seal(slot);
    }
    flight.decided = ++flight.screened;
}

/* False if the work area does not even hold the table of regions' sizes. */
static bool divide_work_area(struct area work)
{
    uint32_t table_bytes = whole_lines(flight.cut.segments * sizeof *flight.region_bytes);
    if (work.bytes < table_bytes)
        return false;
    flight.region_bytes = memset(port_memory(work.address), 0, table_bytes);
    flight.slot_work.address = work.address + table_bytes;
    flight.slot_work.bytes = quotient(work.bytes - table_bytes, SLOTS) & -CACHE_LINE_BYTES;
    return true;
}

static void attempt_order(const struct order *order, struct report *report, bool is_last_attempt)
{
    memset(&flight, 0, sizeof flight);
    flight.is_last_attempt = is_last_attempt;
    flight.order = order;
    flight.report = report;
    store_repair();
    if (!cut_begin(&flight.cut, order, store_model()))
        fail(OUTCOME_BAD_ORDER);
    else if (!divide_work_area(order->work))
        fail(OUTCOME_NO_MEMORY);
    else
        driver_open(&flight.driver, order, report);
    report->parts = flight.cut.parts;
    file_open(&flight.file, order);
    while (flight.screened < report->parts && await(&flight.surveyed, flight.screened + 1))
        screen_part(slot_of(flight.screened));
    await(&report->parts_done, report->parts);
    driver_close(&flight.driver);
}

static uint32_t checksum_of(const struct order *order)
{
    return sum_words((const uint32_t *)order, sizeof *order / sizeof(uint32_t));
}

/* An upset may have sent a write astray, into a part that was finished. So all is done again. */
void sequencer_run(const struct order *order, struct report *report)
{
    const uint32_t checksum = checksum_of(order);
    for (unsigned attempt = 1, retries = 0;; attempt++, retries = report->retries + 1) {
        *report = (struct report){.retries = retries, .anomaly_run = order->anomaly_run};
        attempt_order(order, report, attempt == MAX_ATTEMPTS);
        if (checksum_of(order) != checksum) {
            *report = (struct report){.outcome = OUTCOME_UPSET, .parts = report->parts};
            return;
        }
        if (report->outcome != OUTCOME_UPSET || attempt == MAX_ATTEMPTS)
            return;
    }
}
