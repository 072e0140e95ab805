"""Taking a detector's stripes and dead columns out of decoded samples."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cloudsieve.scenes.scene import Description
from cloudsieve.scenes.sensor.column_tables import Response

Flags = NDArray[np.bool_]
DEAD_REACH = 8  # A dead column is filled from live ones no further off than this.


@dataclass(frozen=True, eq=False)
class Columns:
    """A gain and an offset for each plane and each of its columns. A dead column has no gain."""

    gain: NDArray[np.float32]
    offset: NDArray[np.float32]

    @classmethod
    def of(cls, tables: Mapping[str, Response], about: Description, width: int) -> "Columns | None":
        """None if the tables are another camera's."""
        gain, offset = np.empty((2, len(about.bands), width), np.float32)
        for plane, band in enumerate(about.bands):
            names = band.name.strip().lower(), band.role or "", f"band {band.position + 1}"
            response = next((tables[name] for name in names if name in tables), None)
            if response is None or len(response.gain) != width or not response.live.any():
                return None
            shift = -about.band_offsets[plane][1] if about.band_offsets else 0
            level = response.dark[response.live].mean() - response.dark * response.gain
            gain[plane], offset[plane] = np.roll(response.gain, shift), np.roll(level, shift)
        return cls(gain, offset)

    def correct(
        self, samples: NDArray[Any], valid: Flags, left: int, where: Flags, limits: tuple[int, int]
    ) -> None:
        """Level a block in place ``where`` it is striped, and fill its dead columns."""
        columns, plain = slice(left, left + samples.shape[2]), ~where
        for plane, flags, gain, offset in zip(
            samples, valid, self.gain[:, columns], self.offset[:, columns], strict=True
        ):
            levelled = plane.astype(np.float32)
            levelled *= gain
            levelled += offset
            np.rint(levelled, out=levelled).clip(*limits, out=levelled)
            # A saturated sample measured nothing, and a gain would stripe bright cloud.
            np.copyto(levelled, plane, where=plain | (plane == limits[1]))
            plane[:] = levelled
            live = np.flatnonzero(gain)
            for dead in np.flatnonzero(gain == 0):
                near = np.concatenate([live[live < dead][-1:], live[live > dead][:1]])
                near = near[abs(near - dead) <= DEAD_REACH]
                weights = flags[:, near] / abs(near - dead)
                total = weights.sum(axis=1)
                flags[:, dead] &= total > 0
                plane[:, dead] = np.rint(
                    (plane[:, near] * weights).sum(1) / np.where(total, total, 1)
                )
