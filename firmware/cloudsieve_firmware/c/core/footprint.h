/* The RAM that a model needs. */
#ifndef FOOTPRINT_H
#define FOOTPRINT_H
#include "blob.h"

/* Whether `arena` is enough to run `model` on any scene. */
bool model_always_fits(const struct blob_header *model, struct arena arena);

#endif
