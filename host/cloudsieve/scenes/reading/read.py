"""From a path to a scene: find the reader, choose the bands, load and calibrate."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from cloudsieve.errors import BadInput
from cloudsieve.mission import Exposure, Mission
from cloudsieve.scenes.frame_store import fits_in_memory
from cloudsieve.scenes.maps.corners import georeference_from
from cloudsieve.scenes.maps.georeference import Georeference, fitting_a_header
from cloudsieve.scenes.maps.regions import regions_of
from cloudsieve.scenes.reading.band_names import ROLES
from cloudsieve.scenes.reading.bands import choose_layers, coded_order, guess_in
from cloudsieve.scenes.reading.loading import load, require_one_grid
from cloudsieve.scenes.reading.opening import open_source, with_mission_files
from cloudsieve.scenes.reading.source import Layer, LeftOut, Source, gdal
from cloudsieve.scenes.scene import Band, RawFile, Scene
from cloudsieve.scenes.sensor import camera as cameras
from cloudsieve.scenes.sensor.calibration import calibrated, find_calibration, find_sensor
from cloudsieve.scenes.sensor.column_tables import tables_for
from cloudsieve.scenes.sensor.geometry import Geometry, Planes
from cloudsieve_golden.coding.parameters import LANES

_ENTRIES_NAMED = 20


def read_scene(
    path: Path | str | Source,
    *,
    bands: str | Sequence[str] | None = None,
    sensor: str | None = None,
    sun_elevation: float | None = None,
    mission: Mission | None = None,
    model_bands: Collection[str] | None = None,
) -> Scene:
    """Read an image file, a folder of bands, a Landsat or Sentinel-2 product, or a raw frame.

    ``bands``, ``sensor`` and ``sun_elevation`` are the command line's options of those names.
    ``model_bands`` go in the first group of four, which is all that a model can read; by default
    they are those of the mission's model.
    """
    source, mission = path if isinstance(path, Source) else None, mission or Mission()
    path = Path(path.name if isinstance(path, Source) else path)
    camera = mission.camera
    if sun_elevation is not None and not -90 <= sun_elevation <= 90:
        raise BadInput(f"--sun-elevation is in degrees from -90 to 90, not {sun_elevation}")
    if bands and camera.bayer:
        raise BadInput("--bands cannot be used with a Bayer mosaic, whose pattern names its bands")
    numbering = find_sensor(sensor)[1].numbering if sensor else None
    requested = bands.split(",") if isinstance(bands, str) else bands
    with gdal():
        source = source or open_source(path, camera)
        names = None if camera.bayer else camera.bands
        stored, left_out = choose_layers(source, requested, names, numbering)
        require_one_grid(source, stored)
        cameras.require_cameras_size(source, stored[0], camera)
        chosen = cameras.bayer_planes(source, stored, camera.bayer) if camera.bayer else stored
        if model_bands is None:
            model_bands = _bands_of_models(mission) if len(chosen) > LANES else ()
        order = coded_order(chosen, [name.strip().lower() for name in model_bands])
        layers = [chosen[position] for position in order]
        offsets = cameras.band_offsets(source, layers, camera)
        tables = camera.column_tables and tables_for(Path(camera.column_tables), layers, offsets)
        # Before the pixels, so that a mistake in the corners is refused at once.
        exposure = mission.exposure_of(path) or Exposure(file=path.name)
        place, place_note = _place(stored[0] if camera.bayer else layers[0], exposure)
        loaded = load(source, stored, camera)
    geometry = Geometry(tuple(order), camera.bayer, offsets)
    planes = Planes(loaded.pixels, geometry)
    guess = guess_in(chosen, len(source.layers))
    notes = loaded.note, _listed(left_out), guess, _advice(layers), place_note
    suns = sun_elevation, exposure.sun_elevation, source.sun_elevation
    raw_bands = tuple(layer.index - 1 for layer in layers)
    scene = Scene(
        name=source.name,
        pixels=planes[:, :, :] if fits_in_memory(planes.shape, planes.dtype) else planes,
        bands=tuple(Band(x.name, x.role, at) for x, at in zip(layers, order, strict=True)),
        depth=loaded.depth,
        fill=loaded.fill,
        time=exposure.time or source.time,
        sun_elevation=next((sun for sun in suns if sun is not None and abs(sun) <= 90), None),
        latitude=exposure.latitude,
        georeference=place,
        bayer=camera.bayer,
        band_offsets=offsets,
        column_tables=tables or None,
        raw=RawFile(path, source.raw_layout, raw_bands) if source.raw_layout else None,
        notes=(*filter(None, notes), *cameras.notes(source, geometry, camera)),
        left_out=tuple(part.label for part in left_out),
        guess=guess,
        path=path,
        files=with_mission_files(source.files, mission),
    )
    scene = replace(scene, notes=(*scene.notes, *_entry_notes(scene, path, mission)))
    return calibrated(
        scene, find_calibration(source, layers, sensor, camera, exposure), loaded.unit
    )


def _place(layer: Layer, exposure: Exposure) -> tuple[Georeference, str | None]:
    if not exposure.corners:
        return fitting_a_header(layer.georeference)
    instead = ", not by the file's own georeferencing" if layer.georeference else ""
    note = f"The scene is put on the map by its corners under [[frames]]{instead}."
    return georeference_from(exposure.corners, layer.shape, exposure.file), note


def _entry_notes(scene: Scene, path: Path, mission: Mission) -> Iterator[str]:
    """What became of the mission's entries. One for a scene beside this one is no mistake."""
    if mission.regions:
        yield f"Regions that lie in this scene: {len(regions_of(scene, mission))}."
    if not mission.unmatched([path]):
        return
    folder = (path.resolve() if path.is_dir() else path).parent
    # A header or a band of this very scene is not another scene.
    others = set(folder.absolute().glob("*")) - set(scene.files)
    if unmatched := mission.unmatched([path, *others]):
        more = len(unmatched) - _ENTRIES_NAMED
        yield (
            f"These entries of the mission name neither {path.name or scene.name} nor a scene "
            f"beside it, so they do nothing: {'; '.join(unmatched[:_ENTRIES_NAMED])}"
            + (f"; and {more:,} more." if more > 0 else ".")
        )


def _bands_of_models(mission: Mission) -> list[str]:
    from cloudsieve.models import mission_model  # onnx is slow to load

    model = mission_model(mission)
    networks = (model, model.detector) if model.detector else (model,)
    return [band for network in networks for band in network.declaration.inputs.bands]


def _listed(left_out: Sequence[LeftOut]) -> str | None:
    by_reason = defaultdict(list)
    for label, why in left_out:
        by_reason[why].append(label)
    parts = [f"{', '.join(labels)} ({why})" for why, labels in by_reason.items()]
    return f"Bands left out: {'; '.join(parts)}." if parts else None


def _advice(layers: Sequence[Layer]) -> str | None:
    if set(ROLES[:3]) <= {layer.role for layer in layers}:
        return None
    return (
        "Blue, green and red were not all found. If the scene has them, "
        "name its bands in order, as in --bands blue,green,red,nir."
    )
