"""What a reader finds in a file or a product, before any pixel is read."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import rasterio
from numpy.typing import NDArray
from rasterio.errors import NotGeoreferencedWarning

from cloudsieve.scenes.maps.georeference import Georeference
from cloudsieve.scenes.reading.raw_layout import RawLayout


@dataclass(frozen=True)
class Layer:
    """One band of one file. ``index`` counts from 1, within its ``page`` if it has one."""

    path: Path
    index: int
    name: str
    shape: tuple[int, int]
    dtype: str
    page: str | None = None  # GDAL's name for it
    number: int = 1  # among the scene's layers, from 1
    stored_name: str = ""  # the label that it had before --bands renamed it
    colour: str = ""  # GDAL's colour tag
    role: str | None = None
    guessed: bool = False  # whether the role is only a guess
    depth: int | None = None
    no_data: float | None = None
    saturated: int | None = None  # a value that a product declares to be no measurement
    has_mask: bool = False  # whether GDAL holds a mask band for it
    alpha: int | None = None  # the index of the band that is its mask
    scale: float = 1.0
    offset: float = 0.0
    georeference: Georeference = field(default_factory=dict)
    samples: NDArray[Any] | None = field(default=None, compare=False)  # if it is in no file
    fault: str | None = None  # why its file cannot be read; then only its name is known

    @property
    def label(self) -> str:
        return self.name or f"band {self.number}"

    @property
    def dataset(self) -> str:
        return self.page or str(self.path)

    def lies_apart_from(self, other: "Layer") -> bool:
        """A file's pages lie together, though only the first may say where."""
        transforms = [layer.georeference.get("transform") for layer in (self, other)]
        return self.path != other.path and transforms[0] != transforms[1]

    def index_in(self, names: Sequence[str]) -> int | None:
        """Its place in a list of the camera's band names."""
        listed = [name.strip().lower() for name in names]
        keys = (key.strip().lower() for key in (self.stored_name, self.name, self.role) if key)
        return next((listed.index(key) for key in keys if key in listed), None)


class LeftOut(NamedTuple):
    label: str
    why: str


@dataclass(frozen=True)
class Source:
    """``product`` names the metadata that the layers' scales came from, if not their own tags.

    ``numbering`` is the satellite whose band numbers the layers carry, where that is certain.
    """

    name: str
    layers: tuple[Layer, ...]
    files: tuple[Path, ...]
    left_out: tuple[LeftOut, ...] = ()
    raw_layout: RawLayout | None = None
    one_file: bool = True
    product: str | None = None
    needs_sun: bool = False
    numbering: str | None = None
    time: datetime | None = None
    sun_elevation: float | None = None


@contextmanager
def gdal() -> Iterator[None]:
    """GDAL with a small cache, and with damaged files as errors rather than warnings."""
    settings = {
        "GDAL_CACHEMAX": 128 << 20,
        "GDAL_ERROR_ON_LIBJPEG_WARNING": True,
        # The fast path for small PNG files returns a truncated one without complaint.
        "GDAL_PNG_WHOLE_IMAGE_OPTIM": False,
    }
    with warnings.catch_warnings(), rasterio.Env(**settings):
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        yield
