#include "verdict.h"

static bool are_sound(const struct findings *findings)
{
    const struct mask *mask = &findings->mask;
    return !mask->balance && tally_is_sound(mask->cloud_pixels) &&
           tally_is_sound(mask->sure_pixels) && tally_is_sound(findings->valid_pixels) &&
           !(findings->error.total + findings->error.negated) &&
           mask->sure_pixels.count <= mask->cloud_pixels.count &&
           mask->cloud_pixels.count <= findings->valid_pixels.count;
}

static bool may_drop(const struct verdict_fields *verdict, const struct scene_fields *scene)
{
    return wide_product(verdict->cloud_pixels, MILLION) >
               wide_product(verdict->valid_pixels, scene->max_cloud) &&
           wide_product(verdict->sure_pixels, 1 << SHARE_BITS) >=
               wide_product(verdict->cloud_pixels, scene->sure_share);
}

void verdict_decide(struct verdict_fields *verdict, const struct begin *begin,
                    const struct blob_header *model, const struct findings *findings,
                    enum reason reason)
{
    if (!reason)
        reason = are_sound(findings) ? plausibility_judge(&findings->plausibility) : REASON_UPSET;
    memset(verdict, 0, sizeof *verdict);
    verdict->reason = reason;
    verdict->keep = true;
    verdict->valid_pixels = findings->valid_pixels.count;
    if (model && reason != REASON_REGION)
        memcpy(verdict->model_digest, model->digest, sizeof verdict->model_digest);
    if (reason)
        return;
    verdict->cloud_pixels = findings->mask.cloud_pixels.count;
    verdict->sure_pixels = findings->mask.sure_pixels.count;
    uint32_t cells = findings->plausibility.cells.count;
    if (model->rebuilt && cells &&
        anomaly_judge(&findings->error, model, cells, begin->anomaly_run, verdict) ==
            ANOMALY_ANOMALOUS)
        return;
    if (!trusts_mask(&begin->scene))
        return;
    verdict->keep = !may_drop(verdict, &begin->scene);
    verdict->blanking = verdict->keep && begin->scene.may_blank;
}
