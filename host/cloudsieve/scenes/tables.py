"""CSV files as people and spreadsheets save them."""

import csv
import io
from collections.abc import Iterator, Sequence
from pathlib import Path

from cloudsieve.errors import BadInput
from cloudsieve.mission.loading import read_text

Row = tuple[int, dict[str, str]]


def read_rows(path: Path, columns: Sequence[str], required: Sequence[str]) -> Iterator[Row]:
    """Line numbers and cells below the header, which is the first row that names ``required``."""
    text = read_text(path)
    try:
        for delimiter in ",;\t|":
            reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
            for index, (_, cells) in enumerate(rows):
                header = [cell.lower() for cell in cells]
                if all(column in header for column in required):
                    if twice := [column for column in columns if header.count(column) > 1]:
                        raise BadInput(f"{path} has two columns named {twice[0]}")
                    return _below(path, header, rows[index + 1 :])
    except csv.Error as error:
        raise BadInput(f"{path} cannot be read as CSV: {error}") from None
    raise BadInput(f"{path} needs a header row that names {', '.join(required)}")


def _below(path: Path, header: list[str], rows: list[tuple[int, list[str]]]) -> Iterator[Row]:
    for line, cells in rows:
        if any(cells[len(header) :]):
            raise BadInput(f"{path}, line {line}: there are more values than columns")
        if any(cells) and not cells[0].startswith("#"):
            yield line, dict(zip(header, cells + [""] * len(header), strict=False))
