"""A table of columns as a CSV file."""

import csv
import math
from pathlib import Path

from jbea.results.aliases import Json


def _cell(value: Json) -> Json:
    if isinstance(value, float) and math.isnan(value):
        return ""
    # A spreadsheet would run text that starts like a formula.
    risky = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if risky else value


def write_csv(columns: dict[str, list[Json]], path: str | Path) -> None:
    with open(path, "w", newline="", encoding="utf-8") as file:
        rows = [list(columns), *zip(*columns.values(), strict=True)]
        csv.writer(file).writerows(map(_cell, row) for row in rows)
