#include "calibration.h"

enum { ABOVE_EVERY_OUTPUT = 256 };

/* The lowest output of the network above a mission's logit, or `own` if the mission sets none. */
static unsigned threshold(const struct blob_header *model, int logit, unsigned own)
{
    if (logit == UNSET || logit == NEVER)
        return logit == UNSET ? own : ABOVE_EVERY_OUTPUT;
    int shift = model->logit_shift, zero = blob_nodes(model)[model->nodes - 1].is_signed << 7;
    int steps = shift < 0 ? logit * (1 << -shift) : logit >> shift;
    return clamp(zero + steps + 1, 0, ABOVE_EVERY_OUTPUT);
}

static unsigned find_or_add_texture(struct cell_format *format, unsigned level, unsigned band)
{
    for (unsigned index = 0; index < format->textures; index++)
        if (format->level[index] == level && format->band[index] == band)
            return index;
    format->level[format->textures] = level;
    format->band[format->textures] = band;
    return format->textures++;
}

enum reason calibration_match(struct calibration *calibration, const struct blob_header *model,
                              const struct scene_fields *scene, struct cell_format *format)
{
    if (!model)
        return REASON_NO_MODEL;
    if (model->wavelet != scene->wavelet || model->levels != scene->levels)
        return REASON_WRONG_MODEL;
    bool is_calibrated = true;
    for (unsigned wanted = 0; wanted < model->bands; wanted++) {
        unsigned band = 0;
        while (scene->tag[band] != model->tag[wanted])
            if (++band == surveyed_bands(scene))
                return REASON_MISSING_BAND;
        calibration->band[wanted] = band;
        calibration->gain[wanted] = capture_gain(scene, band);
        is_calibrated &= calibration->gain[wanted] != 0;
    }
    if (!capture_is_sunlit(scene))
        return REASON_LOW_SUN;
    if (!is_calibrated)
        return REASON_NO_CALIBRATION;
    uint8_t *texture = calibration->texture;
    for (unsigned index = 0; index < model->planes; index++) {
        const struct blob_plane *plane = &blob_planes(model)[index];
        if (is_texture(plane))
            *texture++ = find_or_add_texture(format, plane->level, calibration->band[plane->band]);
    }
    int sure_logit = is_polar(scene) ? NEVER : scene->blank_logit;
    calibration->cloud_threshold = threshold(model, scene->cloud_logit, model->cloud_threshold);
    calibration->sure_threshold =
        max(threshold(model, sure_logit, model->sure_threshold), calibration->cloud_threshold);
    water_find_bands(&calibration->water, scene, model->mll_bias);
    return REASON_SCREENED;
}

bool calibration_reserve(struct calibration *calibration, const struct blob_header *model,
                         unsigned max_run, struct arena *arena)
{
    calibration->table_bytes = 0;
    for (unsigned index = 0; index < model->planes; index++)
        if (is_texture(&blob_planes(model)[index]))
            calibration->table_bytes += sizeof *calibration->tables;
    calibration->tables = arena_take(arena, calibration->table_bytes);
    for (unsigned band = 0; band < model->bands; band++)
        if (!(calibration->measured[band] =
                  arena_take(arena, max_run * sizeof(struct measurement))))
            return false;
    return calibration->tables;
}

enum reason plausibility_judge(const struct plausibility *plausibility)
{
    bool is_sound = tally_is_sound(plausibility->cells) && tally_is_sound(plausibility->sunlit);
    bool is_contradicted = false;
    for (unsigned band = 0; band < LANES; band++) {
        is_sound &= tally_is_sound(plausibility->implausible[band]);
        is_contradicted |=
            plausibility->implausible[band].count * IMPLAUSIBLE_SHARE > plausibility->cells.count;
    }
    if (!is_sound)
        return REASON_UPSET;
    if (is_contradicted)
        return REASON_CONTRADICTED;
    return plausibility->cells.count && !plausibility->sunlit.count ? REASON_TOO_DARK
                                                                    : REASON_SCREENED;
}
