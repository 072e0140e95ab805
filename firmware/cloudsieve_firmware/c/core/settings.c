#include "settings.h"

#include "cloudsieve_registers.h"

#define SAMPLE_MASK 0xFFFFu

/* The sample of typical ground, which makes the smallest edge where it replaces missing data. */
static int32_t stand_in(const struct scene_fields *scene, unsigned band)
{
    uint32_t gain = capture_gain(scene, band);
    int32_t low = min_sample(scene), high = max_sample(scene);
    if (!gain)
        return (low + high) >> 1;
    return clamp((scene->zero[band] >> ZERO_BITS) + quotient(TYPICAL_GROUND, gain), low, high);
}

static unsigned bin_width(const struct band_fields *band) { return 2 * band->max_error + 1; }

/* One bin starts at the fill, so that no bin decodes to it. With no fill, bins are centred. */
static unsigned bin_bias(const struct scene_fields *scene, const struct band_fields *band)
{
    unsigned width = bin_width(band), fill = scene->fill - min_sample(scene);
    return scene->has_fill ? quotient(fill + width - 1, width) * width - fill : band->max_error;
}

static uint32_t dropped_word(const struct scene_fields *scene, const struct band_fields *band,
                             unsigned word)
{
    uint32_t packed = 0;
    for (unsigned subband = 0; subband < subbands(scene); subband++)
        if (subband / FPGA_DROPS_PER_WORD == word)
            packed |= (uint32_t)band->dropped[subband]
                      << subband % FPGA_DROPS_PER_WORD * FPGA_DROP_BITS;
    return packed;
}

static void set(struct settings *settings, uint32_t address, uint32_t value)
{
    settings->writes[settings->count++] = (struct setting){address, value};
}

static void set_layout(const struct scene_fields *scene, unsigned height, unsigned bands,
                       struct settings *settings)
{
    settings->count = 0;
    set(settings, FPGA_WAVELET, scene->wavelet);
    set(settings, FPGA_WIDTH, scene->width);
    set(settings, FPGA_HEIGHT, height);
    set(settings, FPGA_BANDS, bands);
    set(settings, FPGA_DEPTH, scene->depth);
    set(settings, FPGA_SIGNED, scene->is_signed);
    set(settings, FPGA_LEVELS, scene->levels);
    set(settings, FPGA_STRIP_WIDTH, scene->strip_width);
    set(settings, FPGA_HAS_FILL, scene->has_fill);
    set(settings, FPGA_FILL, scene->fill & SAMPLE_MASK);
}

void survey_settings(const struct begin *begin, bool despeckle, struct settings *settings)
{
    const struct scene_fields *scene = &begin->scene;
    set_layout(scene, begin->above + scene->height + begin->below, surveyed_bands(scene), settings);
    for (unsigned band = 0; band < surveyed_bands(scene); band++)
        set(settings, FPGA_STAND_IN + band, stand_in(scene, band) & SAMPLE_MASK);
    set(settings, FPGA_DESPECKLE, despeckle);
    set(settings, FPGA_CORRECTED, scene->corrected);
    set(settings, FPGA_COMMAND, FPGA_COMMAND_SURVEY);
}

void encode_settings(const struct scene_fields *scene, bool blank, unsigned group,
                     struct settings *settings)
{
    const struct band_fields *first = &scene->band[group * LANES];
    unsigned bands = min(scene->bands - group * LANES, LANES);
    set_layout(scene, scene->height, bands, settings);
    set(settings, FPGA_COLOUR_TRANSFORM, scene->colour_transform);
    set(settings, FPGA_BLANK, blank);
    for (unsigned word = 0; word < bands * FPGA_DROP_WORDS; word++)
        set(settings, FPGA_DROPPED + word,
            dropped_word(scene, first + word / FPGA_DROP_WORDS, word % FPGA_DROP_WORDS));
    set(settings, FPGA_CONTINUED, is_continued(scene));
    set(settings, FPGA_GROUP, group);
    set(settings, FPGA_STAMP, stamp_of(scene));
    for (unsigned lane = 0; lane < bands; lane++)
        set(settings, FPGA_BIAS + lane, bin_bias(scene, first + lane));
    for (unsigned lane = 0; lane < bands; lane++) {
        unsigned width = bin_width(first + lane);
        set(settings, FPGA_RECIPROCAL + lane, quotient((1u << RECIPROCAL_BITS) + width - 1, width));
    }
    for (unsigned lane = 0; lane < bands; lane++)
        set(settings, FPGA_STAND_IN + lane, first[lane].blank_value);
    set(settings, FPGA_CLOUD_FLOOR, scene->cloud_floor);
    set(settings, FPGA_COMMAND, FPGA_COMMAND_ENCODE);
}
