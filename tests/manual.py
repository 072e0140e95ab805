"""The manual's tables that the code already states. `python -m tests.manual` rewrites them."""

import re
from pathlib import Path

from typer.main import get_command

from cloudsieve.cli import app
from cloudsieve.cli.app import TASKS
from cloudsieve_firmware.orders import Outcome

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
_MARKED = re.compile(r"(<!-- table: ([\w-]+) -->\n).*?(<!-- end -->)", re.DOTALL)


def commands():
    yield "To", "Commands"
    for task, names in TASKS.items():
        known = get_command(app).commands
        spelt = (
            f"{name} {'/'.join(getattr(known[name], 'commands', ()))}".strip() for name in names
        )
        yield task, ", ".join(f"`{each}`" for each in spelt)


def outcomes():
    yield "Outcome", "Meaning"
    yield from ((f"`{each.name}`", each.explanation) for each in Outcome)


TABLES = {"commands": commands, "outcomes": outcomes}


def with_tables(text):
    def table(found):
        head, *rows = (f"| {' | '.join(map(str, row))} |\n" for row in TABLES[found[2]]())
        rule = "|---" * (head.count(" | ") + 1) + "|\n"
        return "".join([found[1], head, rule, *rows, found[3]])

    return _MARKED.sub(table, text)


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(with_tables(page.read_text()))
