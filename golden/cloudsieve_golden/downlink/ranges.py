"""A set of bytes of a file, in bounded memory."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable

Span = tuple[int, int]  # From a start up to, but not including, a stop.
_BEYOND_ANY_FILE = 0xFFFF_FFFF


class Ranges:
    """``edges`` has each range's start and stop, in order."""

    def __init__(self, max_ranges: int, edges: Iterable[int] = ()) -> None:
        self.max_edges, self.edges = 2 * max_ranges, list(edges)

    @property
    def crowded(self) -> bool:
        return 4 * len(self.edges) > 3 * self.max_edges

    def mark(self, start: int, stop: int, inside: bool, *, widen: bool = True) -> None:
        """With no room for more edges, the span is widened to those around it, or else ignored."""
        edges = self.edges
        low, high = bisect_left(edges, start), bisect_right(edges, stop)
        new = [edge for edge, at in ((start, low), (stop, high)) if at % 2 != inside]
        if start < stop and len(edges) - (high - low) + len(new) <= self.max_edges:
            edges[low:high] = new
        elif start < stop and widen:
            after = edges[low] if low < len(edges) else _BEYOND_ANY_FILE
            self.mark(edges[low - 1] if low else 0, after, inside)

    def gaps(self, start: int, stop: int) -> list[Span]:
        """What the set lacks of a span."""
        low, high = bisect_right(self.edges, start), bisect_left(self.edges, stop)
        cuts = [start, *self.edges[low:high], stop][low % 2 :]
        return list(zip(cuts[::2], cuts[1::2], strict=False)) if start < stop else []

    def lacks(self, spans: Iterable[Span]) -> int:
        """The bytes of their `gaps`. Ranking asks this of every span, so none is listed."""
        edges, total = self.edges, 0
        for start, stop in spans:
            at, end = bisect_right(edges, start), bisect_left(edges, stop)
            while at < end:
                total += 0 if at % 2 else edges[at] - start
                start, at = edges[at], at + 1
            total += 0 if at % 2 else stop - start
        return total
