"""Pass 2: the error bound, blanking, the colour transform, the wavelet and the coder."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from cloudsieve_golden.coding import error_bound, wavelet
from cloudsieve_golden.coding.packets import PACKET_ROOM, write_packet
from cloudsieve_golden.coding.parameters import (
    BLOCK_ROWS,
    Coding,
    Frame,
    Orientation,
    subband_index,
)
from cloudsieve_golden.formats import nodata, records
from cloudsieve_golden.formats.codestream import places
from cloudsieve_golden.formats.records import Kind, Place
from cloudsieve_golden.screening import cells

CellFlags = NDArray[np.bool_]


def encode(
    coding: Coding,
    pixels: Frame,
    blank_cells: CellFlags | None,
    cloud_cells: CellFlags | None = None,
) -> list[bytes]:
    """Every record of pass 2, in file order. Only a ``cloud_floor`` needs ``cloud_cells``."""
    found = [
        record
        for strip in range(len(coding.strips))
        for record in encode_strip(coding, pixels, blank_cells, strip, cloud_cells)
    ]
    return sorted(found, key=records.file_order)


def encode_strip(
    coding: Coding,
    pixels: Frame,
    blank_cells: CellFlags | None,
    strip: int,
    cloud_cells: CellFlags | None = None,
) -> list[bytes]:
    """The records of one strip. Strips are independent, and the kernels release the GIL."""
    columns = coding.strips[strip]
    samples = coding.read(pixels, columns)
    found = list(_no_data_records(coding, samples, strip))
    for band in range(len(coding.max_error)):
        samples[band] = error_bound.to_bins(coding, samples[band], band)
    if blank_cells is not None:
        values = np.array(coding.blank_values or [0], np.int32)[:, None, None]
        np.copyto(samples, values, where=cells.expand(coding, blank_cells, columns=columns))
    pyramid = wavelet.forward(to_components(coding, samples), coding.wavelet, coding.levels)
    if coding.cloud_floor and cloud_cells is not None:
        apply_cloud_floor(coding, pyramid, cells.expand(coding, cloud_cells, columns=columns))
    return found + list(packet_records(coding, pyramid, strip))


def apply_cloud_floor(
    coding: Coding, pyramid: list[wavelet.Plane], cloudy_pixels: NDArray[np.bool_]
) -> None:
    """Zero the small coefficients that sit on a cloudy pixel: a wider dead zone, in place."""
    for index, level in enumerate(pyramid):
        cloudy = cloudy_pixels[:: 1 << index, :: 1 << index]
        for orientation in list(Orientation)[index + 1 < coding.levels :]:
            subband = subband_index(index + 1, orientation)
            for band, coefficients in enumerate(wavelet.subband(level, orientation)):
                small = np.abs(coefficients) >> coding.dropped(band, subband) <= coding.cloud_floor
                coefficients *= ~(small & wavelet.subband(cloudy, orientation))


def to_components(coding: Coding, samples: NDArray[np.int32]) -> NDArray[np.int32]:
    """The level shift and, if it is on, the reversible colour transform."""
    components = samples - np.int32(coding.level_shift)
    if coding.colour_transform:
        first, green, third = components[:3]
        components[:3] = (first + 2 * green + third) >> 2, third - green, first - green
    return components


def to_samples(coding: Coding, components: NDArray[np.int32]) -> NDArray[np.int32]:
    """Undo `to_components`, clipping what lossy coding pushed out of range."""
    samples = components.copy()
    if coding.colour_transform:
        luma, third_less_green, first_less_green = components[:3]
        green = luma - ((third_less_green + first_less_green) >> 2)
        samples[:3] = first_less_green + green, green, third_less_green + green
    return np.clip(samples + np.int32(coding.level_shift), *coding.sample_range)


def blocks_at(
    coding: Coding, pyramid: list[wavelet.Plane], place: Place
) -> dict[int, tuple[wavelet.Plane, int]]:
    """The code-blocks of a packet by orientation, each with the planes that it drops."""
    level, blocks = coding.level_of(place.resolution), {}
    rows = slice(place.row * BLOCK_ROWS[level], (place.row + 1) * BLOCK_ROWS[level])
    for orientation in list(Orientation)[1:] if place.resolution else [Orientation.LL]:
        coefficients = wavelet.subband(pyramid[level - 1][place.band], orientation)[rows]
        if coefficients.size:
            dropped = coding.dropped(place.band, subband_index(level, orientation))
            blocks[int(orientation)] = coefficients, dropped
    return blocks


def packet_records(coding: Coding, pyramid: list[wavelet.Plane], strip: int) -> Iterator[bytes]:
    """A strip's packets, in RPCL order."""
    room = np.empty(PACKET_ROOM, np.uint8)
    dropped = np.array(coding.dropped_planes or np.zeros((coding.bands, coding.subbands), int))
    by_level = [
        dropped[:, [subband_index(level, orientation) for orientation in Orientation]].copy()
        for level in range(1, coding.levels + 1)
    ]
    planes = coding.planes
    for place in places(coding, strip):
        resolution, _, row, band = place
        level = coding.level_of(resolution)
        height = 2 * BLOCK_ROWS[level]
        rows = pyramid[level - 1][band, row * height : (row + 1) * height]
        start, end = write_packet(rows, not resolution, by_level[level - 1][band], planes, room)
        yield records.frame(Kind.PACKET, place.address, room[start:end].tobytes(), coding.part)


def _no_data_records(coding: Coding, samples: NDArray[np.int32], strip: int) -> Iterator[bytes]:
    if coding.fill is None:
        return
    for group in coding.groups:
        missing = samples[group] == coding.fill
        for row, top in enumerate(range(0, coding.height, nodata.ROWS)):
            payload = nodata.pack(missing[:, top : top + nodata.ROWS])
            address = Place(0, strip, row, group.start).address
            yield records.frame(Kind.NO_DATA, address, payload, coding.part)
