#include "driver.h"

#include "cloudsieve_registers.h"
#include "kernels.h"
#include "port.h"

_Static_assert(REGISTER_WORDS <= PAYLOAD_IDENTITY, "the core's registers end before the payload's");

#define PARITY_ERRORS (PAYLOAD_STATUS_RAM_ERROR | PAYLOAD_STATUS_TABLE_ERROR)
#define WORDS_BETWEEN_KICKS (1 << 16)

static bool is_overdue(const struct driver *driver)
{
    return port_ticks() - driver->moved_at >= driver->order->patience_ticks;
}

/* The payload is at rest only when every transfer that it began has been answered. */
static bool bring_to_rest(struct driver *driver)
{
    port_write_register(PAYLOAD_INTERRUPT, false);
    port_write_register(FPGA_COMMAND, FPGA_COMMAND_STOP);
    for (driver->moved_at = port_ticks();
         port_read_register(PAYLOAD_STATUS) & PAYLOAD_STATUS_BUSY;) {
        if (is_overdue(driver))
            return false;
        port_sleep(driver->order->patience_ticks / 16);
        port_kick_watchdog();
    }
    return true;
}

void driver_open(struct driver *driver, const struct order *order, struct report *report)
{
    *driver = (struct driver){.order = order, .report = report};
    unsigned lanes = driver->marks.lanes = port_read_register(FPGA_LANES);
    if (port_read_register(PAYLOAD_IDENTITY) != PAYLOAD_IDENTITY_VALUE ||
        port_read_register(FPGA_IDENTITY) != FPGA_IDENTITY_53 + order->scene.wavelet ||
        port_read_register(FPGA_MAX_DEPTH) < order->scene.depth || !within(lanes, 1, LANES) ||
        lanes & (lanes - 1))
        report->outcome = OUTCOME_WRONG_FPGA;
    else if (!bring_to_rest(driver))
        report->outcome = OUTCOME_BUS_STUCK;
}

static uint32_t wrapped(uint32_t place, uint32_t side) { return place - (place >= side) * side; }

static void point_at_frame(const struct order *order, unsigned group, uint32_t left, uint32_t top)
{
    const struct stored_frame *frame = &order->frame;
    port_write_register(PAYLOAD_FRAME_WIDTH, order->scene.width);
    port_write_register(PAYLOAD_FRAME_BYTES, order->rows * frame->row_bytes);
    port_write_register(PAYLOAD_ROW_BYTES, frame->row_bytes);
    port_write_register(PAYLOAD_STEP_BITS, frame->step_bits);
    port_write_register(PAYLOAD_SAMPLE_BITS, frame->sample_bits);
    port_write_register(PAYLOAD_LOW_BITS, frame->low_bits);
    port_write_register(PAYLOAD_PACKING, frame->packing);
    for (int lane = 0; lane < min(order->scene.bands - group * LANES, LANES); lane++) {
        const struct stored_band *band = &frame->band[group * LANES + lane];
        uint32_t row = wrapped(top + band->dy, order->rows);
        port_write_register(PAYLOAD_BAND_ADDRESS + lane, band->address + row * frame->row_bytes);
        port_write_register(PAYLOAD_BAND_FIRST_BIT + lane, band->first_bit);
        port_write_register(PAYLOAD_BAND_COLUMN + lane,
                            wrapped(left + band->dx, order->scene.width));
        port_write_register(PAYLOAD_BAND_ROWS + lane, order->rows - row);
    }
}

static uint32_t end_of(struct area area) { return area.address + area.bytes; }

static void start_run(struct driver *driver)
{
    const struct pass *pass = &driver->pass;
    const struct order *order = pass->order;
    const struct scene_fields *scene = &pass->part.scene;
    unsigned band = driver->run * driver->marks.lanes, group = band / LANES;
    struct settings settings;
    /* Every register that the run depends on is written, so no upset outlasts a run. */
    port_write_register(PAYLOAD_TIMEOUT, order->timeout_clocks);
    point_at_frame(order, group, scene->left, scene->top);
    if (pass->is_survey) {
        port_write_register(PAYLOAD_TABLES_ADDRESS, order->tables);
        port_write_register(PAYLOAD_CELLS_ADDRESS, pass->cells.address);
        port_write_register(PAYLOAD_CELLS_END, end_of(pass->cells));
        survey_settings(&pass->part, pass->despeckle, &settings);
    } else {
        port_write_register(PAYLOAD_MASK_ADDRESS, pass->mask);
        port_write_register(PAYLOAD_MASK_ROW_BYTES, pass->mask_row_bytes);
        for (unsigned queue = 0; queue < PAYLOAD_QUEUES; queue++) {
            port_write_register(PAYLOAD_QUEUE_NEXT + queue, driver->marks.at[driver->run][queue]);
            port_write_register(PAYLOAD_QUEUE_END + queue, end_of(order->queues[queue]));
        }
        encode_settings(scene, pass->blank, group, &settings);
    }
    port_write_register(FPGA_FIRST_LANE, band % LANES);
    for (unsigned index = 0; index < settings.count; index++)
        port_write_register(settings.writes[index].address, settings.writes[index].value);
    port_write_register(PAYLOAD_INTERRUPT, true);
    driver->progress = 0;
    driver->moved_at = port_ticks();
}

void pass_describe(struct pass *pass, const struct order *order, const struct scene_fields *scene)
{
    memset(pass, 0, sizeof *pass);
    pass->order = order;
    memcpy(&pass->part.scene, scene, sizeof *scene);
}

void driver_start(struct driver *driver)
{
    const struct pass *pass = &driver->pass;
    const struct scene_fields *scene = &pass->part.scene;
    unsigned bands = pass->is_survey ? surveyed_bands(scene) : scene->bands;
    driver->run = driver->attempts = driver->digest = 0;
    driver->marks.runs = quotient(bands + driver->marks.lanes - 1, driver->marks.lanes);
    memcpy(driver->marks.at[0], pass->queue_starts, sizeof pass->queue_starts);
    driver->is_busy = true;
    start_run(driver);
}

/* The payload times out by itself; this check is for when that logic has failed too. */
static bool is_moving(struct driver *driver)
{
    uint32_t progress = port_read_register(PAYLOAD_PROGRESS);
    if (progress == driver->progress)
        return !is_overdue(driver);
    driver->progress = progress;
    driver->moved_at = port_ticks();
    return true;
}

/* A word that failed its parity can set any of the other bits too. */
static enum outcome outcome_of(uint32_t status)
{
    if (status & PARITY_ERRORS)
        return OUTCOME_FPGA_FAULTY;
    if (status & (PAYLOAD_STATUS_READ_ERROR | PAYLOAD_STATUS_WRITE_ERROR))
        return OUTCOME_BUS_ERROR;
    if (status & PAYLOAD_STATUS_OVERFLOW)
        return OUTCOME_STORE_FULL;
    return status & PAYLOAD_STATUS_CORE_ERROR ? OUTCOME_CORE_ERROR : OUTCOME_FPGA_STUCK;
}

/* A run writes only beyond its marks, so repeating it loses nothing. An overflow is tried again
 * too, since an upset core can give too much. A spoiled table stays so until a reload. */
static void retry_run(struct driver *driver, uint32_t status)
{
    driver->report->upsets += (status & PARITY_ERRORS) != 0;
    if (!bring_to_rest(driver))
        driver->report->outcome = OUTCOME_BUS_STUCK;
    else if (++driver->attempts == MAX_ATTEMPTS || status & PAYLOAD_STATUS_TABLE_ERROR)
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
        ends[queue] = port_read_register(PAYLOAD_QUEUE_NEXT + queue);
        if (ends[queue] < starts[queue] || ends[queue] > end_of(driver->pass.order->queues[queue]))
            return false;
    }
    return true;
}

static void finish_run(struct driver *driver)
{
    const uint32_t *starts = driver->marks.at[driver->run],
                   *ends = driver->marks.at[driver->run + 1];
    port_write_register(PAYLOAD_INTERRUPT, false);
    if (driver->pass.is_survey)
        port_invalidate(driver->pass.cells.address, driver->pass.cells.bytes);
    else
        for (unsigned queue = 0; queue < PAYLOAD_QUEUES; queue++)
            port_invalidate(starts[queue], ends[queue] - starts[queue]);
    driver->digest += port_read_register(PAYLOAD_DIGEST);
    driver->attempts = 0;
    driver->is_busy = ++driver->run < driver->marks.runs;
}

bool driver_poll(struct driver *driver)
{
    if (!driver->is_busy)
        return false;
    uint32_t status = port_read_register(PAYLOAD_STATUS);
    if (!(status & PAYLOAD_STATUS_DONE) && is_moving(driver))
        return true;
    if (status == PAYLOAD_STATUS_DONE && (driver->pass.is_survey || read_marks(driver)))
        finish_run(driver);
    else
        retry_run(driver, status);
    if (driver->is_busy)
        start_run(driver);
    return driver->is_busy;
}

void driver_sleep(const struct driver *driver)
{
    port_sleep(driver->order->patience_ticks);
    port_kick_watchdog();
}

/* The payload's digest covers all that left its port. Cells are also read back, since they are few
 * and a wrong one could destroy ground; a packet that is spoiled later fails its CRC. */
uint32_t driver_hash(const struct driver *driver)
{
    if (!driver->pass.is_survey)
        return hash_words(driver->digest, driver->marks.at[1], driver->marks.runs * PAYLOAD_QUEUES);
    uint32_t hash = driver->digest;
    const uint32_t *words = port_memory(driver->pass.cells.address);
    for (int left = driver->pass.cells.bytes / sizeof *words; left > 0;) {
        hash = hash_words(hash, words, min(left, WORDS_BETWEEN_KICKS));
        words += WORDS_BETWEEN_KICKS;
        left -= WORDS_BETWEEN_KICKS;
        port_kick_watchdog();
    }
    return hash;
}

void driver_close(struct driver *driver)
{
    if (driver->is_busy && !bring_to_rest(driver))
        driver->report->outcome = OUTCOME_BUS_STUCK;
}
