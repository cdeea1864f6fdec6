"""The wanted columns of a file, a data frame or a dict of arrays, as numbers."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from jbea.core.border.probing import member
from jbea.models.tables.cells import numbers
from jbea.models.tables.files import grids
from jbea.models.tables.header import (
    UNIT_ROWS,
    Header,
    Wanted,
    are_units,
    find_header,
    listed,
    places_in,
    texts,
)
from jbea.results import InputError, PyTree

_SUMMARY = re.compile(r"(grand |sub)?totals?:?|sum:?|mean:?|average:?", re.IGNORECASE)


class Table(NamedTuple):
    label: str
    header: str  # for messages
    noun: str  # what its rows are counted in
    columns: dict[str, np.ndarray]
    lines: np.ndarray  # of each row in a file, or its label in a data frame
    kept: np.ndarray  # which of the rows are in `columns`: the others have a missing value
    units: list[int]  # the lines under the header that were taken for units

    @property
    def dropped(self) -> int:
        return int(np.sum(~self.kept))

    @property
    def remarks(self) -> str:
        rows = f"{self.dropped:,} row{'s' * (self.dropped > 1)}"
        said = [f"Dropped {rows} with missing values."] * (self.dropped > 0)
        return " ".join(said + [f"Took {self.noun} {line} for units." for line in self.units])

    def where(self, row: int) -> str:
        return f"{self.label}, {self.noun} {self.lines[row]}"


def read_table(
    source: PyTree,
    names: Sequence[str],
    *,
    possible: Sequence[str] = (),
    gapped: Sequence[str] = (),
    separator: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
) -> Table:
    """The columns `names`, and those of `possible` that there are. Others may hold anything.

    A row with a missing value is dropped, unless that is in a column of `gapped`.
    """
    needed = list(dict.fromkeys([*names, *gapped]))
    wanted = Wanted(needed, [name for name in possible if name not in needed])
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        if (found := find_header(grids(path, separator, sheet), wanted)) is None:
            raise InputError(f"{path} is empty")
        label, header, mark = found.grid.label, found.cells, found.grid.separator
        places, noun = places_in(label, header, wanted), "line" if mark else "row"
        cells, units = _body(found, list(places.values()), noun)
    else:
        label, noun, mark, units = "the table", "row", "", []
        header, places, cells = _chosen(source, wanted)
    cells = cells.set_axis(list(places), axis=1)
    values = numbers(label, cells, lambda line: f"{noun} {line}", decimal, mark)
    whole = [name for name in places if name not in gapped or name in (*names, *possible)]
    if not (kept := values[whole].notna().all(axis=1).to_numpy()).any():
        hint = " A formula has a value only once a spreadsheet has saved it." * ("sheet" in label)
        raise InputError(f"{label} has no row with a value in each of {', '.join(whole)}.{hint}")
    columns = {name: values[name].to_numpy()[kept] for name in places}
    return Table(label, listed(header), noun, columns, cells.index.to_numpy()[kept], kept, units)


def _chosen(source: PyTree, wanted: Wanted) -> tuple[list[str], dict[str, int], pd.DataFrame]:
    """The header of a data frame or a dict, the places of the wanted columns, and those."""
    names = source if isinstance(source, Mapping) else member(source, "columns")
    if names is None:
        got = type(source).__name__
        raise InputError(f"the table must be a path, a data frame or a dict of arrays, got {got}")
    places = places_in("the table", header := texts(names := list(names)), wanted)
    if isinstance(source, pd.DataFrame):
        return header, places, source.iloc[:, list(places.values())]
    columns = {name: source[names[place]] for name, place in places.items()}
    try:
        arrays = {n: c if np.ma.isMA(c) else np.asarray(c) for n, c in columns.items()}
        return header, places, pd.DataFrame(arrays)
    except ValueError:
        shapes = ", ".join(f"{name} {np.shape(column)}" for name, column in columns.items())
        raise InputError(f"the columns must be vectors of one length, got {shapes:.200}") from None


def _body(header: Header, places: list[int], noun: str) -> tuple[pd.DataFrame, list[int]]:
    """The rows of observations under a header, and the lines of units."""
    cells = header.grid.read(None).loc[header.line + 1 :]
    cells = cells.reindex(columns=range(max(cells.shape[1], len(header.cells))), fill_value="")
    skipped, units, kept = [header.cells], list[int](), np.zeros(len(cells), bool)
    begun = False
    for index, (line, row) in enumerate(
        zip(cells.index, map(texts, cells.to_numpy()), strict=True)
    ):
        if not row or row in skipped or row[0].startswith("# "):
            continue
        if not begun and len(units) < UNIT_ROWS and are_units(places, row):
            skipped.append(row)
            units.append(line)
        elif fault := _fault(row, header):
            raise InputError(f"{header.grid.label}, {noun} {line} {fault}")
        else:
            begun = kept[index] = True
    return cells.iloc[kept, places], units


def _fault(cells: list[str], header: Header) -> str:
    mark, named = header.grid.separator, len(header.cells)
    if mark and len(cells) > named:
        unnamed = header.grid.lines[header.line - 1].rstrip('\n" ').endswith(mark)
        if not unnamed or (mark == "," and cells[named].isdigit()):
            hint = " Decimal commas need quotation marks, or another separator." * (mark == ",")
            return f"has {len(cells)} cells, but the header has {named}.{hint}"
    if mark == " " and len(cells) < named:
        return "has too few cells, and spaces do not show which is missing"
    label = next(filter(_SUMMARY.fullmatch, cells), None)
    return f"is labelled {label!r}, so it seems no observation: delete it" if label else ""
