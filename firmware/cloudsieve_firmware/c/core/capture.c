#include "capture.h"

static bool extent_is_valid(const struct scene_fields *scene)
{
    return scene->part < scene->parts && scene->top + scene->height + scene->bottom <= MAX_ROWS &&
           scene->left + scene->width + scene->right <= MAX_SIDE;
}

/* A segment starts and ends on a row of cells, and its mask needs the next row if there is one. */
static bool context_is_valid(const struct begin *begin)
{
    const struct scene_fields *scene = &begin->scene;
    unsigned edges = scene->top | begin->above | (scene->bottom ? scene->height : 0);
    return scene->part_kind == PART_REGION ||
           (!(edges & ((1u << scene->levels) - 1)) && begin->above <= scene->top &&
            within(begin->below, scene->bottom > 0, scene->bottom) &&
            begin->above + scene->height + begin->below <= MAX_SIDE);
}

/* An error bound cannot hold if detail is dropped too. */
static bool loss_is_valid(const struct scene_fields *scene)
{
    int planes = scene->depth + scene->colour_transform + GROWTH_PLANES;
    int max_dropped = 0, max_error = 0;
    for (const struct band_fields *band = scene->band; band < scene->band + scene->bands; band++) {
        max_error = max(max_error, band->max_error);
        for (unsigned subband = 0; subband < subbands(scene); subband++)
            max_dropped = max(max_dropped, band->dropped[subband]);
    }
    return max_dropped <= min(MAX_DROPPED_PLANES, planes - 1) &&
           scene->omitted_resolutions <= scene->levels + 1 &&
           !(max_error && (max_dropped | scene->cloud_floor | scene->omitted_resolutions));
}

bool capture_is_valid(const struct begin *begin)
{
    const struct scene_fields *scene = &begin->scene;
    bool strip_is_power_of_two = !(scene->strip_width & (scene->strip_width - 1));
    size_t header_bytes =
        stored_field_bytes(scene) + sizeof(struct verdict_fields) + scene->notes_bytes;
    return scene->version == FORMAT_VERSION && fields_are_in_range(scene) && begin->repeat <= 1 &&
           strip_is_power_of_two && extent_is_valid(scene) && context_is_valid(begin) &&
           loss_is_valid(scene) && (!scene->colour_transform || scene->bands >= 3) &&
           within(scene->fill, min_sample(scene), max_sample(scene)) &&
           header_bytes <= RECORD_MAX_PAYLOAD;
}

bool capture_is_sunlit(const struct scene_fields *scene)
{
    return scene->sun_elevation == UNSET || scene->sun_elevation >= scene->min_sun_elevation;
}

uint32_t capture_gain(const struct scene_fields *scene, unsigned band)
{
    uint64_t gain = scene->gain[band];
    if (!scene->sun_corrected) {
        if (scene->sun_elevation == UNSET || !capture_is_sunlit(scene))
            return 0;
        const uint32_t *below = &cosecants[scene->sun_elevation >> ANGLE_BITS];
        unsigned part = scene->sun_elevation & ((1 << ANGLE_BITS) - 1);
        uint32_t cosecant = (below[0] * ((1 << ANGLE_BITS) - part) + below[1] * part) >> ANGLE_BITS;
        gain = wide_product(gain, cosecant) >> COSECANT_BITS;
    }
    return gain < GAIN_LIMIT ? gain : 0;
}
