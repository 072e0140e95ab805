"""Holding a finished file against its byte budget."""

from collections import Counter

from cloudsieve.errors import BadInput
from cloudsieve.ground.rhb import Rhb
from cloudsieve.pipeline.data_take import DataTake
from cloudsieve_golden.capture import PartKind
from cloudsieve_golden.formats.records import Kind


def bytes_over_budget(take: DataTake, file: Rhb) -> int | None:
    """What an error bound or regions made the file take beyond its budget; None with no budget.

    Raises `BadInput` if the headers and the masks alone do not fit.
    """
    scene = take.capture
    if not scene.max_bytes:
        return None
    sizes: Counter[int] = Counter()
    needs: Counter[int] = Counter()
    for part in file.parts():
        capture = part.header.capture
        # The budget is each segment's only if the mission asked for segments.
        payer = take.segment_number(capture) if take.segment_rows else 0
        sizes[payer] += sum(map(part.bytes_of, Kind))
        if capture.extent.kind is PartKind.SEGMENT and not scene.has_bound:
            needs[payer] += part.bytes_of(Kind.HEADER) + part.bytes_of(Kind.MASK)
    if scene.max_bytes < (min_budget := max(needs.values(), default=0)):
        raise BadInput(
            f"{scene.scene_id}: the byte budget is too small for the header and the cloud "
            f"mask. The least that would do is --max-bytes {min_budget}"
        )
    return sum(max(size - scene.max_bytes, 0) for size in sizes.values())
