#include "requests.h"

#include "bench_port.h"
#include "probe.h"
#include "scene.h"
#include "settings.h"
#include "slots.h"
#include "store.h"

static struct walk probing; /* A probe is in hand while this has a client. */
static uint64_t work_ticks; /* spent on the scene or probe in hand */
static uint32_t pool_bytes, bad_frames, repairs_before_probe;

void requests_init(void *pool, size_t size)
{
    pool_bytes = size;
    probing.plan.client = NULL;
    scene_abandon();
    store_init(pool, size);
    slots_load();
}

void requests_count_bad_frame(void) { bad_frames++; }

static const struct walk *walk_in_hand(void)
{
    return probing.plan.client ? &probing : scene_walk();
}

static void abandon(void)
{
    scene_abandon();
    probing.plan.client = NULL;
    work_ticks = 0;
}

static void hello(struct output *reply)
{
    const struct blob_header *model = store_model();
    const struct walk *walk = walk_in_hand();
    struct status status = {
        .version = FRAME_VERSION,
        .device = DEVICE_ARM,
        .fixed_bytes = port_fixed_bytes(),
        .arena_bytes = walk->plan.client ? store_arena().left - walk->min_left : 0,
        .pool_bytes = pool_bytes,
        .repairs = store_repairs(),
        .bad_frames = bad_frames,
    };
    if (model) {
        status.has_model = true;
        status.model_crc = model->crc;
        status.model_bytes = model->bytes;
        memcpy(status.model_digest, model->digest, sizeof status.model_digest);
    }
    output_put(reply, &status, sizeof status);
}

static void put_settings(struct output *reply, const struct settings *settings)
{
    _Static_assert(sizeof(struct cell_format) + sizeof *settings <= FRAME_MAX_PAYLOAD, "they fit");
    output_put(reply, settings->writes, settings->count * sizeof settings->writes[0]);
}

OUT_OF_LINE static void pass_1_settings(const struct begin *request, struct output *reply)
{
    struct settings settings;
    survey_settings(request, store_model() && store_model()->despeckle, &settings);
    put_settings(reply, &settings);
}

static enum refusal begin(const struct begin *request, struct output *reply)
{
    struct cell_format format = {0};
    abandon();
    enum refusal refusal = scene_begin(request, &format);
    if (refusal)
        return refusal;
    output_put(reply, &format, sizeof format);
    if (request->scene.part_kind != PART_REGION)
        pass_1_settings(request, reply);
    return REFUSAL_NONE;
}

static enum refusal feed(uint8_t *payload, size_t size, struct output *reply)
{
    struct demand *demand = (struct demand *)reply->next;
    reply->next += sizeof *demand;
    reply->room -= sizeof *demand;
    if (!probing.plan.client)
        return scene_feed(payload, size, demand, reply);
    enum refusal refusal = store_repairs() != repairs_before_probe
                               ? REFUSAL_NO_SCENE
                               : walk_feed(&probing, payload, size, demand, reply);
    if (refusal == REFUSAL_NO_SCENE)
        abandon();
    return refusal;
}

OUT_OF_LINE static enum refusal pass_2_settings(unsigned group, struct output *reply)
{
    const struct scene_fields *scene;
    const struct verdict_fields *verdict;
    enum refusal refusal = scene_result(&scene, &verdict);
    if (!refusal && verdict->keep && group < band_groups(scene)) {
        struct settings settings;
        encode_settings(scene, verdict->blanking, group, &settings);
        put_settings(reply, &settings);
    }
    return refusal;
}

static enum refusal probe(const struct probe *request)
{
    abandon();
    repairs_before_probe = store_repairs();
    enum refusal refusal = probe_begin(&probing, request);
    if (refusal)
        abandon();
    return refusal;
}

static void profile(struct output *reply)
{
    const struct walk *walk = walk_in_hand();
    output_put(reply, &work_ticks, sizeof work_ticks);
    const struct tensor *tensors = walk->network.tensors;
    for (unsigned node = 0; tensors && node < walk->plan.model->nodes; node++) {
        uint32_t figures[] = {tensors[node].ticks, tensors[node].row_bytes};
        output_put(reply, figures, sizeof figures);
    }
}

static enum refusal dispatch(unsigned kind, uint8_t *payload, size_t size, struct output *reply)
{
    const uint32_t *words = (const uint32_t *)payload;
    switch (kind) {
    case REQUEST_HELLO:
        store_repair();
        hello(reply);
        return REFUSAL_NONE;
    case REQUEST_UPLOAD:
        return size < 4 ? REFUSAL_BAD_LENGTH : slots_upload(words[0], words + 1, size - 4);
    case REQUEST_COMMIT:
        abandon();
        return size != 4 ? REFUSAL_BAD_LENGTH : slots_commit(words[0]);
    case REQUEST_BEGIN:
        return size != sizeof(struct begin) ? REFUSAL_BAD_LENGTH
                                            : begin((const void *)payload, reply);
    case REQUEST_FEED:
        return feed(payload, size, reply);
    case REQUEST_SETTINGS:
        return size != 1 ? REFUSAL_BAD_LENGTH : pass_2_settings(*payload, reply);
    case REQUEST_PROBE:
        return size != sizeof(struct probe) ? REFUSAL_BAD_LENGTH : probe((const void *)payload);
    case REQUEST_PROFILE:
        profile(reply);
        return REFUSAL_NONE;
    }
    return REFUSAL_UNKNOWN_REQUEST;
}

enum refusal request_handle(unsigned kind, uint8_t *payload, size_t size, struct output *reply)
{
    _Static_assert(sizeof work_ticks + MAX_NODES * 8 <= FRAME_MAX_PAYLOAD, "a profile fits");
    uint32_t started = port_ticks();
    enum refusal refusal = dispatch(kind, payload, size, reply);
    if (kind != REQUEST_HELLO && kind != REQUEST_PROFILE)
        work_ticks += port_ticks() - started;
    if (refusal) /* A bit flip here could have caused it. */
        store_repair();
    return refusal;
}
