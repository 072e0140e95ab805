/* What commands have changed: in RAM under a check, and in two files. */
#ifndef CHANGES_H
#define CHANGES_H
#include "setup.h"

enum { PIECE_BITS_BYTES = (MAX_UPLOAD_PIECES + 7) / 8 };

struct operator {
    struct operator_setup setup;
    struct operator_state state, before;
    unsigned sound_copy; /* The state's file that is written last, as it is known to be whole. */
    struct health_fields health;
    uint16_t water_steps; /* as the queue has it */

    /* These are of use only within one call. */
    union {
        uint64_t number;
        struct set_command set;
        struct discard_command discard;
        struct upload_command upload;
        struct choice_command choice;
    } command;
    struct stored_piece piece;
    struct housekeeping_fields housekeeping;
    uint8_t is_held[PIECE_BITS_BYTES]; /* It is sent as the end of `housekeeping`. */

    uint32_t blob[MAX_MODEL_BYTES / 4]; /* The store's protected copy of an uploaded model. */
};

/* For a structure that begins with its check. */
static inline uint32_t check_of(const void *checked, size_t size, uint32_t seed)
{
    return crc32_of(seed, (const uint32_t *)checked + 1, size - sizeof(uint32_t));
}

bool changes_is_sound(const struct operator_state *state);
void changes_seal(struct operator_state *state);
/* If neither file can be read, the state is that of the launch, and is left unsound. */
void changes_load(struct operator *operator);
/* Syncs a run of appends whose first error was `failure`, and says whether it is stored. On a full
 * device the queue makes way, so that the command works when it is sent again. */
bool changes_sync(struct operator *operator, int failure);
/* Seals the state. Returns whether it will outlast a reset. */
bool changes_save(struct operator *operator);

/* The index of a recent command, or RECENT_COMMANDS. */
unsigned recent_find(const struct recent_commands *recent, enum command command, uint64_t number);
void recent_note(struct recent_commands *recent, enum command command, uint64_t number,
                 enum fate fate);

#endif
