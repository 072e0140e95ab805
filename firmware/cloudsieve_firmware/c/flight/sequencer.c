#include "sequencer.h"

#include "board.h"
#include "cut.h"
#include "port.h"
#include "scene.h"
#include "slot.h"
#include "store.h"

/* Parts take each step in file order, so a count says which have taken it. */
static struct {
    const struct order *order;
    struct report *report;
    struct cut cut;
    struct driver driver;
    struct file file;
    struct slot slots[SLOTS];
    uint32_t opened, surveyed, decided, coded, screened; /* `report` counts those in the file. */
} flight;

static unsigned slot_number(unsigned part) { return part - quotient(part, SLOTS) * SLOTS; }
static struct slot *slot_of(unsigned part) { return &flight.slots[slot_number(part)]; }

static void fail(enum outcome outcome)
{
    if (!flight.report->outcome)
        flight.report->outcome = outcome;
}

static void start_job(const struct slot *slot, bool is_survey)
{
    struct job *job = &flight.driver.job;
    *job = (struct job){
        .is_survey = is_survey,
        .despeckle = store_model() && store_model()->despeckle,
        .blank = slot->blank,
        .mask = slot->classes,
        .mask_row_bytes = class_row_bytes(slot),
    };
    struct scene_fields *scene = memcpy(&job->part.scene, &slot->part.scene, sizeof *scene);
    if (is_survey) {
        uint32_t skipped = slot->skipped_rows * cell_row_bytes(slot);
        job->cells = (struct area){slot->cells.address + skipped, slot->cells.bytes - skipped};
        scene->top += (slot->skipped_rows << scene->levels) - slot->part.above;
        scene->height = slot->grid.down.pixels - (slot->skipped_rows << scene->levels);
    }
    driver_start(&flight.driver, flight.file.queue_next);
}

static void open_part(void)
{
    const struct slot *earlier = flight.opened ? slot_of(flight.opened - 1) : NULL;
    struct slot *slot = slot_of(flight.opened);
    struct area work = flight.order->work;
    work.bytes = quotient(work.bytes, SLOTS) & -sizeof(uint64_t);
    work.address += slot_number(flight.opened++) * work.bytes;
    cut_next(&flight.cut, &slot->part);
    if (!capture_is_valid(&slot->part))
        fail(OUTCOME_BAD_ORDER);
    else if (!slot_open(slot, work, earlier))
        fail(OUTCOME_NO_MEMORY);
    else if (slot->part.scene.part_kind == PART_REGION)
        flight.surveyed++;
    else
        start_job(slot, true);
    slot_seal(slot);
}

/* A slot is free when its part is in the file, and the next part no longer reads its cells. */
static bool may_open_part(void)
{
    uint32_t finished = min(flight.report->parts_done, max(flight.screened - 1, 0));
    return flight.opened < flight.report->parts && flight.opened < finished + SLOTS;
}

static void code_part(const struct slot *slot)
{
    if (!slot_is_sound(slot))
        fail(OUTCOME_UPSET);
    else if (slot->keep)
        start_job(slot, false);
    else
        flight.coded++;
}

static void file_part(const struct slot *slot)
{
    if (!slot_is_sound(slot)) {
        fail(OUTCOME_UPSET);
        return;
    }
    flight.file.last.bytes = 0; /* No extent spans two parts. */
    slot_list(slot, &flight.file);
    if (slot->keep)
        file_list_queues(&flight.file, &slot->part.scene, &flight.driver.marks);
    if (flight.file.is_full) {
        fail(OUTCOME_STORE_FULL);
        return;
    }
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
            ++*(flight.driver.job.is_survey ? &flight.surveyed : &flight.coded);
        }
        if (report->parts_done < flight.coded) {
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
        board_sleep(flight.order->patience_ticks);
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

/* Copies the verdict into the slot, where pass 2 finds it after the next part has begun. */
static bool take_verdict(struct slot *slot, uint32_t *anomaly_run)
{
    const struct scene_fields *fields;
    const struct verdict_fields *verdict;
    if (scene_result(&fields, &verdict) || !slot_is_sound(slot))
        return false;
    slot->part.scene = *fields;
    slot->keep = verdict->keep;
    slot->blank = verdict->blanking;
    slot->has_mask = verdict->reason == REASON_SCREENED;
    slot_seal(slot);
    if (verdict->anomaly_state)
        *anomaly_run = verdict->anomaly_state >> ANOMALY_BITS;
    return true;
}

/* Meets scene_feed's demands until the part has its header. False if an upset spoiled the work. */
static bool try_screening(struct slot *slot)
{
    static uint32_t given[MAX_RUN * sizeof(struct payload_cell) / sizeof(uint32_t)];
    static uint8_t produced[SCENE_OUTPUT_BYTES];
    struct cell_format format = payload_format();
    struct demand demand = {.want = WANT_NOTHING};
    enum refusal refusal = scene_begin(&slot->part, &format);
    if (refusal == REFUSAL_NO_MEMORY)
        fail(OUTCOME_NO_MEMORY);
    slot->header.bytes = 0;
    while (!refusal && demand.want != WANT_DONE && !flight.report->outcome) {
        uint8_t *bytes = (uint8_t *)given;
        size_t size = 0;
        if (demand.want == WANT_CELLS) {
            if (!slot_read_cells(slot, &demand, given))
                return false;
            size = demand.count * format.cell_bytes;
        } else if (demand.want == WANT_NOTES) {
            bytes = board_memory(flight.order->notes + demand.column);
            size = demand.count;
        }
        struct output output = {.next = produced, .room = sizeof produced};
        refusal = scene_feed(bytes, size, &demand, &output);
        if (output.next != produced &&
            !slot_store(slot, &flight.file, produced, output.next - produced))
            return false;
        keep_fpga_busy();
    }
    return !refusal && take_verdict(slot, &flight.report->anomaly_run);
}

static void screen_part(unsigned part)
{
    struct slot *slot = slot_of(part);
    for (unsigned attempts = 1; slot_is_sound(slot); attempts++, flight.report->retries++) {
        slot->part.anomaly_run = min(flight.report->anomaly_run, LONGEST_RUN);
        slot_seal(slot);
        if (try_screening(slot)) {
            flight.decided = flight.screened = part + 1;
            return;
        }
        if (flight.report->outcome || attempts == MAX_ATTEMPTS)
            break;
    }
    fail(OUTCOME_UPSET);
}

void sequencer_run(const struct order *order, struct report *report)
{
    *report = (struct report){.anomaly_run = order->anomaly_run};
    memset(&flight, 0, sizeof flight);
    flight.order = order;
    flight.report = report;
    store_repair();
    if (!cut_begin(&flight.cut, order, store_model())) {
        fail(OUTCOME_BAD_ORDER);
        return;
    }
    report->parts = flight.cut.parts;
    file_open(&flight.file, order);
    driver_open(&flight.driver, order, report);
    for (unsigned part = 0; part < report->parts && await(&flight.surveyed, part + 1); part++)
        screen_part(part);
    await(&report->parts_done, report->parts);
    driver_close(&flight.driver);
}
