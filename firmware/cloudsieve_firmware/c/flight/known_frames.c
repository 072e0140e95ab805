#include "known_frames.h"

#include "cloudsieve_payload.h"
#include "port.h"

static inline uint32_t noise(uint32_t seed)
{
    uint32_t value = (seed + 1) * 0x9E3779B1u;
    return (value ^ value >> 15) * 0x85EBCA6Bu >> 8;
}

RARELY_RUN struct known_shape known_shape(const struct order *order, bool is_tall)
{
    const int width = order->scene.width, ragged = (width - 1) % (1u << MAX_LEVELS) + 1;
    return (struct known_shape){
        .width = min(width, is_tall ? KNOWN_TALL_COLUMNS : KNOWN_WIDE_COLUMNS + ragged),
        .rows = is_tall ? KNOWN_TALL_ROWS : KNOWN_WIDE_ROWS,
        .bands = min(order->scene.bands, LANES + 1),
    };
}

/* With room for a band's first bit, and for the low bits of the last group of samples. */
static uint32_t row_bytes_of(const struct stored_frame *frame, unsigned width)
{
    return (width * frame->step_bits + MAX_STEP_BITS) / 8 + sizeof(uint64_t);
}

RARELY_RUN uint32_t known_frame_bytes(const struct order *order, struct known_shape shape)
{
    uint32_t band_bytes = shape.rows * row_bytes_of(&order->frame, shape.width);
    return whole_lines(shape.bands * band_bytes + PAYLOAD_READ_MARGIN_BYTES);
}

/* The first band that lies side by side with this one, and so is fetched with it; or itself. */
RARELY_RUN static unsigned first_neighbour(const struct stored_band *bands, unsigned band)
{
    unsigned first = band;
    for (unsigned other = band; other--;) {
        if (bands[other].address != bands[band].address)
            continue;
        if (bands[other].first_bit == bands[band].first_bit)
            return band;
        first = other;
    }
    return first;
}

RARELY_RUN void known_frame_place(struct stored_frame *frame, struct known_shape shape,
                                  uint32_t address)
{
    frame->row_bytes = row_bytes_of(frame, shape.width);
    for (unsigned band = shape.bands; band--;) {
        uint32_t offset = first_neighbour(frame->band, band) * shape.rows * frame->row_bytes;
        frame->band[band] =
            (struct stored_band){address + offset, frame->band[band].first_bit, 0, 0};
    }
}

/* Samples from the lowest value up. Each patch has noise of its own size, dense or sparse, on a
 * level that steps now and then; some have no data. The last rows are flat, for empty blocks. */
OUT_OF_LINE static void make_patch_row(uint16_t *samples, const struct scene_fields *scene,
                                       unsigned band, unsigned row, unsigned left)
{
    const unsigned all = (1u << scene->depth) - 1;
    const bool is_flat = row + KNOWN_FLAT_ROWS >= scene->height;
    const uint32_t patch = is_flat ? 0 : noise(row / KNOWN_PATCH_ROWS << 16 | left);
    const uint32_t level = noise((is_flat ? 0 : row / 32 << 16 | left / 64 << 8) | band);
    const unsigned reach = all >> (scene->depth - ((patch & 15) + 1) * scene->depth / 16);
    const bool is_hole = scene->has_fill && (patch >> 8 & 7) == 1;
    const unsigned size = is_flat || is_hole ? 0 : patch & 16 ? reach : reach >> scene->depth / 2;
    const uint32_t floor = is_hole ? (uint32_t)(scene->fill - min_sample(scene)) : level;
    const uint32_t skips = patch & 32 ? 7 << 20 : 0, seed = band << 24 | row << 12 | left;
#pragma GCC unroll 4
    for (unsigned column = 0; column < KNOWN_PATCH_COLUMNS; column++) {
        uint32_t grain = noise(seed + column);
        samples[column] = (grain & skips ? level : floor + (grain & size)) & all;
    }
}

static inline void put_bits(uint8_t *row, unsigned bit, uint32_t value)
{
    uint8_t *bytes = row + bit / 8;
    value <<= bit % 8;
    bytes[0] |= value, bytes[1] |= value >> 8, bytes[2] |= value >> 16;
}

/* MIPI and GigE Vision keep each sample's top byte whole, and gather a group's low bits. */
static void put_split(uint8_t *row, unsigned bit, uint32_t value, const struct stored_frame *frame)
{
    const unsigned bits = frame->sample_bits, low = bits - 8 - frame->low_bits;
    const unsigned group = bits == 12 ? 2 : 4, place = quotient(bit, bits) & (group - 1);
    const bool is_gige = frame->packing == PAYLOAD_PACKING_GIGE;
    uint8_t *bytes = row + (bit - place * bits) / 8;
    bytes[place << is_gige] = value >> low;
    put_bits(bytes + (is_gige ? 1 : group), place * (bits - 8), value & ((1u << low) - 1));
}

OUT_OF_LINE static void put_sample(uint8_t *row, unsigned bit, uint32_t value,
                                   const struct stored_frame *frame)
{
    if (frame->packing == PAYLOAD_PACKING_LITTLE) {
        put_bits(row, bit, value << frame->low_bits);
    } else if (frame->packing == PAYLOAD_PACKING_BIG) {
        uint8_t *bytes = row + bit / 8;
        value <<= 24 - frame->sample_bits - bit % 8 + frame->low_bits;
        bytes[0] |= value >> 16, bytes[1] |= value >> 8, bytes[2] |= value;
    } else {
        put_split(row, bit, value, frame);
    }
}

OUT_OF_LINE static void fill_row(const struct order *known, unsigned band, unsigned row)
{
    const struct scene_fields *scene = &known->scene;
    const struct stored_frame *frame = &known->frame;
    const uint32_t sign = -min_sample(scene), step = frame->step_bits, low_bits = frame->low_bits;
    uint8_t *bytes = port_memory(frame->band[band].address + row * frame->row_bytes);
    unsigned bit = frame->band[band].first_bit;
    const bool is_in_words = frame->packing == PAYLOAD_PACKING_LITTLE && frame->sample_bits == 16 &&
                             (bit | step) % 16 == 0;
    for (int left = 0; left < scene->width; left += KNOWN_PATCH_COLUMNS) {
        uint16_t samples[KNOWN_PATCH_COLUMNS];
        const uint16_t *end = samples + min(KNOWN_PATCH_COLUMNS, scene->width - left);
        make_patch_row(samples, scene, band, row, left);
        for (const uint16_t *sample = samples; sample != end; sample++, bit += step)
            if (is_in_words)
                *(uint16_t *)(bytes + bit / 8) = (*sample ^ sign) << low_bits;
            else
                put_sample(bytes, bit, *sample ^ sign, frame);
    }
}

void known_frame_fill(const struct order *known)
{
    const struct stored_frame *frame = &known->frame;
    for (unsigned band = 0; band < known->scene.bands; band++)
        memset(port_memory(frame->band[band].address), 0, known->rows * frame->row_bytes);
    for (unsigned band = 0; band < known->scene.bands; band++) {
        for (unsigned row = 0; row < known->rows; row++)
            fill_row(known, band, row);
        port_kick_watchdog();
    }
}

/* Gains near 1, a few of them for dead columns, and small offsets. */
RARELY_RUN void known_tables_fill(uint16_t *tables, unsigned width)
{
    for (unsigned index = 0; index < width * LANES; index++) {
        uint32_t grain = noise(index);
        tables[index] = grain >> 19 ? (3 << COLUMN_GAIN_BITS) / 4 + (grain & 0x1FFF) : 0;
        tables[width * LANES + index] = (grain >> 13 & 63) - 32;
    }
}

/* Every class but no-data. */
RARELY_RUN void known_mask_fill(uint16_t *words, unsigned count)
{
    for (unsigned index = 0; index < count; index++) {
        uint32_t grain = noise(index);
        words[index] = grain & ~(grain >> 1 & 0x5555);
    }
}
