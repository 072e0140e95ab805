"""The command groups, which the modules beside this one fill."""

import json
from typing import Annotated

import typer

app = typer.Typer(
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
export = _group("export", "Write sources for your own FPGA or ARM project.")
model = _group("model", "Prepare a network for the ARM.")
study = _group("study", "Reproduce a paper's tables.")

AsJson = Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")]
Force = Annotated[
    bool, typer.Option("--force", help="Replace files that this command did not write.")
]


def print_json(figures: object) -> None:
    typer.echo(json.dumps(figures, indent=2))
