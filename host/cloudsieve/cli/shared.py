"""Options and output that the commands have in common."""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from cloudsieve.cli.app import print_json
from cloudsieve.progress import Progress


class EngineName(StrEnum):
    hardware = "hardware"
    golden = "golden"
    flight = "flight"


class CameraName(StrEnum):
    pushbroom = "pushbroom"
    bayer = "bayer"


def _option(panel: str, text: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(
        *names, help=text, metavar=metavar, rich_help_panel=panel, show_default=False
    )


ScenePath = Annotated[
    Path, typer.Argument(help="An image, a folder of bands, a product or a raw frame.")
]
OutFolder = Annotated[Path, typer.Option("--out", help="The folder to write.", metavar="DIR")]
MissionFile = Annotated[
    Path | None, typer.Option("--mission", help="A mission file; see `init`.", metavar="FILE.toml")
]
Engine = Annotated[
    EngineName,
    typer.Option(
        help="hardware checks each stage; golden is the numpy model; flight uses no host."
    ),
]
Camera = Annotated[
    CameraName | None, typer.Option(help="For raw frames of this kind.", case_sensitive=False)
]
Bands = Annotated[
    str | None,
    _option("Scene", "A name for each band (blue,green,red,nir), or pairs (blue=2,green=3,red=4)."),
]
Sensor = Annotated[
    str | None,
    _option(
        "Scene",
        "Calibrate as sentinel2, sentinel2-offset (adds 1000), landsat8, landsat9, landsat8-sr, "
        "landsat9-sr or reflectance-10000.",
    ),
]
SunElevation = Annotated[float | None, _option("Scene", "In degrees.")]
Wavelet = Annotated[str | None, _option("Coding", "53 by default.", metavar="53|haar|sym2")]
Levels = Annotated[int | None, _option("Coding", "Wavelet levels; 4 by default.", metavar="2|3|4")]
Step = Annotated[
    float | None, _option("Coding", "Quantiser step; 1, the default, is lossless.", metavar="Q")
]
MaxError = Annotated[
    str | None,
    _option("Coding", "No sample is further off than this; one value, or one a band.", metavar="N"),
]
MaxBytes = Annotated[
    int | None, _option("Coding", "The size limit of the file, or of each segment.", metavar="N")
]
Regions = Annotated[
    list[str] | None,
    _option(
        "Coding",
        "Pixels that are always kept, exact and sent first. May be repeated.",
        metavar="X,Y,WIDTH,HEIGHT",
    ),
]
Colour = Annotated[
    bool | None,
    _option(
        "Coding",
        "On by default, if there are red, green and blue.",
        "--colour-transform/--no-colour-transform",
    ),
]
ModelName = Annotated[
    str | None, _option("Screening", "mobunet-slim by default.", metavar="NAME|FILE.onnx")
]
MaxCloud = Annotated[
    float | None,
    _option("Screening", "Drop above this cloud fraction; 0.7 by default, 1 keeps all."),
]
Blank = Annotated[
    bool | None,
    _option("Screening", "Zero what is surely cloud; off by default.", "--blank/--no-blank"),
]
CloudThreshold = Annotated[
    float | None,
    _option("Screening", "The probability above which a cell is cloud; else the model's own."),
]
BlankThreshold = Annotated[
    float | None,
    _option("Screening", "The probability above which cloud is sure; else the model's own."),
]
SegmentRows = Annotated[
    int | None,
    _option("Screening", "Give each run of so many rows its own verdict.", metavar="ROWS"),
]
Anomaly = Annotated[
    bool | None,
    _option(
        "Screening", "Score the scene, and keep it whole if strange.", "--anomaly/--no-anomaly"
    ),
]
DetectorName = Annotated[
    str | None,
    _option("Screening", "From `anomaly train`; else the shipped one.", metavar="FILE.onnx"),
]
Scheduler = Annotated[
    str | None, typer.Option(help="A Dask scheduler; local if left out.", metavar="ADDRESS")
]
Workers = Annotated[int | None, typer.Option(help="Local processes; one a core if left out.")]
Board = Annotated[
    str | None, typer.Option(help="A board's serial port; simulated if left out.", metavar="URL")
]
Verilog = Annotated[
    list[str] | None,
    typer.Option(
        help="Simulate your core, payload or component in place of ours. May be repeated.",
        metavar="[COMPONENT=]FILE",
    ),
]


def say(text: str) -> None:
    """Print a line, with any control characters that came from a file's names made harmless."""
    typer.echo("".join(c if c.isprintable() else "?" for c in text))


def print_figures(figures: Any) -> None:
    print_json(json.loads(json.dumps(asdict(figures), default=str)))


@contextmanager
def shown_progress() -> Iterator[Progress]:
    """Bars on a terminal, and otherwise a line as each stage ends; on standard error."""
    if sys.stderr.isatty():
        from rich import progress as bars
        from rich.console import Console

        columns = bars.TextColumn("{task.description}"), bars.BarColumn(), bars.TimeElapsedColumn()
        with bars.Progress(*columns, console=Console(stderr=True)) as display:
            tasks: dict[str, bars.TaskID] = {}

            def draw(stage: str, done: float) -> None:
                if stage not in tasks:
                    tasks[stage] = display.add_task(stage, total=1)
                display.update(tasks[stage], completed=done)

            yield draw
        return
    starts: dict[str, float] = {}
    ended: set[str] = set()
    last_line = time.monotonic()

    def log(stage: str, done: float) -> None:
        nonlocal last_line
        now = time.monotonic()
        elapsed = now - starts.setdefault(stage, now)
        if stage not in ended and (done >= 1 or now - last_line > 10):
            state = f"done in {elapsed:.1f} s" if done >= 1 else f"{done:.0%}"
            typer.echo(f"{stage}: {state}", err=True)
            last_line = now
            ended.update([stage] if done >= 1 else [])

    yield log


def link_option(text: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(
        *names, help=text, metavar=metavar, rich_help_panel="Link", show_default=False
    )


Holdings = Annotated[
    Path | None,
    typer.Option(help="Leave out what `receive` says the ground holds.", metavar="missing.json"),
]
Loss = Annotated[float | None, link_option("The share of packets lost, up to 0.5.", metavar="P")]
Burst = Annotated[float | None, link_option("Packets lost in a row, on average.", metavar="N")]
Parity = Annotated[
    float | None,
    link_option("The share of packets that are parity; by default it suits the loss.", metavar="P"),
]
