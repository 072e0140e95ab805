/* The figures are worked out in doubles, step for step as the host does, so that both write the
 * same header. It takes a few dozen operations a frame. */
#include "order.h"

#include "cloudsieve_payload.h"
#include "layout.h"
#include "port.h"

#define MIN_EXPOSURE_MS 1e-9

static bool is_known(double figure) { return figure == figure; }
static double plain(double figure) { return is_known(figure) ? figure : NOT_KNOWN; } /* one NaN */
static bool is_beyond(double figure, double limit) { return figure < -limit || figure > limit; }

/* To the nearest whole number, and from a tie to the even one. */
static double rounded(double value)
{
    volatile double shifted = value + 0x1.8p52;
    return shifted - 0x1.8p52;
}

static int16_t angle_steps(double degrees)
{
    return is_known(degrees) ? (int)rounded(degrees * (1 << ANGLE_BITS)) : UNSET;
}

/* It stops counting just past `limit`. */
static uint32_t length_of(const char *text, uint32_t limit)
{
    uint32_t length = 0;
    while (text && length <= limit && text[length])
        length++;
    return length;
}

/* The place joins the mission's own members within one pair of braces. */
static uint32_t metadata_bytes(const struct mission_head *mission, const char *place)
{
    uint32_t own = mission->metadata.bytes, length = length_of(place, MAX_METADATA);
    return length ? 1 + length + max(own, 1) : own;
}

static bool frame_is_valid(const struct mission_head *mission, const struct camera_frame *frame)
{
    return mission_frame_bytes(mission, frame->rows) && !is_beyond(frame->time, MAX_TIME) &&
           !is_beyond(frame->sun_elevation, 90) && !is_beyond(frame->latitude, 90) &&
           !(frame->exposure_ms < MIN_EXPOSURE_MS || frame->exposure_ms > 1 / MIN_EXPOSURE_MS) &&
           length_of(frame->name, MAX_NAME) <= MAX_NAME &&
           metadata_bytes(mission, frame->place) <= MAX_METADATA &&
           frame->region_count <= MAX_PARTS;
}

static void set_gain(struct scene_fields *scene, unsigned band, double scale, double offset)
{
    const double one = 1ull << GAIN_BITS;
    scene->zero[band] = scene->gain[band] = 0;
    if (!(scale * one >= 1 && scale < 1))
        return;
    double zero = -offset / scale * (1 << ZERO_BITS), gain = rounded(scale * one);
    if (gain < GAIN_LIMIT && -ZERO_LIMIT < zero && zero < ZERO_LIMIT) {
        scene->zero[band] = rounded(zero);
        scene->gain[band] = gain;
    }
}

/* Writes each band's scale, then each one's offset. Without the exposure they are not known. */
static void calibrate(struct scene_fields *scene, const struct mission_head *mission,
                      double exposure_ms, double *scales)
{
    double ratio = mission->exposure_ms ? mission->exposure_ms / exposure_ms : 1;
    double *offsets = scales + scene->bands;
    scene->sun_corrected |= !is_known(ratio);
    for (unsigned band = 0; band < scene->bands; band++) {
        scales[band] = plain(mission->scale[band] * ratio);
        offsets[band] = is_known(ratio) ? mission->offset[band] * ratio : 0;
        if (band < LANES)
            set_gain(scene, band, scales[band], offsets[band]);
    }
}

static void put_text(struct output *notes, const struct mission_head *mission,
                     const struct camera_frame *frame)
{
    const char *own = mission_section(mission, mission->metadata);
    uint32_t own_bytes = mission->metadata.bytes, place = length_of(frame->place, MAX_METADATA);
    output_put(notes, frame->name ? frame->name : "", length_of(frame->name, MAX_NAME) + 1);
    output_put(notes, mission_section(mission, mission->names), mission->names.bytes);
    if (place) {
        output_put(notes, "{", 1);
        output_put(notes, frame->place, place);
        output_put(notes, own_bytes ? "," : "}", 1);
    }
    if (own_bytes)
        output_put(notes, own + !!place, own_bytes - !!place);
}

static void write_notes(struct order *order, const struct mission_head *mission,
                        const struct camera_frame *frame)
{
    double *figures = port_memory(order->notes);
    figures[0] = plain(frame->time);
    figures[1] = plain(frame->sun_elevation);
    calibrate(&order->scene, mission, frame->exposure_ms, figures + 2);
    struct output text = {.next = (uint8_t *)(figures + 2 + 2 * order->scene.bands)};
    put_text(&text, mission, frame);
    order->scene.notes_bytes = text.next - (uint8_t *)figures;
}

/* The coded pixels that some of the sensor's touch, up to `side`. Their count is 0 beyond it. */
static uint32_t coded_size(uint32_t start, uint32_t size, unsigned mosaic_bits, uint32_t side)
{
    uint32_t end = side << mosaic_bits;
    if (!size || start >= end)
        return 0;
    return ceil_shift(size < end - start ? start + size : end, mosaic_bits) -
           (start >> mosaic_bits);
}

/* Returns how many of them miss the frame. */
static uint32_t add_regions(struct order *order, unsigned mosaic_bits,
                            const struct region_fields *regions, uint32_t count)
{
    struct region_fields *listed = port_memory(order->regions);
    uint32_t missed = 0;
    for (; count; count--, regions++) {
        struct region_fields coded = {
            regions->left >> mosaic_bits,
            regions->top >> mosaic_bits,
            coded_size(regions->left, regions->width, mosaic_bits, order->scene.width),
            coded_size(regions->top, regions->height, mosaic_bits, order->rows),
        };
        if (coded.width && coded.height)
            listed[order->region_count++] = coded;
        else
            missed++;
    }
    return missed;
}

/* An error bound halves the file, so a small scene's whole preview would weigh too much. */
static void limit_preview(struct order *order)
{
    struct scene_fields *scene = &order->scene;
    uint64_t bits = wide_product(order->rows, scene->width * scene->bands * scene->depth);
    uint64_t limit = (bits + 7) / 8 / RAW_BYTES_A_PREVIEW_BYTE;
    for (unsigned band = 0; band < scene->bands; band++)
        if (scene->band[band].max_error && limit < scene->preview_budget)
            scene->preview_budget = limit;
}

/* False if the FPGA would fetch a sample from outside the frame. */
static bool place_bands(struct order *order, uint32_t address, uint32_t frame_bytes)
{
    struct stored_frame *frame = &order->frame;
    uint64_t last_sample = wide_product(order->rows - 1, frame->row_bytes) +
                           wide_product(order->scene.width - 1, frame->step_bits) / 8;
    for (struct stored_band *band = frame->band; band < frame->band + order->scene.bands; band++) {
        if (last_sample + band->address + band->first_bit / 8 >= frame_bytes)
            return false;
        band->address += address;
        band->dy += (int32_t)band->dy < 0 ? order->rows : 0;
    }
    return true;
}

enum outcome order_describe(struct order *order, const struct mission_head *mission,
                            const struct camera_frame *frame, struct area *spare)
{
    struct scene_fields *scene = &order->scene;
    if (!frame_is_valid(mission, frame))
        return OUTCOME_BAD_FRAME;
    uint32_t own_regions = mission->regions.bytes / sizeof *frame->regions;
    order->tables = area_take(spare, mission->tables.bytes + PAYLOAD_READ_MARGIN_BYTES).address;
    order->notes = area_take(spare, UINT16_MAX).address;
    order->regions =
        area_take(spare, mission->regions.bytes + frame->region_count * sizeof *frame->regions)
            .address;
    if (!spare->bytes)
        return OUTCOME_NO_MEMORY;
    order->rows = frame->rows >> mission->mosaic_bits;
    if (!place_bands(order, frame->address, mission_frame_bytes(mission, frame->rows)))
        return OUTCOME_BAD_ORDER;
    scene->latitude = angle_steps(frame->latitude);
    scene->sun_elevation = angle_steps(frame->sun_elevation);
    scene->sun_corrected |= !is_known(frame->sun_elevation);
    limit_preview(order);
    memcpy(port_memory(order->tables), mission_section(mission, mission->tables),
           mission->tables.bytes);
    write_notes(order, mission, frame);
    /* A short strip may end above a region of the mission's, but a frame's own must lie in it. */
    order->region_count = 0;
    add_regions(order, mission->mosaic_bits, mission_section(mission, mission->regions),
                own_regions);
    return add_regions(order, mission->mosaic_bits, frame->regions, frame->region_count)
               ? OUTCOME_BAD_FRAME
               : OUTCOME_DONE;
}
