#include "ranges.h"

uint32_t sum_of(const void *words, size_t size)
{
    uint32_t sum = 0;
    for (const uint32_t *word = words; size; size -= sizeof *word)
        sum += *word++;
    return sum;
}

bool same_bytes(const void *a, const void *b, size_t size)
{
    const uint8_t *left = a, *right = b;
    for (; size && *left++ == *right++; size--)
        ;
    return !size;
}

static uint32_t edges_up_to(const struct ranges *ranges, uint32_t offset)
{
    uint32_t low = 0, high = ranges->count;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (ranges->edges[middle] <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static uint32_t edge_or_end(const struct ranges *ranges, uint32_t number)
{
    return number < ranges->count ? ranges->edges[number] : UINT32_MAX;
}

bool ranges_try_mark(struct ranges *ranges, uint32_t start, uint32_t stop, bool inside)
{
    if (start >= stop)
        return true;
    uint32_t low = start ? edges_up_to(ranges, start - 1) : 0, high = edges_up_to(ranges, stop);
    uint32_t *edges = ranges->edges, added[2], count = 0;
    if (low % 2 != inside)
        added[count++] = start;
    if (high % 2 != inside)
        added[count++] = stop;
    uint32_t after = ranges->count - high, to = low + count;
    if (low > high || to + after > ranges->limit)
        return false;
    ranges->sum += sum_of(added, count * sizeof *added);
    ranges->sum -= sum_of(edges + low, (high - low) * sizeof *edges);
    for (uint32_t at = 0; to < high && at < after; at++)
        edges[to + at] = edges[high + at];
    for (uint32_t at = after; to > high && at--;)
        edges[to + at] = edges[high + at];
    memcpy(edges + low, added, count * sizeof *added);
    ranges->count = to + after;
    return true;
}

void ranges_mark(struct ranges *ranges, uint32_t start, uint32_t stop, bool inside)
{
    if (ranges_try_mark(ranges, start, stop, inside))
        return;
    uint32_t low = edges_up_to(ranges, start);
    ranges_try_mark(ranges, low ? ranges->edges[low - 1] : 0, edge_or_end(ranges, low), inside);
}

uint32_t ranges_gap(const struct ranges *ranges, uint32_t *start, uint32_t end)
{
    uint32_t next = edges_up_to(ranges, *start);
    if (next % 2)
        *start = edge_or_end(ranges, next++);
    uint32_t stop = min_u32(edge_or_end(ranges, next), end);
    return *start < stop ? stop - *start : 0;
}

uint32_t ranges_lack(const struct ranges *ranges, const struct stored_span *spans, unsigned count)
{
    uint32_t total = 0;
    for (; count--; spans++) {
        uint32_t start = spans->start, end = start + spans->size;
        for (uint32_t size; (size = ranges_gap(ranges, &start, end)); start += size)
            total += size;
    }
    return total;
}
