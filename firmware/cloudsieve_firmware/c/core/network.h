/* Plans the network's tensors for one strip of the grid. rows.h then runs it. */
#ifndef NETWORK_H
#define NETWORK_H
#include "tensors.h"

bool network_open(struct network *network, const struct blob_header *blob, unsigned rows,
                  unsigned columns, struct arena *arena);
/* Output rows are wanted from `first` on, so rows that they do not depend on are skipped. */
void network_want_rows(struct network *network, int first);
/* Lays out the tensors for output columns `first` to `end`; false if they do not fit. */
bool network_plan(struct network *network, int first, int end, struct arena *arena);
void network_clear(struct network *network); /* Once planned, before the first row. */
/* In place of that, keeps the rows that the same plan last left, for a grid so much further down.
 */
void network_go_on(struct network *network, int moved_rows);
void network_close(struct network *network); /* After the last. */

#endif
