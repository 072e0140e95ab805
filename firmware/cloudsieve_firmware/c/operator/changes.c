#include "changes.h"

#include "blob.h"
#include "files.h"

bool changes_is_sound(const struct operator_state *state)
{
    return state->check == check_of(state, sizeof *state, STATE_SEED) &&
           state->in_force < MODEL_PLACES && state->old < MODEL_PLACES;
}

void changes_seal(struct operator_state *state)
{
    state->check = check_of(state, sizeof *state, STATE_SEED);
}

void changes_load(struct operator *operator)
{
    struct operator_state *state = &operator->state, *stored = &operator->before;
    bool has_failed = false;
    memset(state, 0, sizeof *state);
    for (unsigned copy = 0; copy < STATE_COPIES; copy++) {
        int32_t size = files_read(STATE_FILE + copy, 0, stored, sizeof *stored);
        has_failed |= size < 0;
        if (size == sizeof *stored && changes_is_sound(stored) &&
            stored->generation > state->generation) {
            *state = *stored;
            operator->sound_copy = copy;
        }
    }
    const struct blob_header *first = operator->setup.first_model;
    state->model[0] = (struct model_name){.crc = first->crc, .bytes = first->bytes};
    memcpy(state->model[0].digest, first->digest, sizeof first->digest);
    changes_seal(state);
    state->check += has_failed && !state->generation;
}

bool changes_sync(struct operator *operator, int failure)
{
    int error = files_sync();
    if (failure == FILES_FULL || error == FILES_FULL)
        queue_make_way(operator->setup.queue);
    return !failure && !error;
}

static bool write_copy(struct operator *operator, unsigned copy)
{
    const struct operator_state *state = &operator->state;
    if (files_remove(STATE_FILE + copy))
        return false;
    return changes_sync(operator, files_append(STATE_FILE + copy, state, sizeof *state));
}

bool changes_save(struct operator *operator)
{
    unsigned first = !operator->sound_copy;
    operator->state.generation++;
    changes_seal(&operator->state);
    if (!write_copy(operator, first))
        return false;
    operator->sound_copy = first;
    write_copy(operator, !first); /* Else one spoilt file would undo the last command. */
    return true;
}

unsigned recent_find(const struct recent_commands *recent, enum command command, uint64_t number)
{
    unsigned at = 0;
    while (at < RECENT_COMMANDS && (recent->command[at] != command || recent->number[at] != number))
        at++;
    return at;
}

void recent_note(struct recent_commands *recent, enum command command, uint64_t number,
                 enum fate fate)
{
    unsigned at = recent_find(recent, command, number);
    if (at == RECENT_COMMANDS) {
        for (at--; at; at--) {
            recent->number[at] = recent->number[at - 1];
            recent->command[at] = recent->command[at - 1];
            recent->fate[at] = recent->fate[at - 1];
        }
        recent->number[0] = number;
        recent->command[0] = command;
    }
    recent->fate[at] = fate;
}
