#include "models.h"

#include "capture.h"
#include "files.h"
#include "port.h"
#include "store.h"

/* A file's whole pieces, and the bytes of any that a cut write left at its end. */
struct holding {
    bool is_readable;
    unsigned pieces, torn_bytes;
};

static bool is_same(const struct model_name *one, const struct model_name *other)
{
    return one->crc == other->crc && one->bytes == other->bytes;
}

/* MODEL_PLACES if it has none. */
static unsigned place_of(const struct operator_state *state, const struct model_name *model,
                         unsigned first)
{
    while (first < MODEL_PLACES && !(model->bytes && is_same(&state->model[first], model)))
        first++;
    return first;
}

static bool is_held(const struct operator *operator, unsigned piece)
{
    return operator->is_held[piece / 8] >> piece % 8 & 1;
}

/* Marks a place's pieces in `is_held`, and joins them in `blob` unless that is NULL. */
static struct holding read_pieces(struct operator *operator, unsigned place, uint8_t *blob)
{
    const struct model_name *model = &operator->state.model[place];
    struct stored_piece *stored = &operator->piece;
    unsigned wanted = pieces_of(model), found = 0;
    memset(operator->is_held, 0, sizeof operator->is_held);
    for (uint32_t offset = 0;; offset += sizeof *stored) {
        int32_t size = files_read(MODEL_FILE + place, offset, stored, sizeof *stored);
        if (size != sizeof *stored)
            return (struct holding){size >= 0, found, max(size, 0)};
        port_kick_watchdog();
        if (stored->check != check_of(stored, sizeof *stored, model->crc) ||
            stored->piece >= wanted)
            continue;
        found += !is_held(operator, stored->piece);
        operator->is_held[stored->piece / 8] |= 1 << stored->piece % 8;
        unsigned start = stored->piece * UPLOAD_PIECE_BYTES;
        if (blob)
            memcpy(blob + start, stored->data, min(UPLOAD_PIECE_BYTES, model->bytes - start));
    }
}

static bool append_piece(struct operator *operator, uint32_t file, unsigned torn_bytes,
                         const struct upload_command *command)
{
    struct stored_piece *stored = &operator->piece;
    stored->piece = command->piece;
    memcpy(stored->data, command->data, sizeof stored->data);
    stored->check = check_of(stored, sizeof *stored, command->model.crc);
    /* Any bytes will do to fill a torn piece out, as its check then fails. */
    int failure = torn_bytes ? files_append(file, stored, sizeof *stored - torn_bytes) : 0;
    return changes_sync(operator, failure ? failure : files_append(file, stored, sizeof *stored));
}

static unsigned latest_place(const struct operator_state *state)
{
    unsigned latest = 1;
    for (unsigned place = 2; place < MODEL_PLACES; place++)
        if (state->upload_number[place] > state->upload_number[latest])
            latest = place;
    return latest;
}

static bool is_spare(const struct operator_state *state, unsigned place)
{
    return place != state->in_force && place != state->old;
}

static unsigned oldest_spare(const struct operator_state *state)
{
    unsigned oldest = 0;
    for (unsigned place = 1; place < MODEL_PLACES; place++)
        if (is_spare(state, place) &&
            (!oldest || state->upload_number[place] < state->upload_number[oldest]))
            oldest = place;
    return oldest;
}

enum fate models_upload(struct operator *operator, const struct upload_command *command)
{
    struct operator_state *state = &operator->state;
    unsigned place = place_of(state, &command->model, 1);
    if (place == MODEL_PLACES) {
        if (command->number <= state->upload_number[latest_place(state)])
            return FATE_SUPERSEDED;
        place = oldest_spare(state);
        if (files_remove(MODEL_FILE + place))
            return FATE_NOT_STORED;
        state->model[place] = command->model;
    }
    if (command->number > state->upload_number[place])
        state->upload_number[place] = command->number;
    struct holding holding = read_pieces(operator, place, NULL);
    if (!holding.is_readable) {
        if (is_spare(state, place)) /* Only a new file would be rid of a fault that lasts. */
            files_remove(MODEL_FILE + place);
        return FATE_NOT_STORED;
    }
    bool is_new = !is_held(operator, command->piece);
    if (is_new && !append_piece(operator, MODEL_FILE + place, holding.torn_bytes, command))
        return FATE_NOT_STORED;
    return holding.pieces + is_new == pieces_of(&command->model) ? FATE_DONE : FATE_UNDER_WAY;
}

/* A model that is uploaded without the mission's detector would silently end its work. */
static bool suits_mission(const struct blob_header *blob, const struct operator_setup *setup)
{
    const struct scene_fields *camera = setup->camera;
    for (unsigned wanted = 0; wanted < blob->bands; wanted++)
        for (unsigned band = 0; camera->tag[band] != blob->tag[wanted];)
            if (++band >= surveyed_bands(camera))
                return false;
    return blob->wavelet == camera->wavelet && blob->levels == camera->levels &&
           (blob->rebuilt || !setup->first_model->rebuilt);
}

/* Unless it returns FATE_DONE, the store has no model. */
static enum fate try_place(struct operator *operator, unsigned place)
{
    const struct model_name *model = &operator->state.model[place];
    const struct blob_header *blob =
        place ? (const struct blob_header *)operator->blob : operator->setup.first_model;
    store_adopt(NULL, 0);
    if (place) {
        struct holding holding = read_pieces(operator, place, (uint8_t *)operator->blob);
        if (holding.pieces < pieces_of(model))
            return holding.is_readable ? FATE_INCOMPLETE : FATE_NOT_STORED;
        if (model->bytes < sizeof blob->crc || blob->crc != model->crc ||
            check_of(blob, model->bytes, 0) != model->crc) {
            /* Else its pieces would count as held, and it could never be sent again. */
            files_remove(MODEL_FILE + place);
            return FATE_DAMAGED;
        }
        if (blob_check(blob, model->bytes))
            return FATE_DAMAGED;
        if (!suits_mission(blob, &operator->setup))
            return FATE_WRONG_MISSION;
    }
    enum refusal refusal = store_adopt(blob, model->bytes);
    return !refusal ? FATE_DONE : refusal == REFUSAL_NO_MEMORY ? FATE_TOO_LARGE : FATE_DAMAGED;
}

/* One that is refused does not use up its number, so the same packet may be sent again. */
enum fate models_adopt(struct operator *operator, const struct choice_command *command)
{
    struct operator_state *state = &operator->state;
    bool is_in_force = is_same(&command->model, &state->model[state->in_force]);
    if (command->number <= state->choice_number)
        return command->number == state->choice_number && is_in_force ? FATE_DONE : FATE_SUPERSEDED;
    if (!is_in_force) {
        unsigned place = place_of(state, &command->model, 0);
        enum fate fate = place < MODEL_PLACES ? try_place(operator, place) : FATE_NOT_ON_BOARD;
        if (fate != FATE_DONE)
            return fate;
        state->old = state->in_force;
        state->in_force = place;
    }
    state->choice_number = command->number;
    return FATE_DONE;
}

/* Even one that does nothing uses up its number, which voids an adoption that is late. */
enum fate models_revert(struct operator *operator, const struct choice_command *command)
{
    struct operator_state *state = &operator->state;
    if (command->number <= state->choice_number)
        return command->number == state->choice_number ? (enum fate)REPEATED : FATE_SUPERSEDED;
    enum fate fate = FATE_NOT_IN_FORCE;
    if (!command->model.bytes || is_same(&command->model, &state->model[state->in_force]))
        fate = state->old == state->in_force ? FATE_NO_OLD_MODEL : try_place(operator, state->old);
    if (fate == FATE_DONE)
        state->in_force = state->old;
    /* Unless it may work when it is sent again. */
    if (fate != FATE_NOT_STORED && fate != FATE_INCOMPLETE)
        state->choice_number = command->number;
    return fate;
}

void models_mend(struct operator *operator)
{
    struct operator_state *state = &operator->state;
    store_repair();
    if (store_model() && store_model()->crc == state->model[state->in_force].crc)
        return;
    /* One failed read is no reason to give a model up. */
    while (try_place(operator, state->in_force) != FATE_DONE &&
           try_place(operator, state->in_force) != FATE_DONE && state->in_force) {
        state->in_force = state->old = state->old == state->in_force ? 0 : state->old;
        recent_note(&state->recent, COMMAND_REVERT, 0, FATE_FELL_BACK);
        changes_save(operator);
    }
}

unsigned models_latest(struct operator *operator)
{
    unsigned place = latest_place(&operator->state);
    read_pieces(operator, place, NULL);
    return place;
}
