"""Generated scenes as a pushbroom imager and a Bayer camera would write them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cloudsieve.mission import CAMERAS
from cloudsieve.scenes.sensor.column_tables import Response
from cloudsieve.scenes.synthetic.landscape import generate_scene

_GENERATED_UNIT = 1e-4
_FULL_SCALE = 1.1  # The reflectance that fills the sensor's range.
_GAIN_SPREAD = 0.03
_DARK_SPREAD = 0.002  # Of the sensor's range.
_NIR_SHARES = (0.3, 0.6, 0.85)  # The red-edge bands are mixtures of red and near infrared.


@dataclass(frozen=True)
class Recording:
    """A raw frame, the mission keys that describe it, and its true column responses."""

    data: bytes
    keys: dict[str, Any]
    responses: dict[str, Response] = field(default_factory=dict)


def flawed_response(width: int, depth: int, rng: np.random.Generator) -> Response:
    """Columns whose gains differ by 3%, with dark stripes, and one that is dead."""
    dark = rng.normal(0, _DARK_SPREAD * (1 << depth), width)
    gain = 1 / rng.normal(1, _GAIN_SPREAD, width)
    gain[rng.integers(width)] = 0
    return Response(dark - dark[gain > 0].mean(), gain)


def through_columns(
    signal: NDArray[Any], responses: Sequence[Response], depth: int
) -> NDArray[np.uint16]:
    """What a detector with these columns records of (bands, lines, columns)."""
    samples = np.zeros(signal.shape, np.uint16)
    for plane, light, response in zip(samples, signal, responses, strict=True):
        live = response.live
        recorded = light[:, live] / response.gain[live] + response.dark[live]
        plane[:, live] = np.rint(recorded).clip(0, (1 << depth) - 1)
    return samples


def _signal(height: int, width: int, depth: int, seed: int) -> tuple[NDArray[Any], dict[str, Any]]:
    """Blue, green, red and nir in the sensor's units, and the keys that calibrate them."""
    scale = float(f"{_FULL_SCALE / (1 << depth):.3g}")
    signal = generate_scene(height, width, seed=seed)[0].pixels[:, :, :] * (_GENERATED_UNIT / scale)
    return signal, {"scale": scale, "sun_corrected": True}


def record_pushbroom(seed: int = 0, height: int = 1536, width: int = 512) -> Recording:
    """Seven bands that lie lines apart, with flawed columns and a counter before each row."""
    keys = CAMERAS["pushbroom"].copy()
    keys.update(width=width, line_header_bytes=4, segment_rows=512)
    keys["band_offsets"] = offsets = [8 * band for band in range(len(keys["bands"]))]
    ground, calibration = _signal(height + max(offsets), width, keys["depth"], seed)
    red_edges = [ground[2] + share * (ground[3] - ground[2]) for share in _NIR_SHARES]
    planes = zip([*ground[:3], *red_edges, ground[3]], offsets, strict=True)
    signal = np.array([plane[max(offsets) - offset :][:height] for plane, offset in planes])
    rng = np.random.default_rng(seed)
    responses = {name: flawed_response(width, keys["depth"], rng) for name in keys["bands"]}
    samples = through_columns(signal, list(responses.values()), keys["depth"])
    rows = samples.transpose(1, 0, 2).reshape(-1, width).astype("<u2")
    counters = np.arange(len(rows), dtype="<u4")[:, None].view("<u2")
    return Recording(np.hstack([counters, rows]).tobytes(), keys | calibration, responses)


def record_bayer(seed: int = 0, height: int = 1200, width: int = 1600) -> Recording:
    """An RGGB mosaic in MIPI RAW10."""
    keys = CAMERAS["bayer"] | {"width": width, "height": height}
    (blue, mosaic, red, _), calibration = _signal(height, width, 10, seed)
    mosaic[::2, ::2], mosaic[1::2, 1::2] = red[::2, ::2], blue[1::2, 1::2]
    groups = np.rint(mosaic).clip(0, 1023).astype(np.uint16).reshape(-1, 4)
    low_bits = ((groups & 3) << np.arange(0, 8, 2)).sum(axis=1, keepdims=True)
    return Recording(
        np.hstack([groups >> 2, low_bits]).astype(np.uint8).tobytes(), keys | calibration
    )


RECORDERS = {"pushbroom": record_pushbroom, "bayer": record_bayer}
