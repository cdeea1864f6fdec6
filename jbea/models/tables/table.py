"""The wanted columns of a file, a data frame or a dict of arrays, as numbers."""

import functools
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from jbea.core.adapters.probing import member
from jbea.core.files import portable_name
from jbea.models.tables.body import OUTSIDE, UNITS, Body, Spans, within
from jbea.models.tables.columns import Columns, given_mark
from jbea.models.tables.files import readings
from jbea.models.tables.header import (
    ParameterTest,
    Wanted,
    find_header,
    listed,
    places_in,
    without_parameters,
)
from jbea.models.tables.summaries import leave_out_summaries
from jbea.results import Document, InputError, PyTree

_SPAN = re.compile(r"\s*(\d{0,18})\s*:\s*(\d{0,18})\s*")
_SHOWN = 4  # stretches of lines that a remark lists

Rows = str | tuple[int | None, int | None] | None


class Table(NamedTuple):
    label: str
    header: str  # for messages
    noun: str  # what its rows are counted in
    columns: dict[str, np.ndarray]
    lines: np.ndarray  # of each row in a file, or its label in a data frame
    kept: np.ndarray  # which of the body's rows are in `columns`: the others have a missing value
    left_out: dict[str, list[int]]  # the lines that are no part of the body, by the reason
    readings: list[str]  # sentences on cells that were not plain numbers
    path: Path | None

    @property
    def dropped(self) -> int:
        return int(np.sum(~self.kept))

    @property
    def units(self) -> list[int]:
        return self.left_out.get(UNITS, [])

    @property
    def remarks(self) -> str:
        rows = f"{self.dropped:,} row{'s' if self.dropped > 1 else ''}"
        said = [f"Dropped {rows} with missing values."] if self.dropped else []
        said += [f"Took {self.noun} {line} for units." for line in self.units]
        others = [f"{self._listed(x)} ({why})" for why, x in self.left_out.items() if why != UNITS]
        said += [f"Left out {'; '.join(others)}."] if others else []
        return " ".join(said + self.readings)

    @property
    def settings(self) -> Document:
        """What a result records of it."""
        found: Document = {"table": portable_name(self.path)} if self.path else {}
        left_out = {reason: len(lines) for reason, lines in self.left_out.items()}
        return found | {"dropped_rows": self.dropped} | ({"left_out": left_out} if left_out else {})

    def where(self, row: int) -> str:
        return f"{self.label}, {self.noun} {self.lines[row]}"

    def _listed(self, lines: list[int]) -> str:
        stretches = np.split(lines, np.flatnonzero(np.diff(lines) != 1) + 1)
        shown = [f"{x[0]} to {x[-1]}" if len(x) > 1 else str(x[0]) for x in stretches[:_SHOWN]]
        more = f" and others, {len(lines):,} in all" if len(stretches) > _SHOWN else ""
        return f"{self.noun}{'s' if len(lines) > 1 else ''} {', '.join(shown)}{more}"


def read_table(
    source: PyTree,
    names: Sequence[str],
    *,
    possible: Sequence[str] = (),
    as_parameter: ParameterTest | None = None,
    gapped: Sequence[str] = (),
    separator: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    rows: Rows = None,
) -> Table:
    """The columns `names`, and those of `possible` that there are. Others may hold anything.

    A row with a missing value is dropped, unless that is in a column of `gapped`. A possible name
    that only resembles a column's is put to the test `as_parameter`.
    """
    needed = list(dict.fromkeys([*names, *gapped]))
    wanted = Wanted(needed, [name for name in possible if name not in needed])
    spans, mark = _spans(rows), given_mark(decimal) if decimal is not None else None
    settle = functools.partial(without_parameters, wanted, as_parameter)
    if isinstance(source, str | os.PathLike):
        table = _from_file(Path(source).expanduser(), wanted, settle, spans, mark, separator, sheet)
    else:
        table = _from_memory(source, settle, spans, mark)
    whole = [name for name in table.columns if name not in gapped or name in (*names, *possible)]
    kept: np.ndarray = ~np.isnan(np.column_stack([table.columns[n] for n in whole])).any(axis=1)
    if not kept.any():
        cause = f"{table.label} has no row with a value in each of {', '.join(whole)}."
        raise InputError(f"{cause} {table.remarks}".strip())
    columns = {name: values[kept] for name, values in table.columns.items()}
    return table._replace(columns=columns, lines=table.lines[kept], kept=kept)


def _spans(rows: Rows) -> Spans:
    if rows is None:
        return []
    pair = isinstance(rows, tuple | list) and len(rows) == 2
    text = ":".join("" if end is None else str(end) for end in rows) if pair else rows
    found = [_SPAN.fullmatch(part) for part in str(text).split(",")]
    spans = [(int(each[1] or 0), int(each[2]) if each[2] else None) for each in found if each]
    if len(spans) < len(found) or any(last is not None and last < first for first, last in spans):
        raise InputError(f"--rows takes FIRST:LAST, as in 5:28, 5: or 5:12,15:22; got {rows!r}")
    return sorted(spans, key=lambda span: span[0])


Settle = Callable[[str, list[str], Callable[[int], Iterable[object]]], Wanted]


def _from_file(
    path: Path,
    wanted: Wanted,
    settle: Settle,
    spans: Spans,
    mark: str | None,
    separator: str | None,
    sheet: str | None,
) -> Table:
    first = spans[0][0] if spans else None
    if (found := find_header(readings(path, separator, sheet), wanted, first)) is None:
        raise InputError(f"{path} is empty")
    reading, grid, header = found
    label, under = reading.label, grid.rows(slice(header.row + 1, None))
    wanted = settle(label, header.cells, lambda place: under.cells[:, place])
    places = places_in(label, header.cells, wanted, under.texts(0) if len(under.lines) else [])
    body = Body(reading, grid, header, places, spans)

    def columns() -> Columns:
        cells = {name: body.grid.cells[:, place] for name, place in places.items()}
        return Columns(label, reading.noun, body.grid.lines, cells)

    def unused() -> Iterable[object]:
        return np.delete(body.grid.cells, body.places, axis=1).ravel()

    mark = mark or columns().decimal_mark(unused, reading.separator)
    said = leave_out_summaries(body, mark) if len(body.grid.lines) and not body.declared else []
    advice = ", or leave its row out with --rows"
    values, on_cells = columns().read(mark, advice, clocks=not body.declared)
    merged = [name for name, place in places.items() if body.grid.merged[:, place].any()]
    said += [f"Read the merged cells in {name} as the value of each row." for name in merged]
    hashed = [str(cell).startswith("#") for cell in body.grid.cells[:, 0]]
    if any(hashed) and not all(hashed) and 0 not in body.places:
        said.append(f"Used {sum(hashed):,} rows whose label begins with #, as others do not.")
    lines, kept = body.grid.lines, np.ones(len(body.grid.lines), bool)
    names, said = listed(header.cells), on_cells + said
    return Table(label, names, reading.noun, values, lines, kept, body.left_out, said, path)


def _from_memory(source: PyTree, settle: Settle, spans: Spans, mark: str | None) -> Table:
    """A data frame or a dict has no structure to find: each of its rows is an observation."""
    keys = source if isinstance(source, Mapping) else member(source, "columns")
    if keys is None:
        got = type(source).__name__
        raise InputError(f"the table must be a path, a data frame or a dict of arrays, got {got}")
    keys, label = list(keys), "the table"
    header = [str(key).strip() for key in keys]

    def column_at(place: int) -> PyTree:
        if isinstance(source, pd.DataFrame):
            return source.iloc[:, place]
        column = source[keys[place]]
        return column if np.ma.isMA(column) else np.asarray(column)

    wanted = settle(label, header, lambda place: np.ravel(column_at(place)))
    places = places_in(label, header, wanted, [])
    try:
        frame = pd.DataFrame({name: column_at(place) for name, place in places.items()})
    except ValueError:
        shapes = ", ".join(f"{n} {np.shape(column_at(place))}" for n, place in places.items())
        raise InputError(f"the columns must be vectors of one length, got {shapes:.200}") from None
    left_out = {}
    if spans:
        if frame.index.dtype.kind not in "iu":
            raise InputError("rows counts by a data frame's index, which here is no whole numbers")
        inside = within(spans, frame.index.to_numpy())
        left_out = {} if inside.all() else {OUTSIDE: frame.index[~inside].tolist()}
        frame = frame[inside]
    cells = {name: _as_array(frame[name]) for name in places}
    columns = Columns(label, "row", frame.index.to_numpy(), cells)
    values, said = columns.read(mark or columns.decimal_mark(list, ","), "", clocks=False)
    kept = np.ones(len(frame), bool)
    return Table(label, listed(header), "row", values, columns.lines, kept, left_out, said, None)


def _as_array(column: pd.Series) -> np.ndarray:
    plain = isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf"
    return np.asarray(column if plain else column.astype(object))
