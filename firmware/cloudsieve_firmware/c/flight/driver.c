#include "driver.h"

#include "board.h"
#include "cloudsieve_registers.h"
#include "port.h"

_Static_assert(REGISTER_WORDS <= PAYLOAD_IDENTITY, "the core's registers end before the payload's");

static bool is_overdue(const struct driver *driver)
{
    return port_ticks() - driver->moved_at >= driver->order->patience_ticks;
}

/* The payload is at rest only when every transfer that it began has been answered. */
static bool bring_to_rest(struct driver *driver)
{
    board_write(PAYLOAD_INTERRUPT, false);
    board_write(FPGA_COMMAND, FPGA_COMMAND_STOP);
    for (driver->moved_at = port_ticks(); board_read(PAYLOAD_STATUS) & PAYLOAD_STATUS_BUSY;) {
        if (is_overdue(driver))
            return false;
        board_sleep(driver->order->patience_ticks / 16);
        port_kick_watchdog();
    }
    return true;
}

void driver_open(struct driver *driver, const struct order *order, struct report *report)
{
    *driver = (struct driver){.order = order, .report = report};
    unsigned lanes = driver->marks.lanes = board_read(FPGA_LANES);
    if (board_read(PAYLOAD_IDENTITY) != PAYLOAD_IDENTITY_VALUE ||
        board_read(FPGA_IDENTITY) != FPGA_IDENTITY_53 + order->scene.wavelet ||
        board_read(FPGA_MAX_DEPTH) < order->scene.depth || !within(lanes, 1, LANES) ||
        lanes & (lanes - 1))
        report->outcome = OUTCOME_WRONG_FPGA;
    else if (!bring_to_rest(driver))
        report->outcome = OUTCOME_BUS_STUCK;
}

static uint32_t wrapped(uint32_t place, uint32_t side) { return place - (place >= side) * side; }

static void point_at_frame(const struct order *order, unsigned group, uint32_t left, uint32_t top)
{
    const struct stored_frame *frame = &order->frame;
    board_write(PAYLOAD_FRAME_WIDTH, order->scene.width);
    board_write(PAYLOAD_FRAME_BYTES, order->rows * frame->row_bytes);
    board_write(PAYLOAD_ROW_BYTES, frame->row_bytes);
    board_write(PAYLOAD_STEP_BITS, frame->step_bits);
    board_write(PAYLOAD_SAMPLE_BITS, frame->sample_bits);
    board_write(PAYLOAD_LOW_BITS, frame->low_bits);
    board_write(PAYLOAD_PACKING, frame->packing);
    for (int lane = 0; lane < min(order->scene.bands - group * LANES, LANES); lane++) {
        const struct stored_band *band = &frame->band[group * LANES + lane];
        uint32_t row = wrapped(top + band->dy, order->rows);
        board_write(PAYLOAD_BAND_ADDRESS + lane, band->address + row * frame->row_bytes);
        board_write(PAYLOAD_BAND_FIRST_BIT + lane, band->first_bit);
        board_write(PAYLOAD_BAND_COLUMN + lane, wrapped(left + band->dx, order->scene.width));
        board_write(PAYLOAD_BAND_ROWS + lane, order->rows - row);
    }
}

static uint32_t end_of(struct area area) { return area.address + area.bytes; }

static void start_run(struct driver *driver)
{
    const struct order *order = driver->order;
    const struct job *job = &driver->job;
    const struct scene_fields *scene = &job->part.scene;
    unsigned band = driver->run * driver->marks.lanes, group = band / LANES;
    struct settings settings;
    /* Every register that the run depends on is written, so no upset outlasts a run. */
    board_write(PAYLOAD_TIMEOUT, order->timeout_clocks);
    point_at_frame(order, group, scene->left, scene->top);
    if (job->is_survey) {
        board_write(PAYLOAD_TABLES_ADDRESS, order->tables);
        board_write(PAYLOAD_CELLS_ADDRESS, job->cells.address);
        board_write(PAYLOAD_CELLS_END, end_of(job->cells));
        survey_settings(&job->part, job->despeckle, &settings);
    } else {
        board_write(PAYLOAD_MASK_ADDRESS, job->mask);
        board_write(PAYLOAD_MASK_ROW_BYTES, job->mask_row_bytes);
        for (unsigned queue = 0; queue < PAYLOAD_QUEUES; queue++) {
            board_write(PAYLOAD_QUEUE_NEXT + queue, driver->marks.at[driver->run][queue]);
            board_write(PAYLOAD_QUEUE_END + queue, end_of(order->queues[queue]));
        }
        encode_settings(scene, job->blank, group, &settings);
    }
    board_write(FPGA_FIRST_LANE, band % LANES);
    for (unsigned index = 0; index < settings.count; index++)
        board_write(settings.writes[index].address, settings.writes[index].value);
    board_write(PAYLOAD_INTERRUPT, true);
    driver->progress = 0;
    driver->moved_at = port_ticks();
}

void driver_start(struct driver *driver, const uint32_t *queue_starts)
{
    const struct job *job = &driver->job;
    const struct scene_fields *scene = &job->part.scene;
    unsigned bands = job->is_survey ? surveyed_bands(scene) : scene->bands;
    driver->run = driver->attempts = driver->digest = 0;
    driver->marks.runs = quotient(bands + driver->marks.lanes - 1, driver->marks.lanes);
    memcpy(driver->marks.at[0], queue_starts, sizeof driver->marks.at[0]);
    driver->is_busy = true;
    start_run(driver);
}

/* The payload times out by itself; this check is for when that logic has failed too. */
static bool is_moving(struct driver *driver)
{
    uint32_t progress = board_read(PAYLOAD_PROGRESS);
    if (progress == driver->progress)
        return !is_overdue(driver);
    driver->progress = progress;
    driver->moved_at = port_ticks();
    return true;
}

static enum outcome outcome_of(uint32_t status)
{
    if (status & (PAYLOAD_STATUS_READ_ERROR | PAYLOAD_STATUS_WRITE_ERROR))
        return OUTCOME_BUS_ERROR;
    if (status & PAYLOAD_STATUS_OVERFLOW)
        return OUTCOME_STORE_FULL;
    return status & PAYLOAD_STATUS_CORE_ERROR ? OUTCOME_CORE_ERROR : OUTCOME_FPGA_STUCK;
}

/* A run writes only beyond its marks, so repeating it loses nothing. An overflow is tried again
 * too, since an upset core can give too much. */
static void retry_run(struct driver *driver, uint32_t status)
{
    if (!bring_to_rest(driver))
        driver->report->outcome = OUTCOME_BUS_STUCK;
    else if (++driver->attempts == MAX_ATTEMPTS)
        driver->report->outcome = outcome_of(status);
    else
        driver->report->retries++;
    driver->is_busy = !driver->report->outcome;
}

/* False if an upset has moved the end of a queue out of its area. */
static bool read_marks(struct driver *driver)
{
    const uint32_t *starts = driver->marks.at[driver->run];
    uint32_t *ends = driver->marks.at[driver->run + 1];
    for (unsigned queue = 0; queue < PAYLOAD_QUEUES; queue++) {
        ends[queue] = board_read(PAYLOAD_QUEUE_NEXT + queue);
        if (ends[queue] < starts[queue] || ends[queue] > end_of(driver->order->queues[queue]))
            return false;
    }
    return true;
}

static void finish_run(struct driver *driver)
{
    board_write(PAYLOAD_INTERRUPT, false);
    board_invalidate();
    driver->digest += board_read(PAYLOAD_DIGEST);
    driver->attempts = 0;
    driver->is_busy = ++driver->run < driver->marks.runs;
}

bool driver_poll(struct driver *driver)
{
    if (!driver->is_busy)
        return false;
    uint32_t status = board_read(PAYLOAD_STATUS);
    if (!(status & PAYLOAD_STATUS_DONE) && is_moving(driver))
        return true;
    if (status == PAYLOAD_STATUS_DONE && (driver->job.is_survey || read_marks(driver)))
        finish_run(driver);
    else
        retry_run(driver, status);
    if (driver->is_busy)
        start_run(driver);
    return driver->is_busy;
}

void driver_close(struct driver *driver)
{
    if (driver->is_busy && !bring_to_rest(driver))
        driver->report->outcome = OUTCOME_BUS_STUCK;
}
