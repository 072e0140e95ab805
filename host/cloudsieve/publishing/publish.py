"""`publish`: pictures for each received scene, a STAC catalogue, and a page to browse them."""

import hashlib
import os
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from cloudsieve.errors import BadInput
from cloudsieve.files import Recogniser, check_outputs, json_with, marked, writing
from cloudsieve.ground.info import info_of
from cloudsieve.ground.masks import corruption_note, is_decoded_mask
from cloudsieve.ground.requests import read_holdings
from cloudsieve.ground.rhb import NoHeader, Rhb, Undecodable, open_rhb, rhb_files_in
from cloudsieve.ground.store import REQUESTS, id_in_name, safe_name
from cloudsieve.mission import Mission
from cloudsieve.mission.tables import file_key
from cloudsieve.progress import Progress, silent
from cloudsieve.publishing import stac
from cloudsieve.publishing.columns import Columns
from cloudsieve.publishing.entry import ENTRY, Entry, read_entry, write_entry
from cloudsieve.publishing.rasters import IMAGE, MASK, SOFTWARE, THUMBNAIL, write_rasters
from cloudsieve.publishing.rendering import rendering_of
from cloudsieve.reports.page import is_page, render
from cloudsieve.scenes.maps.corners import georeference_from
from cloudsieve.scenes.maps.georeference import ground_of
from cloudsieve.scenes.metadata import describe
from cloudsieve.scenes.reading.source import gdal
from cloudsieve.scenes.scene import Description
from cloudsieve.scenes.sensor.column_tables import read_responses

PAGE = "index.html"
_STAGE = "Publishing"
_OVERALL: dict[str, Recogniser] = {
    stac.CATALOG: marked(b'"id": "cloudsieve"', start=b"{"),
    PAGE: is_page,
}
_OF_A_SCENE: dict[str, Recogniser] = {
    IMAGE: marked(SOFTWARE.encode(), start=b"II"),
    MASK: is_decoded_mask,
    THUMBNAIL: marked(start=b"\x89PNG"),
    stac.ITEM: json_with("cloudsieve:arrived"),
    ENTRY: json_with("from_mission"),
}


@dataclass(frozen=True)
class Published:
    """``scenes`` are all that the catalogue holds, and ``written`` the ids of those made now.

    ``no_picture`` says, by name, why a file gave none. ``failed`` names those of them that do not
    decode; the others only wait for more of their bytes.
    """

    catalog: Path
    page: Path
    scenes: list[Entry]
    written: list[str]
    no_picture: dict[str, str]
    failed: list[str]


def publish(
    ground: Path | str,
    out: Path | str,
    *,
    mission: Mission | None = None,
    force: bool = False,
    progress: Progress = silent,
) -> Published:
    """Add each `.rhb` of the folder ``ground`` to the catalogue in ``out``, unless it is there.

    ``mission`` gives the column tables, and the times and corners of frames that have none.
    """
    ground, out = Path(ground), Path(out)
    if not ground.exists():
        raise BadInput(f"{ground} does not exist")
    paths = rhb_files_in(ground) if ground.is_dir() else [ground]
    check_outputs(out, _OVERALL, force=force)
    holdings = read_holdings(ground / REQUESTS) if (ground / REQUESTS).is_file() else {}
    publisher = _Publisher(out, mission or Mission(), force)
    result = Published(out / stac.CATALOG, out / PAGE, [], [], {}, [])
    for done, path in enumerate(paths):

        def advance(share: float, done: int = done) -> None:
            progress(_STAGE, (done + share) / len(paths))

        advance(0)
        try:
            with gdal(), open_rhb(path) as rhb:
                if entry := publisher.update(path, rhb, advance):
                    result.written.append(entry.id)
        except Undecodable as error:
            result.no_picture[path.name] = str(error).replace(str(path), path.name)
            if not isinstance(error, NoHeader | _NoPixels):
                result.failed.append(path.name)
    with writing(out, _OVERALL, force=force) as drafts:
        entries = filter(None, map(read_entry, sorted(out.iterdir())))
        result.scenes.extend(sorted(entries, key=lambda entry: entry.time or "", reverse=True))
        stac.write_catalog(drafts, result.scenes)
        page = render("catalogue.html", catalogue=result, holdings=holdings)
        (drafts / PAGE).write_text(page, encoding="utf-8")
    progress(_STAGE, 1)
    return result


class _NoPixels(Undecodable):
    """A header has arrived, but nothing to show."""


class _Publisher:
    def __init__(self, out: Path, mission: Mission, force: bool) -> None:
        self._out, self._force = out, force
        tables = mission.camera.column_tables
        self._tables = read_responses(Path(tables)) if tables else {}
        self._tables_digest = _digest(Path(tables)) if tables else ""
        # A header has a scene's name, which is its file's without the suffix, or its folder's.
        files = ((file_key(frame.file), frame) for frame in mission.frames)
        self._frames = {name: frame for key, frame in files for name in (Path(key).stem, key)}

    def update(self, path: Path, rhb: Rhb, progress: Callable[[float], None]) -> Entry | None:
        """Publish a scene, unless the catalogue's is as good. Returns the new entry."""
        about, from_mission = self._described(rhb)
        if columns := Columns.of(self._tables, about, rhb.coding.width):
            from_mission["column_tables"] = self._tables_digest
        folder, source = self._out / _scene_id(path, about), _digest(path)
        if (old := read_entry(folder)) and _is_whole(folder, old):
            # A mission that adds nothing, such as another camera's, must not undo a scene's own.
            same = old.source == source and from_mission.items() <= old.from_mission.items()
            if same or (id_in_name(path) and rhb.record_bytes < old.source_bytes):
                return None
        if not (rendering := rendering_of(rhb, about, columns)):
            raise _NoPixels(f"{path} has its header, but no pixels and no preview yet")
        found, picture, notes = info_of(rhb), rendering.picture, []
        place = ground_of(about.georeference, (found.height, found.width))
        if rendering.is_preview:
            notes.append(f"Only its preview is here; the scene is {found.width} x {found.height}.")
        elif not columns and self._tables:
            notes.append("Its columns are not corrected: the mission's tables do not fit it.")
        elif not columns and rhb.capture.corrected:
            notes.append("Its columns are not corrected: give --mission, for its column tables.")
        if not about.time:
            notes.append("It has no STAC item, as its time is unknown; add time to [[frames]].")
        if not place:
            notes.append("It has no place on the map; add corners to [[frames]].")
        entry = Entry(
            id=folder.name,
            name=about.name,
            source=source,
            source_bytes=rhb.record_bytes,
            from_mission=from_mission,
            width=rendering.shape[1],
            height=rendering.shape[0],
            bands=[
                picture.bands[at].name or f"band {n}" for n, at in enumerate(picture.file_order, 1)
            ],
            is_preview=rendering.is_preview,
            time=about.time.isoformat() if about.time else None,
            footprint=stac.footprint_of(place) if place else None,
            bbox=stac.bbox_of(place) if place else None,
            cloud_fraction=found.cloud_fraction,
            arrived=found.complete_fraction,
            model_digest=found.model_digest,
            notes=notes,
        )
        members = {f"{folder.name}/{name}": each for name, each in _OF_A_SCENE.items()}
        with writing(self._out, members, inputs=[path], force=self._force) as drafts:
            (draft := drafts / folder.name).mkdir()
            if corrupt := write_rasters(rendering, draft, progress):
                sound = max(entry.arrived - corrupt / (entry.width * entry.height), 0)
                entry = replace(entry, arrived=sound, notes=[corruption_note(corrupt), *notes])
            if about.time:
                stac.write_item(draft, entry, about.time)
            write_entry(draft, entry)
        return entry

    def _described(self, rhb: Rhb) -> tuple[Description, dict[str, str]]:
        """What the header says, with any time or place that only the mission knows."""
        about, added = describe(rhb.capture), {}
        frame = self._frames.get(file_key(about.name))
        if frame and frame.time and not about.time:
            about, added["time"] = replace(about, time=frame.time), frame.time.isoformat()
        if frame and frame.corners and not about.georeference:
            scale = about.geometry.scale
            shape = scale * rhb.coding.height, scale * rhb.coding.width
            about = replace(about, georeference=georeference_from(frame.corners, shape, about.name))
            added["corners"] = str(frame.corners)
        return about, added


def _scene_id(path: Path, about: Description) -> str:
    """The name that `receive` gives a finished file, or else the file's own, made safe."""
    if file_id := id_in_name(path):
        return f"{safe_name(about.name)}-{file_id}"
    name = safe_name(path.stem)
    return name if name == path.stem else f"{name}-{zlib.crc32(os.fsencode(path.stem)):08x}"


def _is_whole(folder: Path, entry: Entry) -> bool:
    return all((folder / name).exists() for name in _OF_A_SCENE if entry.time or name != stac.ITEM)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
