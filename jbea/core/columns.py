"""A table of columns as a CSV file."""

import csv
import io
import math
from pathlib import Path

from jbea.core.files import write_whole
from jbea.results import Json


def _cell(value: Json) -> Json:
    if isinstance(value, float) and math.isnan(value):
        return ""
    # A spreadsheet would run text that starts like a formula.
    risky = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if risky else value


def write_csv(columns: dict[str, list[Json]], path: str | Path) -> None:
    text = io.StringIO(newline="")
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    csv.writer(text).writerows(map(_cell, row) for row in rows)
    write_whole(path, text.getvalue().encode())
