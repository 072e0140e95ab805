/* The models on board: uploads, and the choice among them. The caller saves the state. */
#ifndef OPERATOR_MODELS_H
#define OPERATOR_MODELS_H
#include "changes.h"

enum { REPEATED = 0 }; /* In place of a fate: what was noted the first time stands. */

static inline unsigned pieces_of(const struct model_name *model)
{
    return quotient(model->bytes + UPLOAD_PIECE_BYTES - 1, UPLOAD_PIECE_BYTES);
}

enum fate models_upload(struct operator *operator, const struct upload_command *command);
/* Either may leave the store with no model, until models_mend. */
enum fate models_adopt(struct operator *operator, const struct choice_command *command);
enum fate models_revert(struct operator *operator, const struct choice_command *command);

/* Gives the store the model in force, or the one before it if that fails its checks. */
void models_mend(struct operator *operator);
/* The place of the latest upload. It leaves that upload's pieces in `is_held`. */
unsigned models_latest(struct operator *operator);

#endif
