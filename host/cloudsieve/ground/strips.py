"""Decoding one strip of one part from whichever of its records arrived."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cloudsieve.ground.corruption import Flags as Flags
from cloudsieve.ground.corruption import check_rows, contradictions
from cloudsieve.ground.masks import CORRUPT, Mask, pixel_mask
from cloudsieve.ground.reach import due_resolutions, missing_resolutions, rows_reached
from cloudsieve.ground.rhb import Packets, RhbPart, no_data_places
from cloudsieve.ground.stock import Malformed, stock_decode
from cloudsieve.scenes.maps.geotiff import checksum
from cloudsieve_golden.coding import error_bound
from cloudsieve_golden.coding.parameters import BLOCK_ROWS, LANES, Coding
from cloudsieve_golden.formats import codestream, nodata
from cloudsieve_golden.formats.grids import CellClass
from cloudsieve_golden.formats.records import Place
from cloudsieve_golden.screening import cells


@dataclass(frozen=True)
class Strip:
    """A block of the scene's planes, in coded band order, with its first pixel at (top, left).

    Where ``missing`` is 0 the pixels are final, and where ``exact`` they are the original's.
    ``invalid`` marks each sample that has no data, was blanked, or of which nothing arrived.
    ``as_coded`` says that a stock decoder gives these very pixels from the strip's packets.
    """

    top: int
    left: int
    pixels: NDArray[Any]
    invalid: Flags
    mask: NDArray[np.uint8]
    missing: NDArray[np.uint8]
    exact: Flags
    as_coded: bool = False

    @property
    def rows(self) -> slice:
        return slice(self.top, self.top + self.mask.shape[0])

    @property
    def columns(self) -> slice:
        return slice(self.left, self.left + self.mask.shape[1])


def sample_type(coding: Coding) -> np.dtype[Any]:
    return np.dtype(f"{'i' if coding.signed else 'u'}{-(-coding.depth // 8)}")


def decode_strip(part: RhbPart, strip: int, resolutions: int | None = None) -> Strip:
    """The best picture of a strip; ``resolutions`` uses only that many, as a cut file would."""
    most = part.coding.levels + 1 if resolutions is None else resolutions
    try:
        return _decoded(part, strip, most)
    except Malformed:
        # The decoder does not say which packet it was, so the whole strip is in doubt.
        coarser = decode_strip(part, strip, most - 1)
        return _marked(coarser, np.ones(part.coding.height, np.bool_))


def _decoded(part: RhbPart, strip: int, resolutions: int) -> Strip:
    coding, found = part.coding, part.packets(strip)
    # imagecodecs wraps values that overshoot the range, so only exact strips go straight in.
    straight = coding.wavelet == "53" and not coding.drops_detail
    if straight and resolutions > coding.levels and all(found.payloads):
        columns = coding.strips[strip]
        shape = coding.height, columns.stop - columns.start
        stream = b"".join(codestream.tiled(coding, shape, [found.tile_body]))
        pixels, standard, lost = stock_decode(stream), True, list[Place]()
        rows = np.zeros(coding.height, np.uint8)
    else:
        packets, lost, rows = _arrived(coding, strip, found, resolutions)
        pixels, standard = _through_carrier(part, packets, strip, lost)
    passed, failed = check_rows(coding, strip, pixels, found.checksums, rows == 0)
    may_change = coding.max_error or coding.fill is not None or part.header.verdict.blanking
    as_decoded = checksum(pixels) if may_change else None
    for band in range(len(coding.max_error)):
        pixels[band] = error_bound.from_bins(coding, pixels[band], band)
    settled, belied = _settle(part, strip, pixels, rows, _unknown_rows(part, lost), passed)
    if failed.any() or belied.any():
        # Beside a proven fault, rows that cannot be checked are not to be trusted either.
        return _marked(settled, belied | failed.any() & (rows == 0) & ~passed)
    unchanged = not may_change or checksum(pixels) == as_decoded
    return replace(settled, as_coded=standard and unchanged)


def _marked(strip: Strip, corrupt_rows: Flags) -> Strip:
    strip.missing[corrupt_rows], strip.exact[corrupt_rows] = CORRUPT, False
    return replace(strip, as_coded=False)


def _arrived(
    coding: Coding, strip: int, found: Packets, resolutions: int
) -> tuple[dict[Place, bytes], list[Place], NDArray[np.uint8]]:
    """A strip's packets, its lost ones of resolution 0, and each row's missing resolutions."""
    due = due_resolutions(coding)
    places = [place for place in codestream.places(coding, strip) if place.resolution < due]
    packets = {
        place: payload
        for place, payload in zip(places, found.payloads, strict=False)
        if payload and place.resolution < resolutions
    }
    lost = [place for place in places if not place.resolution and place not in packets]
    if len(packets) == len(places):
        return packets, lost, np.zeros(coding.height, np.uint8)
    return packets, lost, missing_resolutions(coding, strip, {place.address for place in packets})


def _through_carrier(
    part: RhbPart, packets: Mapping[Place, bytes], strip: int, lost: list[Place]
) -> tuple[NDArray[Any], bool]:
    """Invert any wavelet, with the preview standing in for the ``lost`` low-pass packets.

    Also says whether plain 5/3 decoding, with no clipping, gives the same samples.
    """
    # Imported here because numba is slow to load, and a whole lossless 5/3 file needs none of it.
    from cloudsieve_golden.coding import colour, wavelet

    coding, columns = part.coding, part.coding.strips[strip]
    size = coding.height, columns.stop - columns.start
    if packets:
        components = stock_decode(codestream.carrier(coding, packets, strip))
    else:
        components = np.zeros((coding.surveyed_bands, *size), np.int32)
    standard = coding.wavelet == "53" and not lost
    if not standard:
        pyramid = wavelet.forward(components, "53", coding.levels)
        del components
        if lost:
            blanked = any(place.resolution for place in packets)
            guess = colour.to_components(coding, _low_pass_from_preview(part, strip, blanked))
            low_pass, rows = wavelet.subband(pyramid[-1], 0), BLOCK_ROWS[coding.levels]
            for place in lost:
                if place.band < len(guess):
                    window = place.band, slice(place.row * rows, (place.row + 1) * rows)
                    low_pass[window] = guess[window]
        components = wavelet.inverse(pyramid, coding.wavelet)
        del pyramid
    samples = colour.to_samples(coding, components)
    standard = standard and np.array_equal(colour.to_components(coding, samples), components)
    pixels = np.zeros((coding.bands, *size), sample_type(coding))
    pixels[: len(samples)] = samples
    return pixels, standard


def _low_pass_from_preview(part: RhbPart, strip: int, blanked: bool) -> NDArray[np.int32]:
    """A strip's cells as pass 2 would code them; ``blanked`` to suit the details that arrived."""
    coding, verdict = part.coding, part.header.verdict
    columns = coding.strips[strip]
    across = np.arange(columns.start >> coding.levels, cells.count(coding, columns.stop))
    down = np.arange(cells.count(coding, coding.height))
    preview, received = part.preview
    if not received.any():
        return np.zeros((len(preview), down.size, across.size), np.int32)
    mean = preview[:, received].mean(axis=1)[:, None, None]
    grid = np.where(received, preview, mean)
    for axis, wanted in ((2, across), (1, down)):
        before, share = np.divmod(wanted / verdict.preview_step, 1)
        near, far = (grid.take(before.astype(int) + i, axis, mode="clip") for i in (0, 1))
        grid = near + (far - near) * (share if axis == 2 else share[:, None])
    low_pass = np.rint(grid).astype(np.int32)
    for band in range(min(len(coding.max_error), len(low_pass))):
        low_pass[band] = error_bound.to_bins(coding, low_pass[band], band)
    if blanked and verdict.blanking:
        values = np.array(coding.blank_values[:LANES] or [0], np.int32)[:, None, None]
        np.copyto(low_pass, values, where=part.classes[: down.size, across] == CellClass.SURE_CLOUD)
    return low_pass


def _unknown_rows(part: RhbPart, lost: list[Place]) -> Flags:
    """For each band, the rows whose low-pass packet is lost with no preview to stand in for it."""
    coding = part.coding
    packet_rows = np.zeros((coding.bands, coding.packet_rows(0)), np.bool_)
    for place in lost:
        packet_rows[place.band, place.row] = place.band >= LANES or not part.preview[1].any()
    unknown = np.zeros((coding.bands, coding.height), np.bool_)
    for band in np.flatnonzero(packet_rows.any(axis=1)):
        unknown[band] = rows_reached(coding, 0, packet_rows[band])
    return unknown


def _settle(
    part: RhbPart,
    strip: int,
    pixels: NDArray[Any],
    rows: NDArray[np.uint8],
    unknown: Flags,
    passed: Flags,
) -> tuple[Strip, Flags]:
    """Put into ``pixels`` what the mask and the no-data records fix, and mark what is in doubt.

    Also gives the rows whose no-data record is wrong, by the rows that ``passed`` their checksums.
    """
    capture, coding, blanking = part.header.capture, part.coding, part.header.verdict.blanking
    columns = coding.strips[strip]
    mask = pixel_mask(capture, part.classes, blanking, columns)
    missing = np.repeat(rows[:, None], mask.shape[1], axis=1)
    blanked = mask == int(Mask.BLANKED)
    pixels[unknown] = coding.fill or 0
    if blanking:
        pixels *= ~blanked
        missing *= ~blanked
        if (unmasked := mask == Mask.NOT_RECEIVED).any():
            # Without its mask, a zero could be blanked cloud as well as a true sample.
            missing[unmasked & (missing == 0) & (~pixels.any(axis=0) | (not coding.lossless))] = 1
    invalid = np.zeros(pixels.shape, np.bool_)
    if blanking or unknown.any():
        invalid = blanked | unknown[:, :, None]
    absent, belied = _no_data(part, strip, pixels, mask, missing, passed)
    if absent is not None:
        invalid |= absent
        pixels[absent] = coding.fill
        lacking = absent.all(axis=0) if part.version == 1 else absent[:LANES].any(axis=0)
        mask[lacking] = Mask.NO_DATA
    if coding.fill is not None and (inexact := (rows > 0) | (not coding.lossless)).any():
        step_off_fill(coding, pixels, ~invalid & inexact[:, None])
    exact = (missing == 0) & ~blanked if coding.lossless else np.zeros_like(blanked)
    top, left = capture.extent.top, capture.extent.left + columns.start
    return Strip(top, left, pixels, invalid, mask, missing, exact), belied


def _no_data(
    part: RhbPart,
    strip: int,
    pixels: NDArray[Any],
    mask: NDArray[np.uint8],
    missing: NDArray[np.uint8],
    passed: Flags,
) -> tuple[Flags | None, Flags]:
    """Which samples have no data, or None if all have; and the rows whose record is wrong.

    Updates ``missing``.
    """
    coding, places = part.coding, no_data_places(part.coding, strip)
    arrived, absent = part.no_data(strip), None
    recorded, belied = np.ones(coding.height, np.bool_), np.zeros(coding.height, np.bool_)
    if len(arrived) < len(places) or any(arrived.values()):
        absent = np.zeros(pixels.shape, np.bool_)
        exact = (missing == 0) & (mask != Mask.BLANKED) & coding.lossless
        for place in places:
            rows = slice(place.row * nodata.ROWS, (place.row + 1) * nodata.ROWS)
            window = slice(place.band, place.band + LANES), rows
            if arrived.get(place):
                try:
                    absent[window] = nodata.unpack(arrived[place], *absent[window].shape)
                except ValueError:
                    belied[rows] = True
            elif place not in arrived:
                # Without the record, exact samples show it. For others, trust a cell with no data.
                recorded[rows] = False
                shown = pixels[window] == coding.fill
                absent[window] = np.where(exact[rows], shown, mask[rows] == Mask.NO_DATA)
        settled = recorded[:, None]
        if part.version == 1:  # There, a cell has no data only if no band has any.
            settled = settled | (mask == Mask.NO_DATA)
        missing[~settled & ~exact & (missing == 0)] = 1
        missing[settled & absent.all(axis=0)] = 0
    if places and passed.any():
        wrong = contradictions(coding, pixels, False if absent is None else absent)
        if part.header.verdict.blanking:
            wrong &= (mask != Mask.BLANKED) & (mask != Mask.NOT_RECEIVED)
        belied |= wrong.any(axis=1) & passed & recorded
    return absent, belied


def step_off_fill(coding: Coding, pixels: NDArray[Any], valid: Flags) -> None:
    """Keep an inexact sample that has data from reading as no data, by moving it one step."""
    if coding.fill is not None:
        step = -1 if coding.fill == coding.sample_range[1] else 1
        np.copyto(pixels, coding.fill + step, where=valid & (pixels == coding.fill))
