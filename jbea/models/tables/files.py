"""The ways to read a file, and a text as a grid of cells."""

import functools
import io
import re
import statistics
from pathlib import Path

import numpy as np
import pandas as pd

from jbea.models.tables.cells import is_value
from jbea.models.tables.grid import Grid, Reading, require_room_for_bytes, require_room_for_cells
from jbea.results import InputError

_SEPARATORS = (",", ";", "\t", "|", " ")
_WORKBOOKS, _OTHERS = (".xlsx", ".xlsm"), (".xls", ".xlsb", ".ods", ".numbers")


def readings(path: Path, separator: str | None, sheet: str | None) -> list[Reading]:
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a folder, a pipe or a device: save the table as a file")
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    if path.suffix.lower() in _WORKBOOKS:
        from jbea.models.tables.workbooks import sheets

        return sheets(path, sheet)
    if sheet is not None:
        raise InputError(f"{path} is no .xlsx workbook, so it has no sheet {sheet!r}")
    separator = {"tab": "\t", r"\t": "\t", "space": " "}.get(separator or "", separator)
    if separator is not None and len(separator) != 1:
        raise InputError(f"--separator takes one character, tab or space; got {separator!r}")
    require_room_for_bytes(path, path.stat().st_size)
    from bs4 import UnicodeDammit

    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup
    if text is None or "\0" in text or path.suffix.lower() in _OTHERS:
        raise InputError(f"{path} is not a text table: save it as .xlsx, or as CSV in UTF-8")
    lines = io.StringIO(text, newline=None).readlines()
    return [
        Reading(str(path), mark, functools.partial(_split, path, lines, mark), lines)
        for mark in (_SEPARATORS if separator is None else (separator,))
    ]


def _plainly(line: str, mark: str) -> list[str]:
    """The cells of a line, if no quotation mark meant anything."""
    return line.split(mark.strip(" ") or None)


def _split(path: Path, lines: list[str], mark: str, rows: int | None) -> Grid:
    lines = lines[:rows]
    widths = [len(_plainly(line, mark)) for line in lines]
    width = max(widths, default=0) + 1
    require_room_for_cells(str(path), width * len(lines))
    usual = statistics.mode([count for count in widths if count > 1] or [1])
    text = "".join(_with_dittos(line, mark, usual) if '"' in line else line for line in lines)
    if len(lines) > 1 and lines[0][0] == lines[1][0] == '"' and set(widths[1:]) == {widths[0] + 1}:
        text = f"*{mark}{text}"  # R gives the column of row names no cell in the header
    read = functools.partial(
        pd.read_csv,
        sep=r"\s+" if mark == " " else mark,
        names=range(width),
        index_col=False,
        dtype=object,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
    )
    try:
        cells = read(io.StringIO(text)).to_numpy()
    except pd.errors.ParserError:  # with the quotation closed, its cell shows where it began
        cells = read(io.StringIO(text + '"')).to_numpy()
    numbers = np.arange(1, len(cells) + 1)
    if len(cells) < len(lines):
        breaks = np.array(["".join(row).count("\n") for row in cells])
        numbers += breaks.cumsum() - breaks
        for row in np.flatnonzero(breaks) if rows is None else ():
            if any(_swallows_rows(cell, mark, usual) for cell in cells[row]):
                raise InputError(
                    f"{path}, line {numbers[row]}: a quotation mark is not closed there, and "
                    "would join the following rows into one cell"
                )
    cells = np.frompyfunc(str.strip, 1, 1)(cells)
    filled = (cells != "").any(axis=1)
    gaps = np.concatenate([[False], ~filled])[:-1]
    return Grid.plain(cells, numbers, gaps).rows(filled)


def _with_dittos(line: str, mark: str, usual: int) -> str:
    """A quotation mark alone in its cell is a ditto mark, if that gives the row its usual width."""
    cells = [cell.strip() for cell in _plainly(line, mark)]
    quoted = (cell for cell in cells if '"' in cell and cell != '"')
    if len(cells) != usual or not all(re.fullmatch(r'"[^"]*"|[^"].*', cell) for cell in quoted):
        return line
    return mark.join('""""' if cell == '"' else cell for cell in cells) + "\n"


def _swallows_rows(cell: str, mark: str, usual: int) -> bool:
    """Whether a cell of several lines holds what looks like a row of the table."""
    for line in cell.split("\n") if "\n" in cell else ():
        parts = _plainly(line, mark)
        values = sum(is_value(part.strip()) for part in parts)
        if values > 1 or (values and len(parts) >= usual):
            return True
    return False
