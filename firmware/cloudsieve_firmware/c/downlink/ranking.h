/* What the loaded scene's bytes are worth: the share of clear ground under them. */
#ifndef RANKING_H
#define RANKING_H
#include "state.h"

/* Fills in `entry`, and the scene's `lacking` and `cheapest`. False if the index is unreadable. */
bool rank_scene(struct queue *queue, struct entry *entry);

/* These are of the latest part and tile that scene_next gave. */
unsigned tile_key(const struct queue *queue);
unsigned preview_key(const struct scene *scene);
/* Whether a pixel of the wanted area may depend on the tile. */
bool needs_tile(const struct request_fields *wanted, const struct stored *stored);
/* Whether it has a pixel in these rows of the tile's strip, or within `reach` of them. */
bool meets_rows(const struct request_fields *wanted, const struct tile_head *tile, uint32_t top,
                uint32_t height, int reach);
/* How many of the part's leads go with a request. The preview goes only with the whole part. */
unsigned requested_leads(const struct request_fields *wanted, const struct tile_head *part);

static inline uint32_t lack_of(const struct ranges *ranges, const struct item *item)
{
    return ranges_lack(ranges, item->spans, item->head.spans);
}

#endif
