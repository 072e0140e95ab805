/* Pass 1's cells for a whole scene. The FPGA surveys it from the top in stretches of rows, so the
 * ARM can start after the first, and no segment's context is read twice.
 *
 * A pass gets the cells at its own edges wrong. So stretches overlap by those, and each has a grid
 * of its own. */
#ifndef SURVEY_H
#define SURVEY_H
#include "driver.h"

struct survey {
    const struct order *order;
    uint32_t address; /* of the first stretch's grid; the caller sets it */
    uint32_t stretches, stretch_bytes, row_bytes;
    uint32_t stretch_bits; /* Stretches begin 2^stretch_bits rows of pixels apart. */
};

void survey_plan(struct survey *survey, const struct order *order);
uint64_t survey_bytes(const struct survey *survey);
void survey_describe_pass(const struct survey *survey, unsigned stretch, struct pass *pass);

/* Which stretch gives a row of the scene's cells, and where. */
unsigned survey_stretch_of(const struct survey *survey, unsigned row);
const struct payload_cell *survey_row(const struct survey *survey, unsigned row);
/* Copies some cells of a row out of the shared memory. False if they lie outside the scene. */
bool survey_read(const struct survey *survey, unsigned row, unsigned column, unsigned count,
                 struct payload_cell *cells);

#endif
