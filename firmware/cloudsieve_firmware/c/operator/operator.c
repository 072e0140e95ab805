#include "operator.h"

#include "../downlink/pass.h"
#include "../downlink/telecommands.h"
#include "kernels.h"
#include "models.h"
#include "store.h"

static bool has_changed(const struct operator *operator, enum setting_key key)
{
    return operator->state.set_number[key];
}

static int32_t value_of(const struct operator *operator, enum setting_key key)
{
    return (has_changed(operator, key) ? &operator->state.settings : operator->setup.settings)
        ->value[key];
}

/* Makes the store and the queue agree with the state, and that with its files after an upset. */
static void refresh(struct operator *operator)
{
    if (!changes_is_sound(&operator->state))
        changes_load(operator);
    models_mend(operator);
    struct queue_settings settings = *operator->setup.queue_settings;
    if (has_changed(operator, SETTING_KEY_WATER_WEIGHT))
        settings.water_steps = value_of(operator, SETTING_KEY_WATER_WEIGHT);
    if (settings.water_steps != operator->water_steps)
        queue_configure(operator->setup.queue, &settings);
    operator->water_steps = settings.water_steps;
}

size_t operator_ram_bytes(void) { return sizeof(struct operator) + sizeof(uint64_t); }

struct operator *operator_open(const struct operator_setup *setup, struct arena *memory)
{
    uintptr_t taken = (uintptr_t)arena_take(memory, operator_ram_bytes());
    if (!taken)
        return NULL;
    struct operator *operator = (struct operator *)(taken + -taken % sizeof(uint64_t));
    memset(operator, 0, offsetof(struct operator, blob));
    operator->setup = *setup;
    operator->water_steps = setup->queue_settings->water_steps;
    refresh(operator);
    return operator;
}

static bool set_is_in_range(const struct set_command *command)
{
    for (unsigned key = 0; key < SETTINGS; key++)
        if (command->keys >> key & 1 &&
            !within(command->settings.value[key], lowest_settings[key], highest_settings[key]))
            return false;
    return command->keys && command->keys < 1u << SETTINGS;
}

/* Leaves a well-formed command in `operator->command`. */
static bool parse(struct operator *operator, enum command kind, const uint8_t *packet, size_t size)
{
    const struct upload_command *upload = &operator->command.upload;
    size_t wanted = kind == COMMAND_SET       ? sizeof(struct set_command)
                    : kind == COMMAND_DISCARD ? sizeof(struct discard_command)
                    : kind == COMMAND_UPLOAD  ? sizeof(struct upload_command)
                                              : sizeof(struct choice_command);
    if (size != QUEUE_PLAIN_HEAD_BYTES + wanted + QUEUE_CRC_BYTES ||
        packet[QUEUE_PRIMARY_BYTES] != QUEUE_VERSION)
        return false;
    memcpy(&operator->command, packet + QUEUE_PLAIN_HEAD_BYTES, wanted);
    if (kind == COMMAND_UPLOAD &&
        (upload->model.bytes > MAX_MODEL_BYTES || upload->piece >= pieces_of(&upload->model)))
        return false;
    return operator->command.number &&
           (kind != COMMAND_SET || set_is_in_range(&operator->command.set));
}

/* Each key has its own number, so commands may arrive in any order. */
static enum fate set(struct operator_state *state, const struct set_command *command)
{
    enum fate fate = FATE_SUPERSEDED;
    for (unsigned key = 0; key < SETTINGS; key++) {
        if (!(command->keys >> key & 1))
            continue;
        if (command->number > state->set_number[key]) {
            state->set_number[key] = command->number;
            state->settings.value[key] = command->settings.value[key];
        }
        if (command->number == state->set_number[key] &&
            command->settings.value[key] == state->settings.value[key])
            fate = FATE_DONE;
    }
    return fate;
}

static unsigned storage_errors(struct operator *operator)
{
    queue_figures(operator->setup.queue, &operator->housekeeping.queue);
    return operator->housekeeping.queue.storage_errors;
}

static enum fate discard(struct operator *operator, const struct discard_command *command)
{
    const struct recent_commands *recent = &operator->state.recent;
    unsigned at = recent_find(recent, COMMAND_DISCARD, command->number);
    unsigned errors = storage_errors(operator);
    if (queue_discard(operator->setup.queue, command->id) ||
        (at < RECENT_COMMANDS && recent->fate[at] == FATE_DONE))
        return FATE_DONE;
    return storage_errors(operator) == errors ? FATE_NOT_ON_BOARD : FATE_NOT_STORED;
}

static enum fate act(struct operator *operator, enum command kind)
{
    switch (kind) {
    case COMMAND_SET:
        return set(&operator->state, &operator->command.set);
    case COMMAND_DISCARD:
        return discard(operator, &operator->command.discard);
    case COMMAND_UPLOAD:
        return models_upload(operator, &operator->command.upload);
    case COMMAND_ADOPT:
        return models_adopt(operator, &operator->command.choice);
    default:
        return models_revert(operator, &operator->command.choice);
    }
}

static void carry_out(struct operator *operator, enum command kind)
{
    struct operator_state *state = &operator->state;
    uint64_t number = operator->command.number;
    refresh(operator);
    operator->before = *state;
    enum fate fate = act(operator, kind);
    if (fate)
        recent_note(&state->recent, kind, number, fate);
    bool has_acted = words_differ((const uint32_t *)state, (const uint32_t *)&operator->before,
                                  sizeof *state / sizeof(uint32_t));
    /* What a reset would undo is not done at all. The queue keeps a discard by itself. */
    bool is_stored = !has_acted || changes_save(operator);
    if (!is_stored && !changes_is_sound(&operator->before)) {
        *state = operator->before; /* Its files have yet to be read, and a seal would hide that. */
    } else if (!is_stored && kind != COMMAND_DISCARD) {
        *state = operator->before;
        recent_note(&state->recent, kind, number, FATE_NOT_STORED);
        changes_seal(state);
    }
    refresh(operator);
}

bool operator_obey(struct operator *operator, const uint8_t *packet, size_t size)
{
    unsigned kind = telecommand_kind(packet, size, operator->setup.queue_settings->apid);
    bool is_ours = within(kind, COMMAND_SET, COMMAND_REVERT);
    bool is_good = is_ours ? parse(operator, kind, packet, size)
                           : telecommand_obey(operator->setup.queue, packet, size);
    if (is_ours && is_good)
        carry_out(operator, kind);
    operator->health.bad_commands += !is_good;
    return is_good;
}

/* A bound takes the place of the mission's step, which would break it. */
static void bound_error(struct order *order, int32_t bound)
{
    order->exact = !bound;
    for (unsigned index = 0; index < order->scene.bands; index++) {
        struct band_fields *band = &order->scene.band[index];
        band->max_error = max(bound, 0);
        if (bound != NO_BOUND)
            memset(band->dropped, 0, sizeof band->dropped);
    }
}

static void write_setting(struct order *order, enum setting_key key, int32_t value)
{
    struct scene_fields *scene = &order->scene;
    switch (key) {
    case SETTING_KEY_MAX_CLOUD:
        scene->max_cloud = value;
        break;
    case SETTING_KEY_SURE_SHARE:
        scene->sure_share = value;
        break;
    case SETTING_KEY_BLANK:
        scene->may_blank = value;
        break;
    case SETTING_KEY_CLOUD_THRESHOLD:
        scene->cloud_logit = value;
        break;
    case SETTING_KEY_BLANK_THRESHOLD:
        scene->blank_logit = value;
        break;
    case SETTING_KEY_POLAR_LATITUDE:
        scene->polar_latitude = value;
        break;
    case SETTING_KEY_MIN_SUN_ELEVATION:
        scene->min_sun_elevation = value;
        break;
    case SETTING_KEY_MAX_ERROR:
        bound_error(order, value);
        break;
    case SETTING_KEY_MAX_BYTES:
        scene->max_bytes = value;
        break;
    case SETTING_KEY_PREVIEW_BYTES:
        scene->preview_budget = value;
        break;
    default: /* The rest are the queue's. */
        break;
    }
}

void operator_prepare(struct operator *operator, struct order *order)
{
    refresh(operator);
    for (unsigned key = 0; key < SETTINGS; key++)
        if (has_changed(operator, key))
            write_setting(order, key, value_of(operator, key));
    if (operator->state.generation)
        order->anomaly_run = operator->state.anomaly_run;
}

void operator_note(struct operator *operator, const struct report *report)
{
    struct health_fields *health = &operator->health;
    health->frames++;
    health->upsets += report->upsets;
    health->reloads += report->reloads;
    if (report->self_test)
        health->self_test = report->self_test;
    if (report->outcome) {
        health->failed_frames++;
        health->last_failure = report->outcome;
        return;
    }
    struct operator_state *state = &operator->state;
    if (!changes_is_sound(state))
        changes_load(operator);
    if (changes_is_sound(state) && report->anomaly_run != state->anomaly_run) {
        state->anomaly_run = report->anomaly_run;
        changes_save(operator);
    }
}

static uint64_t highest_of(const uint64_t *numbers, unsigned count, uint64_t highest)
{
    while (count--)
        highest = numbers[count] > highest ? numbers[count] : highest;
    return highest;
}

static void write_housekeeping(struct operator *operator)
{
    const struct operator_state *state = &operator->state;
    struct housekeeping_fields *fields = &operator->housekeeping;
    memset(fields, 0, sizeof *fields);
    for (unsigned key = 0; key < SETTINGS; key++) {
        fields->changed |= has_changed(operator, key) << key;
        fields->settings.value[key] = value_of(operator, key);
    }
    queue_figures(operator->setup.queue, &fields->queue);
    fields->memory_bytes = operator->setup.queue_settings->memory_bytes;
    uint64_t highest = highest_of(state->set_number, SETTINGS, state->choice_number);
    fields->highest_number = highest_of(state->upload_number, MODEL_PLACES, highest);
    fields->recent = state->recent;
    if (store_model())
        fields->model = state->model[state->in_force];
    if (state->old != state->in_force)
        fields->old_model = state->model[state->old];
    fields->upload = state->model[models_latest(operator)];
    fields->health = operator->health;
    fields->health.upsets += store_repairs();
    fields->bytes = sizeof *fields + (pieces_of(&fields->upload) + 7) / 8;
    fields->check = check_of(fields, fields->bytes, 0);
}

bool operator_send_pass(struct operator *operator, struct pass_settings settings,
                        struct arena memory)
{
    refresh(operator);
    write_housekeeping(operator);
    if (has_changed(operator, SETTING_KEY_ANOMALIES_PER_PASS))
        settings.anomalies = value_of(operator, SETTING_KEY_ANOMALIES_PER_PASS);
    if (has_changed(operator, SETTING_KEY_PREVIEW_SHARE))
        settings.preview_bytes = wide_product(settings.bytes >> 32 ? UINT32_MAX : settings.bytes,
                                              value_of(operator, SETTING_KEY_PREVIEW_SHARE)) >>
                                 PASS_SHARE_BITS;
    return pass_send(operator->setup.queue, &settings, (const uint8_t *)&operator->housekeeping,
                     operator->housekeeping.bytes, memory);
}
