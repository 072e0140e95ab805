#include "program.h"

#include "../operator/operator.h"
#include "handover.h"
#include "layout.h"
#include "order.h"
#include "port.h"
#include "sequencer.h"
#include "store.h"

enum { NETWORK_BYTES = 2 << 20 }; /* for a board with no fast RAM */

static struct {
    const struct mission_head *mission;
    struct queue *queue;
    struct operator *operator;
    struct area shared, spare; /* Each frame lays `spare` out afresh. */
    uint32_t written_bytes;    /* The processor has written no further into `spare` than this. */
    uint32_t patience_ticks;
    struct order order;
    struct report report;
} program;

static struct arena arena_in(struct area area)
{
    return (struct arena){port_memory(area.address), area.bytes};
}

enum outcome program_open(const void *blob, size_t size, const struct board *board)
{
    const struct mission_head *mission = blob;
    struct area spare = board->shared;
    memset(&program, 0, sizeof program);
    if (!mission_is_sound(mission, size))
        return OUTCOME_BAD_MISSION;
    struct arena fast = board->fast.left ? board->fast : arena_in(area_take(&spare, NETWORK_BYTES));
    struct arena queue_ram = arena_in(area_take(&spare, queue_ram_bytes(&mission->queue)));
    struct arena operator_ram = arena_in(area_take(&spare, operator_ram_bytes()));
    if (!spare.bytes || (spare.address | spare.bytes) % CACHE_LINE_BYTES)
        return OUTCOME_NO_MEMORY;
    const struct blob_header *model = mission_section(mission, mission->model);
    store_init(fast.next, fast.left);
    enum refusal refusal = store_adopt(model, mission->model.bytes);
    if (refusal)
        return refusal == REFUSAL_NO_MEMORY ? OUTCOME_NO_MEMORY : OUTCOME_BAD_MISSION;
    if (!(program.queue = queue_open(&mission->queue, &queue_ram)))
        return OUTCOME_BAD_MISSION;
    struct operator_setup setup = {program.queue, &mission->queue, &mission->settings,
                                   &mission->order.scene, model};
    program.operator = operator_open(&setup, &operator_ram);
    program.mission = mission;
    program.shared = board->shared;
    program.spare = spare;
    program.written_bytes = spare.bytes; /* A reset need not have emptied the cache. */
    program.patience_ticks = quotient(board->ticks_per_second, PATIENCES_A_SECOND);
    return OUTCOME_DONE;
}

static bool overlaps_shared_area(const struct camera_frame *frame)
{
    return frame->address - program.shared.address < program.shared.bytes ||
           program.shared.address - frame->address <
               mission_frame_bytes(program.mission, frame->rows);
}

static enum outcome build_order(const struct camera_frame *frame, struct order *order)
{
    struct area spare = program.spare;
    if (overlaps_shared_area(frame))
        return OUTCOME_BAD_FRAME;
    *order = program.mission->order;
    order->patience_ticks = program.patience_ticks;
    operator_prepare(program.operator, order);
    enum outcome outcome = order_describe(order, program.mission, frame, &spare);
    /* The FPGA reads the tables, and may now write where the processor wrote before. */
    uint32_t described_bytes = spare.address - program.spare.address;
    port_clean(program.spare.address,
               program.written_bytes > described_bytes ? program.written_bytes : described_bytes);
    if (outcome || (outcome = lay_out_areas(order, spare)))
        return outcome;
    program.written_bytes = order->queues[0].address - program.spare.address;
    return OUTCOME_DONE;
}

enum outcome program_capture(const struct camera_frame *frame)
{
    struct report *report = &program.report;
    *report = (struct report){.outcome = build_order(frame, &program.order)};
    if (!report->outcome)
        sequencer_run(&program.order, report);
    if (!report->outcome && !hand_over(program.queue, &program.order, report))
        report->outcome = OUTCOME_NOT_STORED;
    queue_make_room(program.queue);
    operator_note(program.operator, report);
    return report->outcome;
}

const struct report *program_last_report(void) { return &program.report; }
const struct area *program_last_extents(void) { return port_memory(program.order.extents.address); }

struct pass_settings program_pass_settings(uint64_t bytes)
{
    struct pass_settings settings = program.mission->pass;
    settings.bytes = bytes;
    settings.preview_bytes = bytes * program.mission->preview_share;
    return settings;
}

/* The network is idle, so the packets borrow its RAM. */
bool program_send_pass(const struct pass_settings *settings)
{
    return operator_send_pass(program.operator, *settings, store_arena());
}

bool program_obey(const uint8_t *packet, size_t size)
{
    return operator_obey(program.operator, packet, size);
}

struct queue *program_queue(void) { return program.queue; }
