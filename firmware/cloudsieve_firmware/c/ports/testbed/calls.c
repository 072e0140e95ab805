#include "../../downlink/queue.h"
#include "../../program/program.h"
#include "port.h"
#include "testbed.h"

#define MAILBOX ((struct mailbox *)TESTBED_MAILBOX_ADDRESS)

void testbed_open(void *fast_ram, size_t size)
{
    struct board board = {MAILBOX->shared, {fast_ram, size}, MAILBOX->ticks_per_second};
    MAILBOX->opened =
        program_open(port_memory(MAILBOX->mission.address), MAILBOX->mission.bytes, &board);
}

static enum outcome capture(void)
{
    struct camera_frame frame = {
        .address = MAILBOX->data.address,
        .rows = MAILBOX->rows,
        .time = MAILBOX->time,
        .sun_elevation = MAILBOX->sun_elevation,
        .latitude = MAILBOX->latitude,
        .exposure_ms = MAILBOX->exposure_ms,
        .name = port_memory(MAILBOX->name),
        .place = port_memory(MAILBOX->place),
        .regions = port_memory(MAILBOX->regions),
        .region_count = MAILBOX->region_count,
    };
    enum outcome outcome = program_capture(&frame);
    MAILBOX->report = *program_last_report();
    MAILBOX->extents = (uintptr_t)program_last_extents();
    return outcome;
}

static const uint8_t *data_at(struct source *source, uint32_t offset, uint32_t *run)
{
    *run = source->size - offset;
    return port_memory(MAILBOX->data.address + offset);
}

static uint32_t result_of(enum call call)
{
    switch (call) {
    case CALL_CAPTURE:
        return capture();
    case CALL_SEND_PASS:
        MAILBOX->pass = program_pass_settings(MAILBOX->pass.bytes);
        /* fall through */
    case CALL_FILL_PASS:
        return program_send_pass(&MAILBOX->pass);
    case CALL_OBEY:
        return program_obey(port_memory(MAILBOX->data.address), MAILBOX->data.bytes);
    case CALL_ADD:
        return queue_add(program_queue(), &(struct source){MAILBOX->data.bytes, data_at});
    default:
        queue_make_room(program_queue());
        return true;
    }
}

void testbed_call(void) { MAILBOX->result = result_of(MAILBOX->call); }
