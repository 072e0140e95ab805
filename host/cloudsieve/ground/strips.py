"""Decoding one strip from whichever of its records arrived."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cloudsieve.errors import BadInput
from cloudsieve.ground.masks import Mask, pixel_mask
from cloudsieve.ground.reach import missing_resolutions
from cloudsieve.ground.rhb import RhbFile, no_data_places
from cloudsieve.ground.stock import stock_decode
from cloudsieve_golden import cells, codestream, nodata
from cloudsieve_golden.coding import BLOCK_ROWS, Coding
from cloudsieve_golden.grids import CellClass
from cloudsieve_golden.records import Kind, Place


@dataclass(frozen=True)
class Strip:
    """``pixels`` are in coded band order. Where ``missing`` is 0 they are final.

    ``as_coded`` says that a stock decoder gives these very pixels from the strip's packets.
    """

    columns: slice
    pixels: NDArray[Any]
    mask: NDArray[np.uint8]
    missing: NDArray[np.uint8]
    as_coded: bool


def sample_type(coding: Coding) -> np.dtype[Any]:
    return np.dtype(f"{'i' if coding.signed else 'u'}{-(-coding.depth // 8)}")


def decode_strip(file: RhbFile, strip: int, resolutions: int | None = None) -> Strip:
    """The best picture of a strip; ``resolutions`` uses only that many, as a cut file would."""
    coding = file.coding
    places = list(codestream.places(coding, strip))
    wanted = (place for place in places if resolutions is None or place.resolution < resolutions)
    packets = file.payloads(Kind.PACKET, wanted)
    rows = missing_resolutions(coding, strip, {place.address for place in packets})
    try:
        # imagecodecs wraps values that overshoot the range, so only exact strips go straight in.
        if coding.wavelet == "53" and coding.lossless and len(packets) == len(places):
            stream = codestream.strip_codestream(coding, packets, strip)
            coded, standard = stock_decode(stream), True
        else:
            lost = [place for place in places if not place.resolution and place not in packets]
            coded, standard = _through_carrier(file, packets, strip, lost)
        pixels = coded.copy()
        mask, missing = _settle(file, strip, pixels, rows)
    except ValueError as error:
        raise BadInput(
            f"{file.name}: the records of strip {strip} pass their CRC but do not decode ({error})"
        ) from None
    as_coded = standard and np.array_equal(coded, pixels)
    return Strip(coding.strips[strip], pixels, mask, missing, as_coded)


def _through_carrier(
    file: RhbFile, packets: Mapping[Place, bytes], strip: int, lost: list[Place]
) -> tuple[NDArray[Any], bool]:
    """Invert any wavelet, with the preview standing in for the ``lost`` low-pass packets.

    Also says whether plain 5/3 decoding, with no clipping, gives the same samples.
    """
    # Imported here because numba is slow to load, and a whole lossless 5/3 file needs none of it.
    from cloudsieve_golden import encoder, wavelet

    coding = file.coding
    components = stock_decode(codestream.carrier(coding, packets, strip))
    standard = coding.wavelet == "53" and not lost
    if not standard:
        pyramid = wavelet.forward(components, "53", coding.levels)
        del components
        if lost:
            blanked = any(place.resolution for place in packets)
            guess = encoder.to_components(coding, _low_pass_from_preview(file, strip, blanked))
            low_pass, rows = wavelet.subband(pyramid[-1], 0), BLOCK_ROWS[coding.levels]
            for place in lost:
                window = place.band, slice(place.row * rows, (place.row + 1) * rows)
                low_pass[window] = guess[window]
        components = wavelet.inverse(pyramid, coding.wavelet)
        del pyramid
    samples = encoder.to_samples(coding, components)
    standard = standard and np.array_equal(encoder.to_components(coding, samples), components)
    return samples.astype(sample_type(coding)), standard


def _low_pass_from_preview(file: RhbFile, strip: int, blanked: bool) -> NDArray[np.int32]:
    """A strip's cells, interpolated from the preview; ``blanked`` to suit pass 2's details."""
    coding, verdict = file.coding, file.header.verdict
    columns = coding.strips[strip]
    across = np.arange(columns.start >> coding.levels, cells.count(coding, columns.stop))
    down = np.arange(cells.count(coding, coding.height))
    preview, received = file.preview
    if not received.any():
        return np.zeros((coding.bands, down.size, across.size), np.int32)
    mean = preview[:, received].mean(axis=1)[:, None, None]
    grid = np.where(received, preview, mean)
    for axis, wanted in ((2, across), (1, down)):
        before, part = np.divmod(wanted / verdict.preview_step, 1)
        near, far = (grid.take(before.astype(int) + i, axis, mode="clip") for i in (0, 1))
        grid = near + (far - near) * (part if axis == 2 else part[:, None])
    if blanked and verdict.blanking:
        grid *= file.classes[:, across] != CellClass.SURE_CLOUD
    return np.rint(grid).astype(np.int32)


def _settle(
    file: RhbFile, strip: int, pixels: NDArray[Any], rows: NDArray[np.uint8]
) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """Put into ``pixels`` what the mask and the no-data records fix; give both mask bands."""
    coding, verdict, columns = file.coding, file.header.verdict, file.coding.strips[strip]
    mask = pixel_mask(coding, file.classes, verdict.blanking, columns)
    missing = np.repeat(rows[:, None], mask.shape[1], axis=1)
    if verdict.blanking:
        blanked = mask == Mask.BLANKED
        np.copyto(pixels, 0, where=blanked)
        missing[blanked] = 0
        if (unknown := mask == Mask.NOT_RECEIVED).any():
            # Without its mask, a zero could be blanked cloud as well as a true sample.
            missing[unknown & (missing == 0) & (~pixels.any(axis=0) | (not coding.lossless))] = 1
    if coding.fill is not None:
        arrived = file.payloads(Kind.NO_DATA, no_data_places(coding, strip))
        for place in no_data_places(coding, strip):
            part = slice(place.row * nodata.ROWS, (place.row + 1) * nodata.ROWS)
            if place in arrived:
                mask[part][nodata.unpack(arrived[place], *mask[part].shape)] = Mask.NO_DATA
                continue
            # Without the record, only exact samples can show that a pixel had no data.
            exact = (missing[part] == 0) & (mask[part] != Mask.BLANKED) & coding.lossless
            mask[part][exact & coding.missing(pixels[:, part])] = Mask.NO_DATA
            missing[part][~exact & (missing[part] == 0)] = 1
        absent = mask == Mask.NO_DATA
        if not coding.lossless:
            step_off_fill(coding, pixels, ~absent & (mask != Mask.BLANKED))
        np.copyto(pixels, coding.fill, where=absent)
        missing[absent] = 0
    return mask, missing


def step_off_fill(coding: Coding, pixels: NDArray[Any], valid: NDArray[np.bool_]) -> None:
    """Keep lossy coding from turning a valid pixel into no data, by moving it one step."""
    if coding.fill is not None:
        step = -1 if coding.fill == coding.sample_range[1] else 1
        np.copyto(pixels, coding.fill + step, where=valid & coding.missing(pixels))
