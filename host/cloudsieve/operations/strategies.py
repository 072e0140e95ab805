"""Four ways to fill a pass: ours, and the three that it is compared with."""

from collections import deque
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from cloudsieve.ground.downlink import link_bytes, most_that_fits
from cloudsieve.ground.requests import Range, merged
from cloudsieve.ground.rhb import Extents
from cloudsieve.mission import Link
from cloudsieve.operations.queue import Queued, complete_clear
from cloudsieve.operations.ranking import ranges_of, rank_packets
from cloudsieve_golden.header import Anomaly
from cloudsieve_golden.records import Kind

HEADS, PREVIEWS, PACKETS = "headers and masks", "previews", "packets"
ANOMALOUS = "anomalous scenes"


class Job(NamedTuple):
    scene: Queued
    start: int
    stop: int


class Tier(NamedTuple):
    """Jobs in order of priority, which may take up to ``share`` of a pass."""

    name: str
    jobs: deque[Job]
    share: float = 1.0


@dataclass
class Strategy:
    """``clear_in`` gives the clear pixels that some ranges of a scene's file deliver."""

    tiers: list[Tier]
    clear_in: Callable[[Queued, list[Range]], float]
    held: dict[Queued, list[Range]] = field(default_factory=dict)
    delivered: dict[Queued, float] = field(default_factory=dict)

    def put_first(self, scenes: Sequence[Queued], most: int) -> None:
        """Send the rest of the first ``most`` unfinished ``scenes`` ahead of all else."""
        if not scenes or not most:
            return
        if self.tiers[0].name != ANOMALOUS:
            self.tiers.insert(0, Tier(ANOMALOUS, deque()))
        first, *others = (tier.jobs for tier in self.tiers)
        begun = {job.scene for job in first}
        waiting = {job.scene for jobs in others for job in jobs}
        for scene in [scene for scene in scenes if scene in waiting][: most - len(begun)]:
            spans = [job[1:] for jobs in others for job in jobs if job.scene is scene]
            first.extend(Job(scene, *span) for span in merged(spans))
            for jobs in others:
                rest = [job for job in jobs if job.scene is not scene]
                jobs.clear()
                jobs.extend(rest)

    def fill(self, capacity: int, taken: Container[Queued], link: Link) -> list[tuple[str, Job]]:
        """Spend a pass of ``capacity`` bytes on the scenes ``taken`` so far; give what it sent."""
        sent, room = [], capacity
        for name, jobs, share in self.tiers:
            allowed, waiting = min(room, int(share * capacity)), []
            while jobs and (most := most_that_fits(link, allowed)):
                job = jobs.popleft()
                if job.scene not in taken:
                    waiting.append(job)
                    continue
                if job.stop - job.start > most:
                    jobs.appendleft(job._replace(start=job.start + most))
                    job = job._replace(stop=job.start + most)
                cost = link_bytes(link, job.stop - job.start)
                allowed, room = allowed - cost, room - cost
                self.held.setdefault(job.scene, []).append((job.start, job.stop))
                sent.append((name, job))
            jobs.extendleft(reversed(waiting))
        for scene in dict.fromkeys(job.scene for _, job in sent):
            self.delivered[scene] = self.clear_in(scene, self.held[scene])
        return sent

    @property
    def clear(self) -> int:
        return round(sum(self.delivered.values()))


def _jobs(
    scenes: Iterable[Queued],
    kinds: Iterable[Kind],
    extents: Callable[[Queued], Extents] = lambda scene: scene.extents,
) -> deque[Job]:
    return deque(
        Job(scene, *span)
        for scene in scenes
        for span in ranges_of([e for kind in kinds for e in extents(scene)[kind].values()])
    )


def _clear_in_screened(scene: Queued, held: list[Range]) -> float:
    return complete_clear(scene.coding, scene.extents, held, scene.ledger.unblanked)


def planned(queue: Sequence[Queued], link: Link) -> Strategy:
    """Headers and masks, previews within their share, then packets by clear pixels per byte."""
    parcels = [
        (scene, parcel)
        for scene in queue
        if scene.header.verdict.keep
        for parcel in rank_packets(scene.coding, scene.extents, scene.ledger.expected)
    ]
    parcels.sort(key=lambda item: -item[1].worth)
    packets = deque(Job(scene, *span) for scene, parcel in parcels for span in parcel.ranges)
    clearest_first = sorted(queue, key=lambda scene: scene.header.verdict.cloud_fraction or 0)
    previews = _jobs(clearest_first, [Kind.PREVIEW])
    tiers = [
        Tier(HEADS, _jobs(queue, [Kind.HEADER, Kind.MASK])),
        Tier(PREVIEWS, previews, link.preview_share),
        Tier(PACKETS, packets),
        Tier(PREVIEWS, previews),  # Only what the packets leave unused.
    ]
    return Strategy(tiers, _clear_in_screened)


def anomalous(queue: Sequence[Queued]) -> list[Queued]:
    """Strangest first. Of a run that became a health warning, one scene is enough to show why."""
    runs: list[list[Queued]] = []
    for scene in queue:
        if run := scene.header.verdict.anomaly_run:
            runs += [[]] if run == 1 or not runs else []
            runs[-1].append(scene)
    found = []
    for scenes in runs:
        spared = [each for each in scenes if each.header.verdict.anomaly is Anomaly.ANOMALOUS]
        found += spared if spared == scenes else spared[:1]
    return sorted(found, key=lambda scene: -scene.header.verdict.anomaly_score)


def threshold_rule(queue: Sequence[Queued]) -> Strategy:
    """The paper's: drop above the limit, blank the rest, and send them in order of capture."""
    kept = [scene for scene in queue if scene.header.verdict.keep]
    return Strategy([Tier(PACKETS, _jobs(kept, set(Kind) - {Kind.PREVIEW}))], _clear_in_screened)


def compress_everything(queue: Sequence[Queued]) -> Strategy:
    """The same coder with no screening, and so no masks or previews, in order of capture."""
    extents = cache(Queued.plain_extents)

    def clear_in(scene: Queued, held: list[Range]) -> float:
        return complete_clear(scene.coding, extents(scene), held, scene.ledger.clear)

    return Strategy([Tier(PACKETS, _jobs(queue, Kind, extents))], clear_in)


def raw(queue: Sequence[Queued]) -> Strategy:
    """Packed samples, row by row, in order of capture."""

    def row_bytes(scene: Queued) -> int:
        return -(-scene.coding.width * scene.coding.bands * scene.coding.depth // 8)

    def clear_in(scene: Queued, held: list[Range]) -> float:
        return float(scene.ledger.clear[:, : held[-1][1] // row_bytes(scene)].sum(dtype=float))

    jobs = deque(Job(scene, 0, row_bytes(scene) * scene.coding.height) for scene in queue)
    return Strategy([Tier(PACKETS, jobs)], clear_in)
