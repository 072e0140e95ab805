#include "scene.h"

#include "anomaly.h"
#include "inputs.h"
#include "kernels.h"
#include "mask.h"
#include "preview.h"
#include "store.h"

#define NOTES_RUN (SCENE_OUTPUT_BYTES - RECORD_CRC_BYTES)

enum stage { STAGE_IDLE, STAGE_CELLS, STAGE_VERDICT, STAGE_NOTES, STAGE_DONE };

/* Fixed when the scene begins, and trusted only while its checksum holds. */
static struct {
    struct scene_fields fields;
    struct cell_format format;
    struct calibration calibration;
    struct run *run;
    uint32_t obstacle, preview_step, preview_bytes, tables_checksum, anomaly_run;
    uint32_t repairs; /* as it began; a repair reloads the model, which overwrites the arena */
} setup;

static struct {
    enum stage stage;
    uint32_t setup_checksum, verdict_checksum;
    struct plausibility plausibility;
    struct tally valid_pixels;
    struct error_sum error;
    struct mask mask;
    struct preview preview;
    struct verdict_fields verdict;
    uint32_t header_crc, notes_sent;
} state;

static struct walk walk;

/* Any one flipped bit changes it. */
static uint32_t checksum_of(const void *words, size_t size) { return sum_words(words, size / 4); }

OUT_OF_LINE static const struct blob_header *model_in_use(void)
{
    return blob_after_run(store_model(), setup.anomaly_run);
}

static uint8_t *mask_memory(void)
{
    return walk.blocks + strip_blocks(&walk) * setup.preview_bytes;
}

static void take_cells(const struct walk *at, uint8_t *cells, unsigned count)
{
    struct run *run = setup.run;
    run_unpack(run, &setup.format, setup.fields.bands, cells, count);
    run->row = at->step;
    run->column = at->column;
    /* The rest of the run only gives the network its context, and belongs to other strips. */
    int first = max(at->first - at->column, 0), end = min(at->end - at->column, count);
    unsigned valid_cells, valid_pixels;
    run_sum_valid(run, first, end, &valid_cells, &valid_pixels);
    tally_add(&state.plausibility.cells, valid_cells);
    tally_add(&state.valid_pixels, valid_pixels);
    preview_take_cells(at, &setup.fields, setup.preview_step, run, first, end);
    if (at->plan.model) {
        const struct tensor *input = &at->network.tensors[0];
        inputs_compute(&setup.calibration, at->plan.model, &setup.fields, run, first, end,
                       &state.plausibility, newest_word(input, at->column), input->plane_bytes);
        mask_take_cells(at, mask_memory(), run, first, end);
    }
}

static void end_step(const struct walk *at, int row)
{
    preview_end_row(&state.preview, at, setup.preview_step);
    if (!at->plan.model)
        return;
    if (at->plan.model->rebuilt && at->step < at->plan.rows)
        anomaly_add_row(&state.error, at,
                        setup.fields.has_fill ? mask_valid_row(at, mask_memory(), at->step) : NULL);
    if (row >= 0)
        mask_classify(&state.mask, at, mask_memory(), &setup.fields, row);
}

static bool drain(const struct walk *at, struct output *output)
{
    return preview_drain(&state.preview, at, &setup.fields, setup.preview_step, output) &&
           mask_drain(&state.mask, at, mask_memory(), output);
}

static const struct walk_client client = {take_cells, end_step, drain};

static uint32_t tables_checksum(void)
{
    return checksum_of(setup.calibration.tables, setup.calibration.table_bytes);
}

enum refusal scene_begin(const struct begin *begin, struct cell_format *format,
                         struct settings *pass_1)
{
    scene_abandon();
    store_repair();
    const struct scene_fields *fields = &setup.fields;
    setup.fields = begin->scene;
    setup.repairs = store_repairs();
    setup.anomaly_run = begin->anomaly_run;
    if (!capture_is_valid(fields))
        return REFUSAL_BAD_SCENE;
    setup.obstacle = inputs_match(&setup.calibration, model_in_use(), fields, &setup.format);
    setup.format.mll_bytes = fields->depth <= SHORT_MLL_DEPTH ? 2 : 3;
    setup.format.valid_bytes = fields->has_fill * sizeof(uint16_t);
    setup.format.cell_bytes =
        fields->bands * setup.format.mll_bytes + setup.format.textures + setup.format.valid_bytes;
    setup.preview_step = preview_step(fields);
    setup.preview_bytes =
        setup.preview_step ? preview_block_bytes(fields->bands, fields->depth) : 0;

    const struct blob_header *model = setup.obstacle ? NULL : model_in_use();
    struct walk_plan plan = {
        .client = &client,
        .model = model,
        .rows = ceil_shift(fields->height, fields->levels),
        .columns = ceil_shift(fields->width, fields->levels),
        .cell_bytes = setup.format.cell_bytes,
        .block_bytes =
            setup.preview_bytes + (model ? mask_block_bytes(model, fields->has_fill) : 0),
        .widest_strip = begin->widest_strip,
    };
    struct arena arena = store_arena();
    setup.run = arena_take(&arena, sizeof *setup.run);
    if (!setup.run || (model && !inputs_reserve(&setup.calibration, model, &arena)) ||
        !walk_begin(&walk, &plan, arena))
        return REFUSAL_NO_MEMORY;
    if (model)
        inputs_prepare(&setup.calibration, model, fields);
    if (!fields->has_fill)
        tally_add(&state.valid_pixels, fields->width * fields->height);
    setup.tables_checksum = tables_checksum();
    state.setup_checksum = checksum_of(&setup, sizeof setup);
    state.stage = STAGE_CELLS;
    *format = setup.format;
    survey_settings(fields, pass_1);
    return REFUSAL_NONE;
}

static enum reason final_reason(void)
{
    store_repair();
    bool was_repaired = store_repairs() != setup.repairs;
    if (setup.obstacle)
        return setup.obstacle;
    if (was_repaired || tables_checksum() != setup.tables_checksum || state.mask.balance ||
        walk.network.balance || !tally_is_sound(state.mask.cloud_pixels) ||
        !tally_is_sound(state.valid_pixels) || state.error.total + state.error.negated ||
        state.mask.cloud_pixels.count > state.valid_pixels.count)
        return REASON_UPSET;
    return inputs_judge(&state.plausibility);
}

static void decide(void)
{
    struct verdict_fields *verdict = &state.verdict;
    enum reason reason = final_reason();
    memset(verdict, 0, sizeof *verdict); /* Nothing has guarded it since the scene began. */
    verdict->reason = reason;
    verdict->cloud_pixels = verdict->reason ? 0 : state.mask.cloud_pixels.count;
    verdict->valid_pixels = state.valid_pixels.count;
    const struct blob_header *model = model_in_use();
    uint32_t cells = state.plausibility.cells.count;
    bool is_spared =
        verdict->reason || (model->rebuilt && cells &&
                            anomaly_judge(&state.error, model, cells, setup.anomaly_run, verdict) ==
                                ANOMALY_ANOMALOUS);
    verdict->keep = is_spared || wide_product(verdict->cloud_pixels, PARTS) <=
                                     wide_product(verdict->valid_pixels, setup.fields.max_cloud);
    verdict->blanking = verdict->keep && setup.fields.may_blank && !is_spared;
    verdict->preview_step = setup.preview_step;
    if (model)
        memcpy(verdict->model_digest, model->digest, sizeof verdict->model_digest);
    state.verdict_checksum = checksum_of(verdict, sizeof *verdict);
}

static void start_header(struct output *output)
{
    const uint8_t *start = output->next;
    size_t size = sizeof setup.fields + sizeof state.verdict + setup.fields.notes_bytes;
    output_record_head(output, RECORD_HEADER, 0, size);
    output_put(output, &setup.fields, sizeof setup.fields);
    output_put(output, &state.verdict, sizeof state.verdict);
    state.header_crc = crc32_of(0, start, output->next - start);
}

static unsigned notes_awaited(void)
{
    return min(setup.fields.notes_bytes - state.notes_sent, NOTES_RUN);
}

static bool setup_is_sound(void)
{
    return state.stage != STAGE_IDLE && checksum_of(&setup, sizeof setup) == state.setup_checksum;
}

static enum refusal feed_header(const uint8_t *bytes, size_t size, struct demand *demand,
                                struct output *output)
{
    if (size != (state.stage == STAGE_NOTES ? notes_awaited() : 0))
        return REFUSAL_BAD_LENGTH;
    if (state.stage == STAGE_VERDICT) {
        decide();
        start_header(output);
        state.stage = STAGE_NOTES;
    } else if (size) {
        output_put(output, bytes, size);
        state.header_crc = crc32_of(state.header_crc, bytes, size);
        state.notes_sent += size;
    }
    if (state.stage == STAGE_NOTES && !notes_awaited()) {
        output_put(output, &state.header_crc, sizeof state.header_crc);
        state.stage = STAGE_DONE;
    }
    *demand = (struct demand){state.stage == STAGE_DONE ? WANT_DONE : WANT_NOTES, 0,
                              state.notes_sent, notes_awaited()};
    return REFUSAL_NONE;
}

enum refusal scene_feed(uint8_t *bytes, size_t size, struct demand *demand, struct output *output)
{
    if (!setup_is_sound())
        return REFUSAL_NO_SCENE;
    if (state.stage != STAGE_CELLS)
        return feed_header(bytes, size, demand, output);
    enum refusal refusal = store_repairs() != setup.repairs
                               ? REFUSAL_NO_SCENE
                               : walk_feed(&walk, bytes, size, demand, output);
    if (refusal == REFUSAL_NO_SCENE)
        state.stage = STAGE_IDLE;
    if (!refusal && demand->want == WANT_DONE) {
        demand->want = WANT_NOTHING;
        state.stage = STAGE_VERDICT;
    }
    return refusal;
}

enum refusal scene_result(struct verdict_fields *verdict, struct settings *pass_2)
{
    if (state.stage != STAGE_DONE || !setup_is_sound() ||
        checksum_of(&state.verdict, sizeof state.verdict) != state.verdict_checksum)
        return REFUSAL_NO_SCENE;
    *verdict = state.verdict;
    pass_2->count = 0;
    if (verdict->keep)
        encode_settings(&setup.fields, verdict->blanking, pass_2);
    return REFUSAL_NONE;
}

void scene_abandon(void)
{
    memset(&setup, 0, sizeof setup);
    memset(&state, 0, sizeof state);
    memset(&walk, 0, sizeof walk);
}

const struct walk *scene_walk(void) { return &walk; }
