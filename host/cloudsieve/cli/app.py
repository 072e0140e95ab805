"""The command groups, which the modules beside this one fill."""

import json
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

# The headings of --help, with the main job first.
TASKS = {
    "Screen and code a scene": ("run", "demo", "decode", "info"),
    "Describe a camera": ("init", "calibrate"),
    "Fly a mission": ("batch", "plan", "downlink", "receive", "request", "command", "publish"),
    "Make a model": ("eval", "train", "model", "anomaly"),
    "Build for a board": ("export", "synth"),
    "Verify": ("check", "doctor", "replay", "vectors", "cocotb", "verify", "faults", "planted"),
    "Measure and study": ("bench", "study", "autoencoder"),
}


class _ByTask(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        order = [name for names in TASKS.values() for name in names]
        return sorted(self.commands, key=order.index)

    def format_help(self, ctx: Any, formatter: Any) -> None:
        headings = {name: heading for heading, names in TASKS.items() for name in names}
        for name, command in self.commands.items():
            vars(command)["rich_help_panel"] = headings[name]
        super().format_help(ctx, formatter)


app = typer.Typer(
    cls=_ByTask,
    help="On-board cloud screening and HTJ2K coding, checked bit for bit.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _group(name: str, summary: str, *, alone: bool = False) -> typer.Typer:
    group = typer.Typer(help=summary, no_args_is_help=not alone)
    app.add_typer(group, name=name)
    return group


anomaly = _group("anomaly", "Train and score the on-board anomaly detector.")
autoencoder = _group("autoencoder", "Code a scene with the autoencoder of that study.")
bench = _group("bench", "Time every command, beside its peers. This takes ten minutes.", alone=True)
command = _group("command", "Write a telecommand that changes the payload in orbit.")
export = _group("export", "Write sources for your own FPGA or ARM project.")
model = _group("model", "Prepare a network for the ARM.")
study = _group("study", "Reproduce a paper's tables.")

AsJson = Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")]
Force = Annotated[
    bool, typer.Option("--force", help="Replace files that this command did not write.")
]


def print_json(figures: object) -> None:
    typer.echo(json.dumps(figures, indent=2))
