#include "sequencer.h"

#include "cells.h"
#include "cut.h"
#include "kernels.h"
#include "port.h"
#include "scene.h"
#include "self_test.h"
#include "store.h"
#include "workspace.h"

/* Where things lie in the work area, in this order, after the self-test's share. */
struct work_layout {
    struct cut cut;
    struct survey survey;
    uint32_t tables, table_bytes; /* for each segment */
    uint32_t region_bytes;        /* for each segment, the size of its regions in the file */
    uint32_t workspaces;          /* for each part */
    uint64_t bytes;
};

/* Stretches and parts take each step in order, so a count says which have taken it. */
static struct {
    const struct order *order;
    struct report *report; /* It counts the parts that are in the file. */
    struct work_layout layout;
    struct driver driver;
    struct file file;
    uint32_t queue_next[PAYLOAD_QUEUES];
    uint32_t surveyed;                 /* stretches */
    uint32_t decided, coded, screened; /* A budget has a part coded before its screening ends. */
    uint32_t origin;     /* the scene's row of cells where the grid being screened begins */
    bool is_repeat;      /* the FPGA's pass is the second of two */
    uint32_t first_hash; /* of the first one's output */
    bool is_last_attempt;
} flight;

static struct workspace *workspace_of(unsigned part)
{
    return (struct workspace *)port_memory(flight.layout.workspaces) + part;
}

static unsigned segment_of(const struct workspace *workspace)
{
    return quotient(workspace->part.scene.top, flight.layout.cut.segment_rows);
}

static uint32_t *region_bytes_around(const struct workspace *workspace)
{
    return (uint32_t *)port_memory(flight.layout.region_bytes) + segment_of(workspace);
}

static void fail(enum outcome outcome)
{
    if (!flight.report->outcome)
        flight.report->outcome = outcome;
}

/* NULL if an upset has spoiled it. */
static struct workspace *sound_workspace(unsigned part)
{
    struct workspace *workspace = workspace_of(part);
    if (workspace_is_sound(workspace))
        return workspace;
    fail(OUTCOME_UPSET);
    return NULL;
}

static void start_survey(void)
{
    survey_describe_pass(&flight.layout.survey, flight.surveyed, &flight.driver.pass);
    flight.driver.pass.despeckle = store_model() && store_model()->despeckle;
    driver_start(&flight.driver);
}

static void start_coding(void)
{
    struct pass *pass = &flight.driver.pass;
    const struct workspace *workspace = sound_workspace(flight.coded);
    if (!workspace)
        return;
    if (!workspace->has_packets) {
        flight.coded++;
        return;
    }
    pass_describe(pass, flight.order, &workspace->part.scene);
    pass->blank = workspace->blank;
    pass->mask = workspace->classes;
    pass->mask_row_bytes = class_row_bytes(workspace);
    port_clean(pass->mask, workspace->grid.mask_rows * pass->mask_row_bytes);
    /* A budget's later pass writes over its earlier one. */
    memcpy(pass->queue_starts, workspace->marks.runs ? workspace->marks.at[0] : flight.queue_next,
           sizeof pass->queue_starts);
    driver_start(&flight.driver);
}

static void finish_coding(void)
{
    const struct queue_marks *marks = &flight.driver.marks;
    struct workspace *workspace = sound_workspace(flight.coded++);
    if (!workspace)
        return;
    memcpy(&workspace->marks, marks, sizeof *marks);
    workspace_seal(workspace);
    memcpy(flight.queue_next, marks->at[marks->runs], sizeof flight.queue_next);
}

/* Nothing else would find a wrong mask before it destroyed ground, so such a one is made twice. */
static bool repeats_screening(const struct scene_fields *scene)
{
    return flight.order->repeat_passes || may_destroy(scene);
}

/* Takes the output of a pass that has ended, or starts the one that it is to be compared with. */
static void finish_pass(void)
{
    struct driver *driver = &flight.driver;
    bool is_survey = driver->pass.is_survey;
    if (is_survey ? repeats_screening(&flight.order->scene) : flight.order->repeat_passes) {
        uint32_t hash = driver_hash(driver);
        flight.is_repeat = !flight.is_repeat;
        if (flight.is_repeat) {
            flight.first_hash = hash;
            driver_start(driver);
            return;
        }
        if (hash != flight.first_hash)
            fail(OUTCOME_UPSET);
    }
    if (is_survey)
        flight.surveyed++;
    else
        finish_coding();
}

/* Unless its mask can change its packets, a part is coded without waiting for one. */
static bool may_start_coding(void)
{
    if (flight.coded == flight.report->parts)
        return false;
    const struct scene_fields *scene = &workspace_of(flight.coded)->part.scene;
    return flight.coded < flight.decided ||
           !(may_destroy(scene) || scene->max_bytes || scene->cloud_floor);
}

/* Gives the FPGA its next pass if it has none. The ARM waits for cells, so the survey goes first;
 * but under a budget it waits for packets too. */
static void keep_fpga_busy(void)
{
    while (!flight.report->outcome) {
        bool has_surveyed_all = flight.surveyed == flight.layout.survey.stretches;
        if (flight.driver.is_busy) {
            if (driver_poll(&flight.driver) || flight.report->outcome)
                return;
            finish_pass();
        } else if ((has_surveyed_all || flight.order->scene.max_bytes) && may_start_coding()) {
            start_coding();
        } else if (!has_surveyed_all) {
            start_survey();
        } else {
            return;
        }
    }
}

/* Sleeps until one of the FPGA's counts reaches `target`. False if the scene failed first. */
static bool await(const uint32_t *count, unsigned target)
{
    for (keep_fpga_busy(); !flight.report->outcome && *count < target; keep_fpga_busy()) {
        if (flight.driver.is_busy)
            driver_sleep(&flight.driver);
        else
            fail(OUTCOME_UPSET); /* With no pass in hand, no count can move. */
    }
    return !flight.report->outcome;
}

/* Lists the screened parts before `end` in the file, each as soon as it is coded. */
static void file_parts(unsigned end)
{
    struct report *report = flight.report;
    const struct workspace *workspace;
    while (report->parts_done < end && await(&flight.coded, report->parts_done + 1) &&
           (workspace = sound_workspace(report->parts_done))) {
        uint32_t bytes_before = flight.file.bytes;
        workspace_list(workspace, &flight.file);
        if (flight.file.is_full) {
            fail(OUTCOME_STORE_FULL);
            return;
        }
        if (workspace->part.scene.part_kind == PART_REGION)
            *region_bytes_around(workspace) += flight.file.bytes - bytes_before;
        report->parts_done++;
        report->extents = flight.file.extents;
    }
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

/* Copies the verdict into the workspace, where pass 2 finds it after the next part has begun.
 * After an upset, the last attempt settles for a part that is kept whole. */
static const struct verdict_fields *take_verdict(struct workspace *workspace)
{
    const struct scene_fields *fields;
    const struct verdict_fields *verdict;
    if (scene_result(&fields, &verdict) || !workspace_is_sound(workspace) ||
        (verdict->reason == REASON_UPSET && !flight.is_last_attempt))
        return NULL;
    memcpy(&workspace->part.scene, fields, sizeof *fields);
    workspace->blank = verdict->blanking;
    workspace->has_mask = verdict->reason == REASON_SCREENED;
    workspace->has_preview = verdict->preview_step != 0;
    workspace->has_packets = verdict->keep && fields->omitted_resolutions <= fields->levels;
    workspace_seal(workspace);
    return verdict;
}

/* Runs pass 2 for a budget, and gives the size of each queue. */
static bool measure_pass_2(struct workspace *workspace, uint32_t *sizes)
{
    const struct queue_marks *marks = &workspace->marks;
    if (!take_verdict(workspace))
        return false;
    flight.coded = flight.screened;
    flight.decided = flight.screened + 1;
    if (!await(&flight.coded, flight.decided))
        return false;
    for (unsigned queue = 0; queue < PAYLOAD_QUEUES; queue++)
        sizes[queue] = marks->at[marks->runs][queue] - marks->at[0][queue];
    return true;
}

/* Finds the bytes that scene_feed demanded, or gives NULL if the demand cannot be met. */
static void *meet_demand(struct workspace *workspace, const struct demand *demand, size_t *size)
{
    static union {
        struct payload_cell cells[MAX_FLIGHT_RUN];
        struct sampled_cell sampled[MAX_SAMPLED_COLUMNS];
        uint32_t sizes[PAYLOAD_QUEUES];
    } given;
    const struct survey *survey = &flight.layout.survey;
    const unsigned row = flight.origin + demand->row;
    bool is_met = true;
    *size = 0;
    switch (demand->want) {
    case WANT_CELLS:
        *size = demand->count * sizeof *given.cells;
        is_met = demand->count <= MAX_FLIGHT_RUN &&
                 await(&flight.surveyed, survey_stretch_of(survey, row) + 1) &&
                 survey_read(survey, row, demand->column, demand->count, given.cells);
        break;
    case WANT_SAMPLED_CELLS:
        *size = demand->count * sizeof *given.sampled;
        is_met = workspace_sample_cells(workspace, survey, demand, given.sampled);
        break;
    case WANT_SIZES:
        *size = sizeof given.sizes;
        is_met = measure_pass_2(workspace, given.sizes);
        break;
    case WANT_NOTES:
        *size = demand->count;
        return port_memory(flight.order->notes + demand->column);
    }
    return is_met ? &given : NULL;
}

/* Feeds the scene until the part has its header. NULL if an upset spoiled the work. */
static const struct verdict_fields *feed_scene(struct workspace *workspace)
{
    static uint8_t produced[SCENE_OUTPUT_BYTES];
    struct cell_format format = payload_format();
    struct demand demand = {.want = WANT_NOTHING};
    enum refusal refusal =
        (flight.screened ? scene_begin_next : scene_begin)(&workspace->part, &format);
    if (refusal == REFUSAL_NO_MEMORY)
        fail(OUTCOME_NO_MEMORY);
    while (!refusal && demand.want != WANT_DONE && !flight.report->outcome) {
        size_t size;
        struct output output = {.next = produced, .room = sizeof produced};
        void *bytes = meet_demand(workspace, &demand, &size);
        if (!bytes || scene_feed(bytes, size, &demand, &output))
            return NULL;
        size = output.next - produced;
        if (size && !workspace_store(workspace, &flight.file, produced, size))
            return NULL;
    }
    return refusal ? NULL : take_verdict(workspace);
}

static void screen_part(void)
{
    struct report *report = flight.report;
    /* A budget counts the earlier parts, so they must be in the file first. */
    file_parts(flight.order->scene.max_bytes ? flight.screened
                                             : (unsigned)min(flight.screened, flight.coded));
    struct workspace *workspace = sound_workspace(flight.screened);
    if (report->outcome)
        return;
    struct scene_fields *scene = &workspace->part.scene;
    workspace->part.anomaly_run = min(report->anomaly_run, LONGEST_RUN);
    if (scene->max_bytes)
        scene->max_bytes = cut_allowance(&flight.layout.cut, scene, flight.file.bytes,
                                         *region_bytes_around(workspace));
    workspace_seal(workspace);
    flight.origin = grid_origin(&workspace->part);
    const struct verdict_fields *verdict = feed_scene(workspace);
    if (!verdict) {
        fail(OUTCOME_UPSET);
        return;
    }
    if (verdict->anomaly_state)
        report->anomaly_run = verdict->anomaly_state >> ANOMALY_BITS;
    flight.decided = ++flight.screened;
}

static uint32_t take_work(struct work_layout *layout, uint64_t bytes)
{
    uint32_t address = layout->cut.order->work.address + layout->bytes;
    layout->bytes += bytes;
    return address;
}

/* False if the order is not valid. What the FPGA writes comes first, in whole lines. */
RARELY_RUN static bool lay_out_work(struct work_layout *layout, const struct order *order)
{
    const struct cut *cut = &layout->cut;
    if (!cut_begin(&layout->cut, order, store_model()))
        return false;
    survey_plan(&layout->survey, order);
    layout->bytes = self_test_bytes(order);
    layout->survey.address = take_work(layout, survey_bytes(&layout->survey));
    layout->table_bytes = workspace_table_bytes(&order->scene, cut->segment_rows);
    layout->tables = take_work(layout, wide_product(cut->segments, layout->table_bytes));
    layout->region_bytes = take_work(layout, cut->segments * sizeof(uint32_t));
    layout->workspaces = take_work(layout, cut->parts * sizeof(struct workspace));
    return true;
}

RARELY_RUN uint64_t sequencer_work_bytes(const struct order *order)
{
    struct work_layout layout;
    return lay_out_work(&layout, order) ? layout.bytes : 0;
}

RARELY_RUN static void open_parts(void)
{
    struct work_layout *layout = &flight.layout;
    memset(port_memory(layout->region_bytes), 0, layout->cut.segments * sizeof(uint32_t));
    flight.report->parts = layout->cut.parts;
    for (unsigned number = 0; number < layout->cut.parts; number++) {
        struct workspace *workspace = workspace_of(number);
        struct begin *part = &workspace->part;
        cut_next(&layout->cut, part);
        part->repeat = part->scene.part_kind != PART_REGION && repeats_screening(&part->scene);
        if (!capture_is_valid(part)) {
            fail(OUTCOME_BAD_ORDER);
            return;
        }
        workspace_open(workspace, layout->tables + segment_of(workspace) * layout->table_bytes);
        workspace_seal(workspace);
        port_kick_watchdog();
    }
}

RARELY_RUN static void prepare_order(const struct order *order)
{
    store_repair();
    if (!lay_out_work(&flight.layout, order))
        fail(OUTCOME_BAD_ORDER);
    else if (flight.layout.bytes > order->work.bytes)
        fail(OUTCOME_NO_MEMORY);
    else
        open_parts();
    if (flight.report->outcome)
        return;
    for (unsigned queue = 0; queue < PAYLOAD_QUEUES; queue++)
        flight.queue_next[queue] = order->queues[queue].address;
    file_open(&flight.file, order);
    self_test_prepare(order);
    driver_open(&flight.driver, order, flight.report);
}

/* A fault that the test finds may have spoiled any part. */
RARELY_RUN static void test_fpga(void)
{
    struct report *report = flight.report;
    if (report->outcome)
        return;
    if (self_test_passes(&flight.driver)) {
        bool has_failed = report->self_test > SELF_TEST_PASSED;
        report->self_test = has_failed ? SELF_TEST_PASSED_AFTER_RELOAD : SELF_TEST_PASSED;
        return;
    }
    report->self_test = SELF_TEST_FAILED;
    report->parts_done = report->extents = 0;
    /* The test's queues hold all that a sound FPGA gives. */
    if (!report->outcome || report->outcome == OUTCOME_STORE_FULL) {
        report->outcome = OUTCOME_FPGA_FAULTY;
        report->upsets++;
    }
}

static void attempt_order(const struct order *order, struct report *report, bool is_last_attempt)
{
    memset(&flight, 0, sizeof flight);
    flight.is_last_attempt = is_last_attempt;
    flight.order = order;
    flight.report = report;
    report->outcome = OUTCOME_DONE;
    report->parts_done = report->extents = 0;
    report->anomaly_run = order->anomaly_run;
    prepare_order(order);
    test_fpga();
    while (flight.screened < report->parts && !report->outcome)
        screen_part();
    file_parts(report->parts);
    driver_close(&flight.driver);
    /* A faulty FPGA can overflow a queue, so a full store is believed only of one that passes. */
    bool seems_full = report->outcome == OUTCOME_STORE_FULL;
    if (seems_full)
        report->outcome = OUTCOME_DONE;
    test_fpga();
    if (seems_full)
        fail(OUTCOME_STORE_FULL);
    report->upsets += report->outcome == OUTCOME_UPSET;
}

/* An upset of the FPGA's configuration can look like any failure of it, and lasts until a reload.
 */
static bool prepare_another_attempt(struct report *report)
{
    switch (report->outcome) {
    case OUTCOME_UPSET:
        return true;
    case OUTCOME_WRONG_FPGA:
    case OUTCOME_BUS_ERROR:
    case OUTCOME_CORE_ERROR:
    case OUTCOME_FPGA_STUCK:
    case OUTCOME_BUS_STUCK:
    case OUTCOME_FPGA_FAULTY:
        if (!port_reload_fpga())
            return false;
        report->reloads++;
        return true;
    default:
        return false;
    }
}

static uint32_t checksum_of(const struct order *order)
{
    return sum_words((const uint32_t *)order, sizeof *order / sizeof(uint32_t));
}

/* An upset may have sent a write astray, into a part that was finished. So all is done again. */
RARELY_RUN void sequencer_run(const struct order *order, struct report *report)
{
    const uint32_t checksum = checksum_of(order);
    *report = (struct report){.self_test = SELF_TEST_NOT_RUN};
    for (unsigned attempt = 1;; attempt++, report->retries++) {
        attempt_order(order, report, attempt == MAX_ATTEMPTS);
        if (checksum_of(order) != checksum) {
            report->outcome = OUTCOME_UPSET;
            report->parts_done = report->extents = 0;
            report->upsets++;
            return;
        }
        if (attempt == MAX_ATTEMPTS || !prepare_another_attempt(report))
            return;
    }
}
