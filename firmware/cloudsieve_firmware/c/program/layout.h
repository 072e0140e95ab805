/* How the shared area is divided. */
#ifndef LAYOUT_H
#define LAYOUT_H
#include "support.h"

/* Divides `spare` among the order's areas. The FPGA's queues come last. */
enum outcome lay_out_areas(struct order *order, struct area spare);

/* Takes whole lines of the cache from the start of `spare`, or all of it if it has too few. */
static inline struct area area_take(struct area *spare, double bytes)
{
    struct area taken = {spare->address, bytes < spare->bytes ? whole_lines(bytes) : spare->bytes};
    spare->address += taken.bytes;
    spare->bytes -= taken.bytes;
    return taken;
}

#endif
