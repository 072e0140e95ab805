/* The part of inputs.h that runs once a scene, and so is built small. */
#include "inputs.h"

enum reason inputs_match(struct calibration *calibration, const struct blob_header *model,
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
            if (++band == scene->bands)
                return REASON_MISSING_BAND;
        calibration->band[wanted] = band;
        calibration->gain[wanted] = capture_gain(scene, band);
        is_calibrated &= calibration->gain[wanted] != 0;
    }
    if (!capture_is_sunlit(scene))
        return REASON_LOW_SUN;
    if (!is_calibrated)
        return REASON_NO_CALIBRATION;
    for (unsigned index = 0; index < model->planes; index++) {
        const struct blob_plane *plane = &blob_planes(model)[index];
        if (plane->kind == PLANE_TEXTURE) {
            format->level[format->textures] = plane->level;
            format->band[format->textures++] = calibration->band[plane->band];
        }
    }
    return REASON_SCREENED;
}

bool inputs_reserve(struct calibration *calibration, const struct blob_header *model,
                    struct arena *arena)
{
    calibration->table_bytes = 0;
    for (unsigned index = 0; index < model->planes; index++)
        if (blob_planes(model)[index].kind == PLANE_TEXTURE)
            calibration->table_bytes += sizeof *calibration->tables;
    calibration->tables = arena_take(arena, calibration->table_bytes);
    calibration->logs = arena_take(arena, model->bands * sizeof *calibration->logs);
    return calibration->tables && calibration->logs;
}

enum reason inputs_judge(const struct plausibility *plausibility)
{
    bool is_sound = tally_is_sound(plausibility->cells) && tally_is_sound(plausibility->sunlit);
    bool is_contradicted = false;
    for (unsigned band = 0; band < MAX_BANDS; band++) {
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
