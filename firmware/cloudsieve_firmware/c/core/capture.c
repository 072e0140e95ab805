#include "capture.h"

#include "cloudsieve_registers.h"

#define ZENITH (90 << SUN_BITS)
#define SAMPLE_MASK 0xFFFFu

static unsigned subbands(const struct scene_fields *scene) { return 3 * scene->levels + 1; }

static bool layout_is_valid(const struct scene_fields *scene)
{
    unsigned strip = scene->strip_width;
    return within(scene->width, 1, MAX_SIDE) && within(scene->height, 1, MAX_SIDE) &&
           within(scene->bands, 1, MAX_BANDS) && within(scene->depth, MIN_DEPTH, MAX_DEPTH) &&
           within(scene->levels, MIN_LEVELS, MAX_LEVELS) && scene->wavelet < WAVELETS &&
           within(strip, MIN_STRIP_WIDTH, MAX_STRIP_WIDTH) && !(strip & (strip - 1));
}

bool capture_is_valid(const struct scene_fields *scene)
{
    unsigned flags = scene->is_signed | scene->colour_transform | scene->has_fill |
                     scene->may_blank | scene->sun_known | scene->sun_corrected;
    size_t header_bytes = sizeof *scene + sizeof(struct verdict_fields) + scene->notes_bytes;
    if (scene->version != FORMAT_VERSION || scene->progression != RPCL || flags > 1 ||
        !layout_is_valid(scene) || (scene->colour_transform && scene->bands < 3) ||
        !within(scene->fill, min_sample(scene), max_sample(scene)) ||
        !within(scene->sun_elevation, -ZENITH, ZENITH) ||
        !within(scene->min_sun_elevation, 0, ZENITH) || scene->max_cloud > PARTS ||
        header_bytes > RECORD_MAX_PAYLOAD)
        return false;
    int planes = scene->depth + scene->colour_transform + GROWTH_PLANES;
    for (unsigned band = 0; band < scene->bands; band++)
        for (unsigned subband = 0; subband < subbands(scene); subband++)
            if (scene->dropped[band][subband] > min(MAX_DROPPED_PLANES, planes - 1))
                return false;
    return true;
}

bool capture_is_sunlit(const struct scene_fields *scene)
{
    return !scene->sun_known || scene->sun_elevation >= scene->min_sun_elevation;
}

uint32_t capture_gain(const struct scene_fields *scene, unsigned band)
{
    uint64_t gain = scene->gain[band];
    if (!scene->sun_corrected) {
        if (!scene->sun_known || !capture_is_sunlit(scene))
            return 0;
        const uint32_t *below = &cosecants[scene->sun_elevation >> SUN_BITS];
        unsigned part = scene->sun_elevation & ((1 << SUN_BITS) - 1);
        uint32_t cosecant = (below[0] * ((1 << SUN_BITS) - part) + below[1] * part) >> SUN_BITS;
        gain = wide_product(gain, cosecant) >> COSECANT_BITS;
    }
    return gain < GAIN_LIMIT ? gain : 0;
}

/* How far a cell starts before the pixel that its low-pass value lies on. */
static int lead_of(const struct scene_fields *scene)
{
    return wavelet_is_centred[scene->wavelet] ? (1 << (scene->levels - 1)) - 1 : 0;
}

unsigned capture_cell(const struct scene_fields *scene, unsigned side, unsigned pixel)
{
    return min((pixel + lead_of(scene)) >> scene->levels, ceil_shift(side, scene->levels) - 1);
}

unsigned capture_span(const struct scene_fields *scene, unsigned side, unsigned cell)
{
    int size = 1 << scene->levels, start = cell * size - lead_of(scene);
    int end = cell + 1 == ceil_shift(side, scene->levels) ? (int)side : start + size;
    return end - max(start, 0);
}

/* The sample of typical ground, which rings least where it replaces missing data. */
static int32_t stand_in(const struct scene_fields *scene, unsigned band)
{
    uint32_t gain = capture_gain(scene, band);
    int32_t low = min_sample(scene), high = max_sample(scene);
    if (!gain)
        return (low + high) >> 1;
    return clamp((scene->zero[band] >> ZERO_BITS) + quotient(TYPICAL_GROUND, gain), low, high);
}

static void set(struct settings *settings, uint32_t address, uint32_t value)
{
    settings->writes[settings->count++] = (struct setting){address, value};
}

static void set_layout(const struct scene_fields *scene, struct settings *settings)
{
    settings->count = 0;
    set(settings, FPGA_WAVELET, scene->wavelet);
    set(settings, FPGA_WIDTH, scene->width);
    set(settings, FPGA_HEIGHT, scene->height);
    set(settings, FPGA_BANDS, scene->bands);
    set(settings, FPGA_DEPTH, scene->depth);
    set(settings, FPGA_SIGNED, scene->is_signed);
    set(settings, FPGA_LEVELS, scene->levels);
    set(settings, FPGA_STRIP_WIDTH, scene->strip_width);
    set(settings, FPGA_HAS_FILL, scene->has_fill);
    set(settings, FPGA_FILL, scene->fill & SAMPLE_MASK);
}

void survey_settings(const struct scene_fields *scene, struct settings *settings)
{
    set_layout(scene, settings);
    for (unsigned band = 0; band < scene->bands; band++)
        set(settings, FPGA_STAND_IN + band, stand_in(scene, band) & SAMPLE_MASK);
    set(settings, FPGA_COMMAND, FPGA_COMMAND_SURVEY);
}

void encode_settings(const struct scene_fields *scene, bool blank, struct settings *settings)
{
    set_layout(scene, settings);
    set(settings, FPGA_COLOUR_TRANSFORM, scene->colour_transform);
    set(settings, FPGA_BLANK, blank);
    for (unsigned band = 0; band < scene->bands; band++) {
        uint32_t words[FPGA_DROP_WORDS] = {0};
        for (unsigned subband = 0; subband < subbands(scene); subband++)
            words[subband / FPGA_DROPS_PER_WORD] |=
                (uint32_t)scene->dropped[band][subband]
                << subband % FPGA_DROPS_PER_WORD * FPGA_DROP_BITS;
        for (unsigned word = 0; word < FPGA_DROP_WORDS; word++)
            set(settings, FPGA_DROPPED + band * FPGA_DROP_WORDS + word, words[word]);
    }
    set(settings, FPGA_COMMAND, FPGA_COMMAND_ENCODE);
}
