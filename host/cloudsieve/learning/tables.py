"""Figures as Markdown tables, which read as well on a terminal as in the docs."""

from collections.abc import Iterable, Mapping, Sequence

from cloudsieve.learning.cloud.comparison import COMPARED, Parent
from cloudsieve.learning.cloud.scoring import Report, Share, Summary
from cloudsieve.learning.metrics import CONFIDENCE, Score

_MEASURES = ("accuracy", "precision", "recall", "specificity", "f1", "jaccard", "kappa")
_DROPS = "under 50% cloud", "over 90% cloud", "bright, under 50%"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    cells = [[_plain(text) for text in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)


def percent(value: float | None, decimals: int = 1) -> str:
    return "-" if value is None else f"{100 * value:.{decimals}f}"


def with_interval(score: Score) -> str:
    interval = "" if score.low is None else f" ({percent(score.low, 0)}-{percent(score.high, 0)})"
    return percent(score.value) + interval


def report_text(report: Report, *, per_scene: bool = False) -> str:
    """Scores on the mLL grid and at full resolution, then what was blanked and dropped."""
    rows = [*report.groups.items(), *([("all", report.overall)] if len(report.groups) > 1 else [])]
    rows = [*(report.scenes.items() if per_scene else ()), *rows]
    header = "", "scenes", *_MEASURES
    safety = "", "clear", "cloud", "snow", "bright ground", *_DROPS
    sections = [
        f"On the mLL grid, in % with {CONFIDENCE:.0%} intervals from resampling scenes:",
        table(header, (_scores(name, each, each.cells) for name, each in rows)),
        "At full resolution:",
        table(header, (_scores(name, each, each.pixels) for name, each in rows)),
        "Pixels under sure cloud, which --blank zeroes, in %; then 300x300 sub-scenes dropped:",
        table(safety, (_safety(name, each) for name, each in rows)),
    ]
    sections += [
        _plain(f"Not screened, and so scored as all clear: {name}: {why}")
        for name, why in report.overall.not_screened.items()
    ]
    return "\n\n".join(sections)


def cameras_text(cameras: Mapping[str, Summary]) -> str:
    header = "camera", "accuracy", "recall", "clear lost", "cloud blanked", *_DROPS
    rows = (
        [
            name,
            *(percent(each.pixels[measure].value) for measure in ("accuracy", "recall")),
            percent(each.lost.fraction, 2),
            percent(each.blanked["cloud"].fraction),
            *map(_counted, each.dropped.values()),
        ]
        for name, each in cameras.items()
    )
    title = "Through simulated cameras, at full resolution and in %; then sub-scenes dropped:"
    return f"{title}\n\n{table(header, rows)}"


def not_arrived_text(left_out: Mapping[str, float]) -> str:
    return "\n".join(
        _plain(f"Left out, since it has not arrived whole: {percent(share)}% of {name}")
        for name, share in left_out.items()
    )


def comparison_text(parent: Parent, name: str, new: Summary) -> str:
    """Both models' scores, and a verdict in words."""
    old = parent.scores
    rows = _scores(parent.model, old, old.pixels), _scores(name, new, new.pixels)
    falls = ", ".join(
        f"{x} fell from {percent(old.pixels[x].value)}% to {percent(new.pixels[x].value)}%"
        for x in parent.worse_in
    )
    verdict = f"{name} is {'WORSE' if falls else 'no worse'} than {parent.model} on these scenes"
    verdict += f": {falls}." if falls else "."
    if "accuracy" in parent.worse_in:
        verdict += f" Keep {parent.model}, or add more scenes."
    if untested := [x for x in COMPARED if new.pixels[x].value is None]:
        verdict += (
            f" They are all clear or all cloud, so its {untested[0]} is untested: "
            "check that with `cloudsieve eval` before it flies."
        )
    title = "Before and after fine-tuning, on the same scenes, at full resolution and in %:"
    return f"{title}\n\n{table(['', 'scenes', *_MEASURES], rows)}\n\n{_plain(verdict)}"


def _scores(name: str, summary: Summary, scores: Mapping[str, Score]) -> list[str]:
    return [name, str(summary.scenes), *(with_interval(scores[each]) for each in _MEASURES)]


def _safety(name: str, summary: Summary) -> list[str]:
    blanked = (percent(share.fraction, 2) for share in summary.blanked.values())
    return [name, *blanked, *map(_counted, summary.dropped.values())]


def _counted(share: Share) -> str:
    return f"{share.count} of {share.of}"


def _plain(text: str) -> str:
    """Names come from users' files, and must not steer a terminal or split a row."""
    return "".join(c if c.isprintable() else "?" for c in text).replace("|", "\\|")
