"""The picture of `bench lossy`: a column for each scene, and a row for each measure of error."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

_ROWS = {
    "psnr": "PSNR on clear ground (dB)",
    "max_error": "Largest error on clear ground",
    "max_error_in_region": "Largest error in the region",
}
# A peer is dashed, in the colour of the control that it is compared with.
_STYLES = {
    "--step": "C7.-",
    "--max-error": "C1o-",
    "JPEG-LS": "C1x--",
    "--max-bytes": "C0o-",
    "OpenJPEG 5/3": "C0x--",
    "--max-bytes --region": "C2s-",
}


def draw(scenes: Sequence[tuple[str, Mapping[str, Sequence[Any]]]], path: Path, title: str) -> None:
    """Each scene has its name and each coder's points. ``title`` goes in the file's metadata."""
    figure = Figure(figsize=(max(3.4 * len(scenes), 5.5), 8.4), layout="constrained")
    grid = figure.subplots(len(_ROWS), len(scenes), squeeze=False, sharex="col")
    for column, (name, curves) in zip(grid.T, scenes, strict=True):
        column[0].set_title(name, fontsize=9, parse_math=False)
        column[-1].set_xscale("log", base=2)
        column[-1].xaxis.set_major_formatter("{x:g}")
        column[-1].set_xlabel("bits a sample")
        for axes, measure in zip(column, _ROWS, strict=True):
            for coder, style in _STYLES.items():
                points = [each for each in curves[coder] if getattr(each, measure) is not None]
                rates = [each.bits_a_sample for each in points]
                errors = [getattr(each, measure) for each in points]
                axes.plot(rates, errors, style, label=coder, markersize=4, linewidth=1.2)
            if measure != "psnr":
                axes.set_yscale("symlog", linthresh=1, linscale=0.5)
                axes.set_ylim(bottom=-0.3)
            axes.grid(alpha=0.3)
    for axes, label in zip(grid[:, 0], _ROWS.values(), strict=True):
        axes.set_ylabel(label)
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    figure.savefig(path, dpi=90, metadata={"Title": title})
