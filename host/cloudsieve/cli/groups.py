"""Options that several commands take together, each set declared once as a function."""

import functools
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from cloudsieve.cli import shared

if TYPE_CHECKING:
    from cloudsieve.mission import Mission
    from cloudsieve.scenes.datasets.entries import Reading

Command = Callable[..., Any]
Keywords = dict[str, Any]


def taking(**groups: Command) -> Callable[[Command], Command]:
    """Show typer each group's parameters in place of the one of its name, which gets its result."""
    options = {name: inspect.signature(group).parameters for name, group in groups.items()}

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def expanded(**given: Any) -> Any:
            made = {
                name: group(**{option: given.pop(option) for option in options[name]})
                for name, group in groups.items()
            }
            return command(**given, **made)

        parameters = [
            option.replace(kind=option.KEYWORD_ONLY)
            for name, own in inspect.signature(command).parameters.items()
            for option in options.get(name, {name: own}).values()
        ]
        expanded.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        expanded.__annotations__ = {option.name: option.annotation for option in parameters}
        return expanded

    return decorate


def scene_options(
    bands: shared.Bands = None,
    sensor: shared.Sensor = None,
    sun_elevation: shared.SunElevation = None,
) -> Keywords:
    return {"bands": bands, "sensor": sensor, "sun_elevation": sun_elevation}


def cluster_options(scheduler: shared.Scheduler = None, workers: shared.Workers = None) -> Keywords:
    return {"scheduler": scheduler, "workers": workers}


def mission_file(mission: shared.MissionFile = None) -> "Mission":
    from cloudsieve.mission import load_mission

    return load_mission(mission)


@taking(mission=mission_file)
def mission_and_grid(
    mission: "Mission", wavelet: shared.Wavelet = None, levels: shared.Levels = None
) -> "Mission":
    return mission.override(wavelet=wavelet, levels=levels)


@taking(mission=mission_and_grid)
def mission_and_models(
    mission: "Mission",
    model: shared.ModelName = None,
    anomaly: shared.Anomaly = None,
    detector: shared.DetectorName = None,
) -> "Mission":
    # Whoever names a detector wants it used.
    anomaly = True if detector and anomaly is None else anomaly
    return mission.override(model=model, anomaly=anomaly, detector=detector)


@taking(mission=mission_and_models)
def whole_mission(
    mission: "Mission",
    step: shared.Step = None,
    max_error: shared.MaxError = None,
    max_bytes: shared.MaxBytes = None,
    region: shared.Regions = None,
    colour_transform: shared.Colour = None,
    max_cloud: shared.MaxCloud = None,
    blank: shared.Blank = None,
    cloud_threshold: shared.CloudThreshold = None,
    blank_threshold: shared.BlankThreshold = None,
    segment_rows: shared.SegmentRows = None,
) -> "Mission":
    return mission.with_regions(*region or ()).override(
        step=step,
        max_error=max_error,
        max_bytes=max_bytes,
        colour_transform=colour_transform,
        max_cloud=max_cloud,
        blank=blank,
        cloud_threshold=cloud_threshold,
        blank_threshold=blank_threshold,
        segment_rows=segment_rows,
    )


def reading_with(mission_options: Command) -> Command:
    @taking(mission=mission_options, scene=scene_options)
    def reading(mission: "Mission", scene: Keywords) -> "Reading":
        from cloudsieve.scenes.datasets.entries import Reading

        return Reading(mission, **scene)

    return reading
