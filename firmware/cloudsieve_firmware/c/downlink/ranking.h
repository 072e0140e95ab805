/* Each block's key: the order in which a scene's owed bytes give the most clear ground a byte. */
#ifndef RANKING_H
#define RANKING_H
#include "table.h"

/* In pixels of the coded planes. */
struct wanted_area {
    uint32_t left, top, width, height;
};

/* Ranks a stale slot. With an `uplink`, its worth is kept until what was sent is confirmed. */
void rank_slot(struct table *table, uint32_t slot, bool uplink);
/* Ranks every stale slot. */
void rank_stale(struct table *table, bool uplink);
/* Gives `priority` to every block that a pixel of the area depends on; 0 clears every block's. */
void rank_request(struct table *table, uint32_t slot, const struct wanted_area *area,
                  unsigned priority);

#endif
