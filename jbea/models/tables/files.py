"""A file as grids of cells, whose index is the line or the row that each came from."""

import functools
import io
import itertools
import re
import warnings
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from bs4 import UnicodeDammit

from jbea.results import InputError, PyTree, first_line, one_of
from jbea.results.memory import require_memory

_LARGEST = 500 * 10**6  # bytes, when unpacked
_TEXT_BYTES, _CELL_BYTES = 7, 120  # of memory while reading, for a character and for a cell
_FEWER = "keep fewer rows or columns, or use jbea.fit from Python"
_SEPARATORS = (",", ";", "\t", "|", " ")
_WORKBOOKS, _OTHERS = (".xlsx", ".xlsm"), (".xls", ".xlsb", ".ods", ".numbers")


class Grid(NamedTuple):
    """One way to read a file: with a separator, or on a sheet."""

    label: str
    separator: str  # empty for a sheet
    read: Callable[[int | None], pd.DataFrame]  # the first rows or all; "" for an empty cell
    lines: list[str]  # the first of a text


def grids(path: Path, separator: str | None, sheet: str | None) -> list[Grid]:
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    if path.suffix.lower() in _WORKBOOKS:
        return _sheets(path, sheet)
    if sheet is not None:
        raise InputError(f"{path} is no .xlsx workbook, so it has no sheet {sheet!r}")
    separator = {"tab": "\t", r"\t": "\t", "space": " "}.get(separator or "", separator)
    if separator is not None and len(separator) != 1:
        raise InputError(f"--separator takes one character, tab or space; got {separator!r}")
    _require_room(path, path.stat().st_size)
    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup
    if text is None or "\0" in text or path.suffix.lower() in _OTHERS:
        raise InputError(f"{path} is not a text table: save it as .xlsx, or as CSV in UTF-8")
    lines = io.StringIO(text, newline=None).readlines()
    return [
        Grid(str(path), mark, functools.partial(_split, path, lines, mark), lines)
        for mark in (_SEPARATORS if separator is None else (separator,))
    ]


def _require_room(path: Path, size: int) -> None:
    if size > _LARGEST:
        raise InputError(f"{path} holds more than {_LARGEST // 10**6} MB: {_FEWER}")
    require_memory(_TEXT_BYTES * size, f"reading {path}", _FEWER)


def _split(path: Path, lines: list[str], mark: str, rows: int | None) -> pd.DataFrame:
    lines = lines[:rows]
    text = "".join(lines)
    width = max((len(line.split(mark.strip(" ") or None)) for line in lines), default=0) + 1
    require_memory(_CELL_BYTES * width * len(lines), f"reading {path}", _FEWER)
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
        cells = read(io.StringIO(text))
    except pd.errors.ParserError:  # with the quotation closed, its cell shows where it began
        cells = read(io.StringIO(text + '"'))
    cells.index += 1
    if len(cells) < len(lines):
        joined = cells.agg("\0".join, axis=1)
        cells.index += joined.str.count("\n").cumsum().shift(fill_value=0).to_numpy()
        swallowed = joined.str.contains(rf"\n[-+.\d]+{re.escape(mark)}|\n\0*$").to_numpy()
        if rows is None and swallowed.any():
            line = cells.index[swallowed.argmax()]
            raise InputError(f"{path}, line {line}: a quotation mark is not closed")
    return _trimmed(cells.map(str.strip))


def _trimmed(cells: pd.DataFrame) -> pd.DataFrame:
    return cells[(cells != "").any(axis=1)].astype(object)


def _sheets(path: Path, sheet: str | None) -> list[Grid]:
    import openpyxl

    if not path.stat().st_size:
        return []
    with warnings.catch_warnings(action="ignore"):  # of styles and extensions that it skips
        try:
            with zipfile.ZipFile(path) as archive:
                _require_room(path, sum(entry.file_size for entry in archive.infolist()))
            book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), True, data_only=True)
        except (InputError, OSError):
            raise
        except Exception as error:
            raise InputError(
                f"{path} is damaged, has a password, or is no workbook ({first_line(error):.80})"
            ) from error
    sheets = [each for each in book.worksheets if each.sheet_state == "visible"]
    if sheet is not None:
        sheets = [book[one_of("sheet", sheet, (each.title for each in book.worksheets))]]
    labels = (f"{path}, sheet {each.title!r}" for each in sheets)
    return [
        Grid(label, "", functools.partial(_cells, label, each), [])
        for label, each in zip(labels, sheets, strict=True)
    ]


def _cells(label: str, sheet: PyTree, rows: int | None) -> pd.DataFrame:
    sheet.reset_dimensions()  # which some programs state wrongly
    numbered = enumerate(sheet.iter_rows(values_only=True), 1)
    filled = (pair for pair in numbered if any(cell is not None for cell in pair[1]))
    try:
        with warnings.catch_warnings(action="ignore"):
            found = dict(itertools.islice(filled, rows))
    except Exception as error:
        raise InputError(f"{label} is damaged ({first_line(error):.80})") from error
    require_memory(
        _CELL_BYTES * len(found) * max(map(len, found.values()), default=0), label, _FEWER
    )
    columns = itertools.zip_longest(*found.values())
    cells = pd.DataFrame(dict(enumerate(columns)), list(found), dtype=object)
    return _trimmed(cells.where(cells.notna(), ""))
