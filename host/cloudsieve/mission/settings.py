"""A whole mission, and the copies of it that options and scenes call for."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Self

from pydantic import (
    AfterValidator,
    Field,
    ValidationError,
    model_validator,
)

from cloudsieve.errors import BadInput
from cloudsieve.mission.tables import (
    Camera,
    CodingOptions,
    Exposure,
    Link,
    Pass,
    Payload,
    RegionEntry,
    ScreeningOptions,
    Table,
    complaint,
    file_key,
    scene_key,
)

VERSION = 3


def _known_version(version: int) -> int:
    if not 1 <= version <= VERSION:
        raise ValueError(f"this release reads versions 1 to {VERSION}, not {version}")
    return VERSION


class Mission(Table):
    """Everything that is set per mission. ``Mission()`` holds the defaults."""

    version: Annotated[int, AfterValidator(_known_version)] = VERSION
    camera: Camera = Field(default_factory=Camera)
    coding: CodingOptions = Field(default_factory=CodingOptions)
    screening: ScreeningOptions = Field(default_factory=ScreeningOptions)
    payload: Payload = Field(default_factory=Payload)
    link: Link = Field(default_factory=Link)
    passes: tuple[Pass, ...] = Field(default_factory=lambda: (Pass(),), min_length=1)
    frames: tuple[Exposure, ...] = ()
    regions: tuple[RegionEntry, ...] = ()

    @model_validator(mode="after")
    def _frames_are_distinct(self) -> Self:
        seen = set()
        for frame in self.frames:
            if (key := file_key(frame.file)) in seen:
                raise ValueError(f"two [[frames]] entries name the file '{frame.file}'")
            seen.add(key)
        return self

    def exposure_of(self, path: Path) -> Exposure | None:
        """The ``[[frames]]`` entry with this file's name."""
        key = scene_key(path)
        return next((frame for frame in self.frames if file_key(frame.file) == key), None)

    def for_scenes(self, paths: Iterable[Path]) -> list["Mission"]:
        """For each scene, a copy with only the ``[[frames]]`` and ``[[regions]]`` that it uses."""
        frames = {file_key(frame.file): (frame,) for frame in self.frames}
        places = defaultdict(list)  # of the regions, by file; under None if for every scene
        for place, region in enumerate(self.regions):
            places[None if region.file is None else file_key(region.file)].append(place)

        def cut(key: str) -> Mission:
            regions = tuple(self.regions[place] for place in sorted(places[None] + places[key]))
            return self.model_copy(update={"frames": frames.get(key, ()), "regions": regions})

        return [cut(scene_key(path)) for path in paths]

    def unmatched(self, paths: Iterable[Path]) -> list[str]:
        """Each ``[[frames]]`` or ``[[regions]]`` entry whose ``file`` is none of these scenes."""
        keys = set(map(scene_key, paths))
        return [
            f"[[{table}]] file '{entry.file}'"
            for table in ("regions", "frames")
            for entry in getattr(self, table)
            if entry.file is not None and file_key(entry.file) not in keys
        ]

    def with_files_from(self, folder: Path) -> "Mission":
        """A copy whose models, column tables and GeoJSON files are found from ``folder``."""
        tables = self.model_dump(exclude_unset=True)
        screening = tables.get("screening", {})
        models = [key for key in ("model", "detector") if _is_onnx(screening.get(key, ""))]
        for table, key in (
            *((screening, key) for key in models),
            (tables.get("camera", {}), "column_tables"),
            *((region, "geojson") for region in tables.get("regions", ())),
        ):
            if table.get(key):
                table[key] = str(folder / table[key].replace("\\", "/"))
        return Mission.model_validate(tables)

    def with_regions(self, *regions: str | Sequence[int]) -> "Mission":
        """A copy with more regions, each ``(x, y, width, height)`` in pixels or that as text."""
        added = tuple(map(_pixel_region, regions))
        return self.model_copy(update={"regions": self.regions + added})

    def override(self, **options: object) -> "Mission":
        """A copy with keys of ``[coding]``, ``[screening]`` or ``[link]`` set; None is skipped."""
        tables = self.model_dump()
        for key, value in options.items():
            homes = [name for name in ("coding", "screening", "link") if key in tables[name]]
            if not homes:
                raise TypeError(f"'{key}' is not a coding, screening or link option")
            if value is not None:
                tables[homes[0]][key] = value
        try:
            return Mission.model_validate(tables)
        except ValidationError as error:
            fault = error.errors()[0]
            option = "".join(f"--{key} " for key in fault["loc"][1:2]).replace("_", "-")
            raise BadInput(option + complaint(fault)) from None


def _pixel_region(region: str | Sequence[int]) -> RegionEntry:
    numbers = region.split(",") if isinstance(region, str) else region
    try:
        return RegionEntry.model_validate(
            dict(zip(("x", "y", "width", "height"), numbers, strict=True))
        )
    except ValueError:
        raise BadInput(
            "--region is X,Y,WIDTH,HEIGHT in whole pixels from the top left corner, "
            f"such as 400,250,100,100; not {region}"
        ) from None


def _is_onnx(name: str) -> bool:
    return name.lower().endswith(".onnx")
