"""What is published of a scene: its planes made into one picture, a block at a time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, groupby, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cloudsieve.ground.assembly import scene_strips
from cloudsieve.ground.masks import Mask, pixel_mask
from cloudsieve.ground.rhb import Rhb
from cloudsieve.ground.strips import Flags, Strip, sample_type
from cloudsieve.publishing.columns import DEAD_REACH, Columns
from cloudsieve.publishing.mosaic import colour_planes, in_colour
from cloudsieve.scenes.maps.georeference import Georeference
from cloudsieve.scenes.scene import Description
from cloudsieve_golden.coding.parameters import Coding
from cloudsieve_golden.formats.records import Kind
from cloudsieve_golden.screening import cells

_HALO = DEAD_REACH + 1  # A mosaic's colours reach one column further.


class Block(NamedTuple):
    """``top``, ``left`` and the mask's two bands are in the planes' pixels, half a mosaic's."""

    top: int
    left: int
    samples: NDArray[Any]
    valid: Flags
    mask: NDArray[np.uint8]


@dataclass(frozen=True)
class Rendering:
    """``planes`` and ``coding`` give the mask's layout, and ``picture`` that of the samples."""

    planes: Description
    coding: Coding
    picture: Description
    blocks: Iterable[Block]
    is_preview: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        scale = self.planes.geometry.scale
        return scale * self.coding.height, scale * self.coding.width


def rendering_of(rhb: Rhb, about: Description, columns: Columns | None) -> Rendering | None:
    """None until some pixels or some of a preview have arrived."""
    if not any(part.extents[Kind.PACKET] for part in rhb.parts()):
        return _preview(rhb, about)
    planes = colour_planes(about) if about.bayer else range(len(about.bands))
    return Rendering(about, rhb.coding, _of_planes(about, planes), _blocks(rhb, about, columns))


def _of_planes(about: Description, planes: Sequence[int]) -> Description:
    """Some of the planes as an aligned picture. Bands keep the order of the user's file."""
    order = list(planes) if about.bayer else [at for at in about.file_order if at in planes]
    if declared := about.declared:
        scales = tuple(declared.scales[at] for at in planes)
        declared = replace(
            declared, scales=scales, offsets=tuple(declared.offsets[at] for at in planes)
        )
    bands = tuple(replace(about.bands[at], position=order.index(at)) for at in planes)
    return replace(about, bands=bands, declared=declared, bayer=None, band_offsets=())


def _blocks(rhb: Rhb, about: Description, columns: Columns | None) -> Iterator[Block]:
    coding, headers = rhb.coding, (rhb.headers[number] for number in rhb.segments)
    omitted = {each.capture.extent.top: each.coding.omitted_resolutions for each in headers}
    for strip, own in _widened(scene_strips(rhb), _HALO if columns or about.bayer else 0):
        samples, valid = strip.pixels, ~strip.invalid
        _hide_wrapped(valid, about, coding, np.r_[strip.rows], np.r_[strip.columns])
        if columns:
            # Stripes lie in the detail. Where none is sent, the tables would add them.
            sharp = (strip.missing < coding.levels) & (omitted.get(strip.top, 0) < 2) | strip.exact
            columns.correct(samples, valid, strip.left, sharp, coding.sample_range)
        kept = own
        if about.bayer:
            colours, valid = in_colour(about, samples, valid)
            samples = np.rint(colours).clip(*coding.sample_range).astype(samples.dtype)
            kept = slice(2 * own.start, 2 * own.stop)
        mask = np.stack([strip.mask[:, own], strip.missing[:, own]])
        yield Block(strip.top, strip.left + own.start, samples[..., kept], valid[..., kept], mask)


def _widened(strips: Iterable[Strip], halo: int) -> Iterator[tuple[Strip, slice]]:
    """Each strip with so many columns of its neighbours, and where its own columns then lie."""
    for _, row in groupby(strips, lambda strip: strip.top):
        before: list[Strip] = []
        for strip, after in pairwise(chain(row, [None])):
            assert strip
            lead = sum(each.mask.shape[1] for each in before)
            pieces = [*before, strip, *([_cut(after, slice(halo))] if after else [])]
            joined: dict[str, Any] = {
                name: np.concatenate([vars(piece)[name] for piece in pieces], -1)
                for name in _ARRAYS
            }
            width = strip.mask.shape[1]
            yield replace(strip, left=strip.left - lead, **joined), slice(lead, lead + width)
            before = [_cut(strip, slice(width - halo, width))]


_ARRAYS = ("pixels", "invalid", "mask", "missing", "exact")


def _cut(strip: Strip, columns: slice) -> Strip:
    return replace(strip, **{name: vars(strip)[name][..., columns].copy() for name in _ARRAYS})


def _hide_wrapped(
    valid: Flags, about: Description, coding: Coding, rows: NDArray[Any], columns: NDArray[Any]
) -> None:
    """Where a band did not see the ground, its plane holds samples from the opposite edge."""
    for flags, (lines, shift) in zip(valid, about.band_offsets, strict=False):
        flags[(rows + lines) // coding.height != 0] = False
        flags[:, (columns + shift) // coding.width != 0] = False


def _preview(rhb: Rhb, about: Description) -> Rendering | None:
    """The segments' previews, on one grid. A short last segment's may be finer than that."""
    coding = rhb.coding
    steps = [rhb.headers[number].verdict.preview_step for number in rhb.segments]
    pitch = max([1, *steps]) << coding.levels
    rows, columns = np.arange(0, coding.height, pitch), np.arange(0, coding.width, pitch)
    samples = np.zeros((coding.surveyed_bands, rows.size, columns.size), sample_type(coding))
    valid = np.zeros(samples.shape, np.bool_)
    mask = np.empty((2, rows.size, columns.size), np.uint8)
    mask[0], mask[1] = Mask.NOT_RECEIVED, coding.levels + 1
    for part in map(rhb.part, rhb.segments):
        capture, own_pitch = part.header.capture, part.header.verdict.preview_step << coding.levels
        within = (rows - capture.extent.top) // part.coding.height == 0
        own_rows = rows[within] - capture.extent.top
        mask[0, within] = pixel_mask(capture, part.classes, False, slice(0, None, pitch))[own_rows]
        if own_pitch:
            values, received = part.preview
            down, across = np.ix_(
                np.minimum((own_rows + own_pitch // 2) // own_pitch, received.shape[0] - 1),
                np.minimum((columns + own_pitch // 2) // own_pitch, received.shape[1] - 1),
            )
            samples[:, within], valid[:, within] = values[:, down, across], received[down, across]
    if not valid.any():
        return None
    valid &= mask[0] != Mask.NO_DATA
    _hide_wrapped(valid, about, coding, rows, columns)
    centre, scale = (1 << coding.levels) / 2 - cells.lead(coding), about.geometry.scale
    place = _coarser(about.georeference, scale * pitch, scale * (centre - pitch / 2))
    planes = colour_planes(about) if about.bayer else list(range(len(samples)))
    picture = replace(_of_planes(about, planes), georeference=place)
    block = Block(0, 0, samples[planes], valid[planes], mask)
    small = replace(coding, height=rows.size, width=columns.size)
    return Rendering(picture, small, picture, [block], is_preview=True)


def _coarser(place: Georeference, pitch: int, corner: float) -> Georeference:
    """The georeference of pixels ``pitch`` times as wide, which start at ``corner`` each way."""
    coarse = dict(place)
    if "transform" in place:
        a, b, c, d, e, f = place["transform"]
        origin = c + (a + b) * corner, f + (d + e) * corner
        coarse["transform"] = [a * pitch, b * pitch, origin[0], d * pitch, e * pitch, origin[1]]
    if "gcps" in place:
        coarse["gcps"] = [
            [(row - corner) / pitch, (column - corner) / pitch, *rest]
            for row, column, *rest in place["gcps"]
        ]
    if rpcs := place.get("rpcs"):
        coarse["rpcs"] = dict(rpcs)
        for axis in ("line", "samp"):  # RPCs count from the first pixel's centre.
            coarse["rpcs"][f"{axis}_off"] = (rpcs[f"{axis}_off"] + 0.5 - corner) / pitch - 0.5
            coarse["rpcs"][f"{axis}_scale"] = rpcs[f"{axis}_scale"] / pitch
    return coarse
