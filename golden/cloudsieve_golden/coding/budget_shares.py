"""What each segment may spend of a byte budget, given the parts that are already in the file."""

from collections import Counter
from dataclasses import replace

from cloudsieve_golden.capture import Capture, PartKind
from cloudsieve_golden.formats import grids, parts
from cloudsieve_golden.formats.header import Header, Reason, Verdict, header_record
from cloudsieve_golden.formats.records import CRC_BYTES, HEAD_BYTES
from cloudsieve_golden.screening import cells


class Shares:
    """Take the parts in file order: fly each as `funded` gives it, then `spend` its size.

    Segments that a mission asked for each have the whole budget, less their regions. Otherwise
    they share one, so each gets a part of what is left.
    """

    def __init__(self, scene: Capture, segment_rows: int | None) -> None:
        self._rows = parts.segment_height(scene.coding.height, segment_rows)
        self._is_shared = not segment_rows
        self._file_bytes = 0
        self._region_bytes: Counter[int] = Counter()  # by the number of their segment

    def funded(self, part: Capture) -> Capture:
        """The part, with what it may spend as its ``max_bytes``."""
        if not part.max_bytes:
            return part
        own = part.max_bytes - self._region_bytes[part.extent.top // self._rows]
        return replace(part, max_bytes=max(self._share(part) if self._is_shared else own, 1))

    def spend(self, part: Capture, size: int) -> None:
        self._file_bytes += size
        if part.extent.kind is PartKind.REGION:
            self._region_bytes[part.extent.top // self._rows] += size

    def _share(self, part: Capture) -> int:
        """Each segment still to come has a floor, and what is left beyond those goes by rows."""
        rows_left, floor = part.coding.height + part.extent.bottom, self._floor(part)
        spare = part.max_bytes - self._file_bytes - floor * -(-rows_left // self._rows)
        return floor + min(spare, spare * part.coding.height // rows_left)

    def _floor(self, part: Capture) -> int:
        """A header, and the largest mask of a whole segment. A short one spends it on pixels."""
        coding = part.coding
        header = header_record(Header(part, Verdict(Reason.NO_MODEL, True, False, 0, 0, 0)))
        rows = cells.count(coding, self._rows) + 1
        records = -(-rows // grids.MASK_BLOCK_ROWS)
        across = -(-cells.count(coding, coding.width) // grids.BLOCK_COLUMNS)
        # A record has two bytes for each row, and may end in a byte for water.
        return len(header) + across * (2 * rows + records * (HEAD_BYTES + 1 + CRC_BYTES))
