/* The areas that a frame's file needs. The sums are doubles, since they can pass 32 bits. */
#include "layout.h"

#include "cloudsieve_payload.h"
#include "cut.h"
#include "sequencer.h"
#include "store.h"

enum {
    RECORD_OVERHEAD = 64,         /* its framing, a packet's header and its blocks' last bytes */
    BITS_BEYOND_DEPTH = 12,       /* a sample's growth, sign, VLC code and stuffing */
    PACKET_ROW_BITS = 4,          /* No packet has fewer than 2^4 rows of its resolution. */
    BYTES_A_CELL = 2 * LANES + 2, /* of the preview and the mask */
};

/* The most that the parts can give. */
struct bounds {
    double extents, record_bytes, queue_bytes[PAYLOAD_QUEUES];
};

static void add_records(struct bounds *bounds, unsigned queue, uint32_t records, double bytes)
{
    bounds->extents += records;
    bounds->queue_bytes[queue] += (double)records * RECORD_OVERHEAD + bytes;
}

static void add_part(struct bounds *bounds, const struct scene_fields *part)
{
    uint32_t strips = part->bands * (quotient(part->width - 1, part->strip_width) + 1);
    uint32_t cells = (ceil_shift(part->height, part->levels) + 1) *
                     (ceil_shift(part->width, part->levels) + BLOCK_COLUMNS);
    bounds->extents += cells;
    bounds->record_bytes += (double)cells * BYTES_A_CELL + sizeof *part +
                            sizeof(struct verdict_fields) + part->notes_bytes + RECORD_OVERHEAD;
    uint32_t runs = part->has_fill * part->bands * (part->width / NO_DATA_RUN_PIXELS + 1);
    add_records(bounds, 0, strips * (part->height / NO_DATA_ROWS + 1),
                (double)runs * part->height * NO_DATA_ENTRY_BYTES);
    for (uint32_t resolution = 0, lower = 0; resolution <= part->levels; resolution++) {
        unsigned halvings = part->levels - resolution;
        uint32_t samples = ceil_shift(part->width, halvings) * ceil_shift(part->height, halvings);
        add_records(bounds, 1 + resolution,
                    strips * ceil_shift(part->height, halvings + PACKET_ROW_BITS),
                    (samples - lower) / 8.0 * part->bands * (part->depth + BITS_BEYOND_DEPTH));
        lower = samples;
    }
}

/* The queues share what is left in proportion to their bounds. Real scenes need under half. */
enum outcome lay_out_areas(struct order *order, struct area spare)
{
    static struct cut cut;
    static struct begin part;
    struct bounds bounds = {0};
    if (!cut_begin(&cut, order, store_model()) || !order->scene.strip_width)
        return OUTCOME_BAD_ORDER;
    for (uint32_t left = cut.parts; left; left--) {
        cut_next(&cut, &part);
        add_part(&bounds, &part.scene);
    }
    order->work = area_take(&spare, sequencer_work_bytes(order));
    order->records = area_take(&spare, bounds.record_bytes);
    order->extents = area_take(&spare, bounds.extents * sizeof(struct area));
    if (!spare.bytes)
        return OUTCOME_NO_MEMORY;
    double total = 0, room = spare.bytes;
    for (unsigned queue = 0; queue < PAYLOAD_QUEUES; queue++)
        total += bounds.queue_bytes[queue];
    for (unsigned queue = 0; queue < PAYLOAD_QUEUES; queue++)
        order->queues[queue] = area_take(&spare, room * bounds.queue_bytes[queue] / total);
    return OUTCOME_DONE;
}
