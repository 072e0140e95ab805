"""The step, the error bound, the byte budget and a region, beside JPEG-LS and OpenJPEG."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cloudsieve.benchmarks.lossy_codecs import Coded, Flown, flown, jpeg_ls, openjpeg, psnr
from cloudsieve.errors import BadInput
from cloudsieve.files import check_outputs, marked, writing_file
from cloudsieve.ground.masks import Mask
from cloudsieve.mission import Mission
from cloudsieve.progress import Progress, silent
from cloudsieve.scenes import Scene, capture_of, read_scene
from cloudsieve_golden.coding import gains

RATES = (1.0, 2.0)  # bits a sample, at which the step is compared
BUDGET_RATES = (0.25, 0.5, 1.0, 2.0, 4.0)
BOUNDS = (1, 2, 4, 8, 16, 32)
REGION_SIDE = 100
MIN_SIDE, MAX_SAMPLES = 64, 1 << 25  # The peers hold a whole scene, and are run a dozen times.
_PEER_RATES = (0.7, 1.4, 3.0)  # Besides those of the budgets.
_PLOT_TITLE = "cloudsieve bench lossy"
_IS_PLOT = marked(_PLOT_TITLE.encode())
Curve = list[tuple[float, float]]  # (bits a sample, PSNR in dB), rising


@dataclass(frozen=True)
class Point:
    """The first two errors are on clear ground. ``psnr`` is None where that is exact."""

    bits_a_sample: float
    psnr: float | None
    max_error: int
    max_error_in_region: int


@dataclass(frozen=True)
class BudgetResult:
    """``gain`` is in dB over OpenJPEG's file of the same size, on clear ground."""

    used: float
    runs: int
    lossless: bool
    gain: float | None


@dataclass(frozen=True)
class Comparison:
    """``ours`` is the step's codestream and ``openjpeg`` its peer, both over the whole scene.

    ``extra`` is how much larger that codestream is than OpenJPEG's file of the same PSNR, and
    ``framed_extra`` is the same for the whole `.rhb`. Both are taken at our point nearest each of
    `RATES`, and are None where lossless coding is already smaller than that rate.
    ``bound_extra`` is how much larger the `.rhb` is than JPEG-LS's files of the same bound.
    ``curves`` has every coder's points, by name; ours are whole `.rhb` files.
    """

    scene: str
    ours: Curve
    openjpeg: Curve
    extra: dict[float, float | None]
    framed_extra: dict[float, float | None]
    bound_extra: dict[int, float]
    budgets: dict[float, BudgetResult]
    curves: dict[str, list[Point]]


def compare_lossy(
    scenes: Sequence[Path],
    *,
    plot: Path | None = None,
    force: bool = False,
    progress: Progress = silent,
) -> list[Comparison]:
    if plot:
        if plot.suffix.lower() not in (".png", ".svg", ".pdf"):
            raise BadInput(f"--plot must name a .png, .svg or .pdf file, not {plot}")
        check_outputs(plot.parent, {plot.name: _IS_PLOT}, inputs=scenes, force=force)
    found = []
    for done, path in enumerate(scenes):
        progress("Coding", done / len(scenes))
        found.append(_Trial(read_scene(path)).compare(path.stem))
    progress("Coding", 1)
    if plot:
        from cloudsieve.benchmarks.lossy_plot import draw  # matplotlib is slow to load

        with writing_file(plot, _IS_PLOT, inputs=scenes, force=force) as draft:
            draw([(each.scene, each.curves) for each in found], draft, _PLOT_TITLE)
    return found


class _Trial:
    """One scene under the defaults, so that every coder is given the same pixels."""

    def __init__(self, scene: Scene) -> None:
        self.scene, self.coding = scene, capture_of(scene).coding
        sides, samples = (scene.height, scene.width), scene.height * scene.width * len(scene.bands)
        if min(sides) < MIN_SIDE or samples > MAX_SAMPLES:
            raise BadInput(
                f"{scene.name} is {scene.width} x {scene.height}; this benchmark takes sides of at "
                f"least {MIN_SIDE} pixels, and at most {MAX_SAMPLES:,} samples"
            )
        self.pixels: NDArray[Any] = np.asarray(scene.pixels[:, :, :])
        self.clear = self.fly().mask == Mask.CLEAR
        side = min(REGION_SIDE, min(sides) // 8)
        top, left = ((each - side) // 2 for each in sides)
        self.region = f"{left},{top},{side},{side}"
        self.region_window = slice(top, top + side), slice(left, left + side)

    def fly(self, *regions: str, **options: Any) -> Flown:
        return flown(self.scene, Mission().override(**options).with_regions(*regions))

    def bytes_at(self, rate: float) -> int:
        return int(rate * self.pixels.size / 8)

    def point(self, coded: Coded) -> Point:
        errors = np.abs(coded.decoded.astype(np.int32) - self.pixels).max(axis=0)
        return Point(
            coded.bits_a_sample,
            psnr(self.coding, self.pixels, coded, self.clear),
            int(errors[self.clear].max(initial=0)),
            int(errors[self.region_window].max()),
        )

    def compare(self, name: str) -> Comparison:
        curves: dict[str, list[Point]] = defaultdict(list)
        streams: Curve = []
        framed: Curve = []
        peer: Curve = []

        def note(coder: str, coded: Coded) -> Point:
            curves[coder].append(self.point(coded))
            return curves[coder][-1]

        def note_openjpeg(size: int) -> Point:
            coded = openjpeg(self.coding, self.pixels, size)
            if whole := psnr(self.coding, self.pixels, coded):
                peer.append((coded.bits_a_sample, whole))
            return note("OpenJPEG 5/3", coded)

        for stepped in self._steps():
            note("--step", stepped)
            if whole := psnr(self.coding, self.pixels, stepped):
                streams.append((8 * stepped.codestream_bytes / self.pixels.size, whole))
                framed.append((stepped.bits_a_sample, whole))
        bound_extra, budgets = {}, {}
        for bound in BOUNDS:
            ours = note("--max-error", self.fly(max_error=bound))
            theirs = note("JPEG-LS", jpeg_ls(self.pixels, bound))
            bound_extra[bound] = round(ours.bits_a_sample / theirs.bits_a_sample - 1, 3)
        for rate in BUDGET_RATES:
            spent = self.fly(max_bytes=self.bytes_at(rate))
            ours, theirs = note("--max-bytes", spent), note_openjpeg(spent.size)
            gain = ours.psnr - theirs.psnr if ours.psnr and theirs.psnr else None
            used = spent.size / self.bytes_at(rate)
            budgets[rate] = BudgetResult(used, spent.budget_runs, spent.lossless, gain)
            note("--max-bytes --region", self.fly(self.region, max_bytes=self.bytes_at(rate)))
        for rate in _PEER_RATES:
            note_openjpeg(self.bytes_at(rate))
        for points in curves.values():
            points.sort(key=attrgetter("bits_a_sample"))
        streams, framed, peer = sorted(streams), sorted(framed), sorted(peer)
        extra, rhb_extra = (
            {at: _extra(own, peer, at) for at in RATES} for own in (streams, framed)
        )
        return Comparison(name, streams, peer, extra, rhb_extra, bound_extra, budgets, dict(curves))

    def _steps(self) -> Iterator[Flown]:
        """A third of an octave apart, until the file is smaller than the smallest budget."""
        steps = 2 ** np.arange(1.5, self.coding.depth, 1 / 3)
        for step in {gains.quantised(self.coding, each): each for each in steps}.values():
            yield (stepped := self.fly(step=float(step)))
            if stepped.bits_a_sample < BUDGET_RATES[0]:
                return


def _extra(ours: Curve, peer: Curve, near: float) -> float | None:
    rates, psnrs = np.array(peer).reshape(-1, 2).T
    matched = [point for point in ours if peer and psnrs[0] <= point[1] <= psnrs[-1]]
    rate, own = min(matched, key=lambda point: abs(point[0] - near), default=(0.0, 0.0))
    if abs(rate - near) > near / 3:
        return None
    return round(rate / float(np.interp(own, psnrs, rates)) - 1, 3)
