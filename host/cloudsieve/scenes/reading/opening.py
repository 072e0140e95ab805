"""Which reader takes a path, and which files it reads."""

from contextlib import suppress
from pathlib import Path

from cloudsieve.errors import BadInput
from cloudsieve.mission import Camera, Mission
from cloudsieve.scenes.reading.products import metadata_file, open_product
from cloudsieve.scenes.reading.rasters import ENVI_SUFFIXES, open_file, open_folder
from cloudsieve.scenes.reading.raw import RAW_SUFFIXES, is_raw, open_raw
from cloudsieve.scenes.reading.source import Source, gdal


def open_source(path: Path, camera: Camera) -> Source:
    if not path.exists():
        raise BadInput(f"{path} does not exist")
    if not path.is_dir() and path.stat().st_size == 0:
        raise BadInput(f"{path} is empty")
    if metadata := metadata_file(path):
        return open_product(metadata)
    if path.is_dir():
        return open_folder(path)
    if path.suffix.lower() == ".hdr":
        return open_file(_described_by(path))
    return open_raw(path, camera) if is_raw(path) else open_file(path)


def _described_by(header: Path) -> Path:
    """The file of samples that goes with an ENVI header, which is the one that GDAL opens."""
    names = {(header.stem + suffix).lower() for suffix in ("", *ENVI_SUFFIXES, *RAW_SUFFIXES)}
    found = sorted(p for p in header.parent.iterdir() if p.name.lower() in names and p.is_file())
    if not found:
        raise BadInput(f"{header} is a header, but its samples are not beside it; name their file")
    if found[1:]:
        raise BadInput(f"{header} could describe {found[0].name} or {found[1].name}; name one")
    return found[0]


def files_of(path: Path | str, mission: Mission | None = None) -> tuple[Path, ...]:
    """Every file that a scene's reading depends on, sidecars included. No pixel is read.

    Of a scene that cannot be opened, only the path itself is known.
    """
    path, mission = Path(path), mission or Mission()
    files: tuple[Path, ...] = (path,)
    with suppress(BadInput), gdal():
        files = open_source(path, mission.camera).files
    return with_mission_files(files, mission)


def with_mission_files(files: tuple[Path, ...], mission: Mission) -> tuple[Path, ...]:
    """Those of ``files``, the column tables and the GeoJSON files that exist."""
    named = (mission.camera.column_tables, *(region.geojson for region in mission.regions))
    every = (*files, *(Path(name) for name in named if name))
    return tuple(dict.fromkeys(path.absolute() for path in every if path.is_file()))
