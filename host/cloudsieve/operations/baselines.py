"""Three simpler ways to fill a pass. Each sends in order of capture, over a perfect link."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from cloudsieve.ground.requests import merged
from cloudsieve.ground.rhb import has_pass_2, open_rhb
from cloudsieve.operations.ledger import unscreened
from cloudsieve.operations.queue import Queued, complete_rows
from cloudsieve_golden.downlink.layout import CRC_BYTES, DATA_HEAD_BYTES, ID_BYTES, PIECE_HEAD_BYTES
from cloudsieve_golden.formats.records import Kind

# Given a scene and a number of bytes: how many of those it takes, and the clear pixels they give.
Sending = Callable[[Queued, int], tuple[int, int]]
_FRAMING = DATA_HEAD_BYTES + PIECE_HEAD_BYTES + ID_BYTES + CRC_BYTES


def payload_bytes(capacity: int, packet_bytes: int) -> int:
    """What full packets carry. A baseline pays for no parity, and sends each header once."""
    packets, rest = divmod(capacity, packet_bytes)
    return packets * (packet_bytes - _FRAMING) + max(rest - _FRAMING, 0)


@dataclass
class Baseline:
    sending: Sending
    _finished: int = 0
    _bytes_of_next: int = 0
    _clear_of_next: int = 0

    def fill(self, taken: Sequence[Queued], payload: int) -> int:
        """Spend a pass on the scenes taken so far, and give the clear pixels that it adds."""
        added = 0
        while payload and self._finished < len(taken):
            offered = self._bytes_of_next + payload
            used, clear = self.sending(taken[self._finished], offered)
            added, payload = added + clear - self._clear_of_next, offered - used
            self._finished += bool(payload)
            self._bytes_of_next, self._clear_of_next = (0, 0) if payload else (used, clear)
        return added


def threshold_rule(scene: Queued, room: int) -> tuple[int, int]:
    """The paper's: drop above the limit, blank the rest, and send no previews."""
    with open_rhb(scene.path) as rhb:
        spans = merged(
            (offset, offset + size)
            for part in rhb.parts()
            if has_pass_2(part.header)
            for kind in set(Kind) - {Kind.PREVIEW}
            for offset, size in part.extents[kind].values()
        )
    held, used = [], 0
    for start, stop in spans:
        size = min(stop - start, room - used)
        held.append((start, start + size))
        used += size
    return used, scene.delivered(held) if used else 0


def compress_everything(scene: Queued, room: int) -> tuple[int, int]:
    """The same coder with no screening, and so no masks or previews."""
    ledger, used, clear = scene.ledger(), 0, 0.0
    with open_rhb(scene.path) as rhb:
        for part in map(rhb.part, rhb.segments):
            _, kinds, addresses, sizes = ledger.plain[ledger.plain[:, 0] == part.coding.part].T
            # The steps for a byte budget depend on the mask, so its records are scaled to fit.
            if 0 < (budget := part.header.capture.max_bytes) < sizes.sum():
                sizes = sizes * budget // sizes.sum()
            used += part.bytes_of(Kind.HEADER)
            arrived = (used + sizes.cumsum() <= room) & (kinds == Kind.PACKET)
            rows = complete_rows(unscreened(part.coding), set(addresses[arrived].tolist()))
            top = part.header.capture.extent.top
            clear += ledger.clear[:, top : top + part.coding.height][rows].sum(dtype=float)
            used += int(sizes.sum())
    return min(used, room), round(clear)


def raw(scene: Queued, room: int) -> tuple[int, int]:
    """Packed samples, row by row."""
    coding = scene.capture.coding
    row_bytes = -(-coding.width * coding.bands * coding.depth // 8)
    clear = scene.ledger().clear[:, : room // row_bytes].sum(dtype=float)
    return min(row_bytes * coding.height, room), round(clear)


BASELINES: dict[str, Sending] = {
    "threshold_rule": threshold_rule,
    "compress_everything": compress_everything,
    "raw": raw,
}
