"""`calibrate`: column tables from dark and flat frames or from ordinary scenes, with a plot."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cloudsieve.errors import BadInput
from cloudsieve.files import check_outputs, marked, writing
from cloudsieve.mission import Mission
from cloudsieve.progress import Progress, silent
from cloudsieve.scenes.datasets.finding import PLOT_SUFFIX, scenes_in
from cloudsieve.scenes.frame_store import thin
from cloudsieve.scenes.reading.read import read_scene
from cloudsieve.scenes.reading.validity import sample_range
from cloudsieve.scenes.scene import Scene
from cloudsieve.scenes.sensor.column_estimates import Floats, from_frames, from_ground, strays
from cloudsieve.scenes.sensor.column_tables import Response, is_column_tables, write_responses

_GROUND_ROWS = 2048  # In all, for each band.
_MIN_GROUND_ROWS = 128
_ROWS_PER_BLOCK = 128
_MAX_SATURATED_SHARE = 0.05
_MAX_DEAD_SHARE = 0.1
# Frames that differ by less than these agree, however little noise they have.
_DARK_TOLERANCE = 0.001  # of the sensor's range
_FLAT_TOLERANCE = 0.02  # of the frame's level
_PLOT_SOFTWARE = "cloudsieve calibrate"

Paths = Sequence[Path | str]


@dataclass(frozen=True)
class BandFlaws:
    """The spreads are standard deviations over the live columns; the dark one is in samples."""

    name: str
    dark_spread: float
    gain_spread: float
    dead_columns: list[int]


@dataclass(frozen=True)
class Calibrated:
    """``left_out`` are the dark and flat frames that disagree with the others of their kind."""

    tables: Path
    plot: Path
    frames: int
    columns: int
    bands: list[BandFlaws]
    left_out: list[Path]


def calibrate(
    out: Path | str,
    *,
    scenes: Paths = (),
    dark: Paths = (),
    flat: Paths = (),
    mission: Mission | None = None,
    force: bool = False,
    progress: Progress = silent,
) -> Calibrated:
    """Write the column tables to ``out``, and their plot beside it.

    Give ``dark`` and ``flat`` frames, or else ordinary ``scenes``; each may be a folder of them.
    """
    out = Path(out)
    if bool(scenes) == bool(dark or flat):
        raise BadInput("give --dark and --flat frames, or else ordinary scenes, but not both")
    if out.suffix.lower() != ".csv":
        raise BadInput(f"--out names the tables' file, such as columns.csv, not {out}")
    ground, darks, flats = (
        [path for given in paths for path in scenes_in(Path(given))]
        for paths in (scenes, dark, flat)
    )
    frames = _Frames(mission or Mission(), len(ground + darks + flats), progress)
    plot = out.with_suffix(PLOT_SUFFIX)
    members = {plot.name: marked(_PLOT_SOFTWARE.encode()), out.name: is_column_tables}
    check_outputs(out.parent, members, inputs=ground + darks + flats, force=force)
    estimates = _from_ground(frames, ground) if ground else _from_frames(frames, darks, flats)
    responses = dict(zip(frames.names, estimates, strict=True))
    for name, response in responses.items():
        if (dead := np.count_nonzero(~response.live)) > max(_MAX_DEAD_SHARE * frames.width, 1):
            raise BadInput(
                f"{dead} of the {frames.width} columns of {name} seem dead. Flat frames must be "
                "evenly lit and well above the dark level, and scenes must show lit ground"
            )
    with writing(out.parent, members, inputs=frames.files, force=force) as drafts:
        write_responses(drafts / out.name, responses)
        _plot(drafts / plot.name, responses)
    bands = [
        BandFlaws(
            name,
            float(response.dark[response.live].std()),
            float(response.gain[response.live].std()),
            np.flatnonzero(~response.live).tolist(),
        )
        for name, response in responses.items()
    ]
    return Calibrated(out, plot, frames.count, frames.width, bands, frames.left_out)


class _Frames:
    """Reads frames on the sensor's own columns, and refuses any that differs from the first."""

    def __init__(self, mission: Mission, count: int, progress: Progress) -> None:
        # Calibration frames are often shorter than scenes, and the tables may not exist yet.
        changes: dict[str, Any] = {"band_offsets": (), "column_tables": None, "scale": None}
        if mission.camera.interleave != "band":
            changes["height"] = None
        self._mission = Mission(camera=mission.camera.model_copy(update=changes))
        self.count, self._done, self._progress = count, 0, progress
        self.names: list[str] = []
        self.files: list[Path] = []
        self.left_out: list[Path] = []
        self.width = self.depth = 0

    def read(self, paths: Sequence[Path]) -> Iterator[Scene]:
        for path in paths:
            self._progress("Reading frames", self._done / self.count)
            scene = read_scene(path, mission=self._mission, model_bands=())
            names = [
                scene.bands[b].name or f"band {at}" for at, b in enumerate(scene.file_order, 1)
            ]
            if len({name.lower() for name in names}) < len(names):
                raise BadInput(f"the bands of {path} need distinct names, not {', '.join(names)}")
            if self.names and (names, scene.width) != (self.names, self.width):
                raise BadInput(
                    f"{path} has {scene.width} columns of {', '.join(names)}, but "
                    f"{self.files[0]} has {self.width} of {', '.join(self.names)}"
                )
            self.names, self.width, self.depth = names, scene.width, scene.depth
            self.files += scene.files
            yield scene
            self._done += 1
            self._progress("Reading frames", self._done / self.count)

    def each_band(self, estimate: Callable[[int], Response]) -> list[Response]:
        responses = []
        for band in range(len(self.names)):
            self._progress("Fitting columns", band / len(self.names))
            responses.append(estimate(band))
        self._progress("Fitting columns", 1)
        return responses


def _saturated(scene: Scene, samples: NDArray[Any]) -> NDArray[np.bool_]:
    return np.asarray(samples == sample_range(scene.depth, samples.dtype)[-1])


def _column_means(frames: _Frames, paths: Sequence[Path]) -> tuple[Floats, Floats]:
    """Means and counts of valid samples, as (frames, bands in the file's order, columns)."""
    means, counts = [], []
    for scene in frames.read(paths):
        total, count = np.zeros((2, len(scene.bands), scene.width))
        saturated = np.zeros(len(scene.bands))
        for top in range(0, scene.height, _ROWS_PER_BLOCK):
            block = scene.pixels[:, top : top + _ROWS_PER_BLOCK, :][scene.file_order]
            valid = block != scene.fill
            total += block.sum(axis=1, where=valid)
            count += valid.sum(axis=1)
            saturated += _saturated(scene, block).sum(axis=(1, 2)) / (scene.height * scene.width)
        if saturated.max() > _MAX_SATURATED_SHARE:
            raise BadInput(
                f"{saturated.max():.0%} of {frames.names[saturated.argmax()]} in {scene.path} is "
                "saturated; take the frame again with less light"
            )
        # A dark column may hold nothing but 0, which is often the no-data value too.
        means.append((total / np.maximum(count, 1)).astype(np.float32))
        counts.append(count.astype(np.float32))
    return np.array(means), np.array(counts)


def _dark_levels(frames: _Frames, paths: Sequence[Path]) -> Floats:
    means, counts = _column_means(frames, paths)
    spoilt = strays(means, max(_DARK_TOLERANCE * (1 << frames.depth), 1))
    if spoilt.all():  # There is no majority, but stray light can only add.
        spoilt[means.mean(axis=(1, 2)).argmin()] = False
    frames.left_out += compress(paths, spoilt)
    return _pooled(means[~spoilt], counts[~spoilt])


def _flat_levels(frames: _Frames, paths: Sequence[Path], dark: Floats | None) -> Floats:
    means, counts = _column_means(frames, paths)
    signal = means - (0 if dark is None else dark)
    # Flats may differ in brightness, but not in shape.
    levels = np.abs(np.median(signal, axis=2, keepdims=True)).clip(min=1)
    spoilt = strays(signal / levels, _FLAT_TOLERANCE)
    if spoilt.all():
        raise BadInput(
            f"the flat frames {paths[0]} and {paths[1]} are not lit alike; "
            "remove the uneven one, or add more to outvote it"
        )
    frames.left_out += compress(paths, spoilt)
    return _pooled(means[~spoilt], counts[~spoilt])


def _pooled(means: Floats, counts: Floats) -> Floats:
    pooled: Floats = (means * counts).sum(axis=0, dtype=float) / counts.sum(axis=0).clip(min=1)
    return pooled


def _from_frames(frames: _Frames, darks: Sequence[Path], flats: Sequence[Path]) -> list[Response]:
    dark = _dark_levels(frames, darks) if darks else None
    flat = _flat_levels(frames, flats, dark) if flats else None

    def estimate(band: int) -> Response:
        levels = [None if means is None else means[band] for means in (dark, flat)]
        low, high = (0 if level is None else np.median(level) for level in levels)
        if flat is not None and high < low + 1:
            raise BadInput(
                f"the flat frames' level in {frames.names[band]} is {high:.0f}, which is not "
                f"above the dark level of {low:.0f}; are --dark and --flat the right way round?"
            )
        return from_frames(*levels)

    return frames.each_band(estimate)


def _from_ground(frames: _Frames, paths: Sequence[Path]) -> list[Response]:
    sampled = []
    for scene in frames.read(paths):
        rows = thin(scene.pixels, -(-scene.height * len(paths) // _GROUND_ROWS), 1)[
            scene.file_order
        ]
        unusable = (rows == scene.fill) | _saturated(scene, rows)
        sampled.append(np.ma.masked_array(rows, unusable))
    if (count := sum(rows.shape[1] for rows in sampled)) < _MIN_GROUND_ROWS:
        raise BadInput(f"the scenes have {count} lines in all; give at least {_MIN_GROUND_ROWS}")

    def estimate(band: int) -> Response:
        planes = [rows[band].astype(np.float32).filled(np.nan) for rows in sampled]
        return from_ground(np.concatenate(planes))

    return frames.each_band(estimate)


def _plot(path: Path, responses: Mapping[str, Response]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 0.9 + 1.2 * len(responses)), layout="constrained")
    rows = figure.subplots(len(responses), 2, sharex=True, squeeze=False)
    for (name, response), pair in zip(responses.items(), rows, strict=True):
        for axes, values in zip(pair, (response.dark, response.gain), strict=True):
            axes.plot(np.where(response.live, values, np.nan), linewidth=0.6)
            for column in np.flatnonzero(~response.live):
                axes.axvline(column, color="crimson", linewidth=0.8)
        pair[0].set_ylabel(name, parse_math=False)
    for top, bottom, title in zip(
        rows[0], rows[-1], ("Dark level, in samples", "Gain"), strict=True
    ):
        top.set_title(title)
        bottom.set_xlabel("Column (red: dead)")
    figure.savefig(path, dpi=100, metadata={"Software": _PLOT_SOFTWARE})
