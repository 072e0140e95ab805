/* Runs the network on one strip of the grid, a row at a time. */
#ifndef NETWORK_H
#define NETWORK_H
#include "tensors.h"

bool network_open(struct network *network, const struct blob_header *blob, unsigned rows,
                  unsigned columns, struct arena *arena);
/* Only output rows `first` to `end` are wanted, so rows that they do not depend on are skipped. */
void network_want_rows(struct network *network, int first, int end);
/* Lays out the tensors for output columns `first` to `end`; false if they do not fit. */
bool network_plan(struct network *network, int first, int end, struct arena *arena);
void network_clear(struct network *network); /* Once planned, before the first row. */
void network_close(struct network *network); /* After the last. */

/* Moves a tensor's ring on by a row. */
void network_advance(struct network *network, unsigned tensor);
/* Fills the input's newest row beyond the `columns` that were given, or, if that is 0, from the
 * row above. */
void network_pad_input(struct network *network, int columns);
/* Computes all that is due at this step. The input's row `step`, if there is one, is in place. */
void network_step(struct network *network, int step);

#endif
