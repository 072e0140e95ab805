"""Holding a finished file against its byte budget."""

from collections import Counter

from cloudsieve.errors import BadInput
from cloudsieve.ground.rhb import Rhb
from cloudsieve.pipeline.job import Job
from cloudsieve_golden.formats.records import Kind


def bytes_over_budget(job: Job, file: Rhb) -> int | None:
    """What an error bound or regions made the file take beyond its budget; None with no budget.

    Raises `BadInput` if a segment's header and mask alone do not fit.
    """
    budget, height = job.capture.max_bytes, job.capture.coding.height
    if not budget:
        return None
    sizes: Counter[int] = Counter()
    min_budget = 0
    for part in file.parts():
        capture = part.header.capture
        # The budget is each segment's only if the mission asked for segments.
        sizes[job.segment_number(capture) if job.segment_rows else 0] += sum(
            map(part.bytes_of, Kind)
        )
        if capture.max_bytes:
            needed = part.bytes_of(Kind.HEADER) + part.bytes_of(Kind.MASK)
            shared_rows = capture.coding.height if job.segment_rows else height
            min_budget = max(min_budget, -(-needed * shared_rows // capture.coding.height))
    if budget < min_budget and not job.capture.coding.max_error:
        raise BadInput(
            f"{job.capture.scene_id}: the byte budget is too small for the header and the cloud "
            f"mask. The least that would do is --max-bytes {min_budget}"
        )
    return sum(max(size - budget, 0) for size in sizes.values())
