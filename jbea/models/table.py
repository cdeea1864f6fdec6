"""Columns of a table as people save it. The names that are wanted show where its header is."""

import csv
import io
import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from bs4 import UnicodeDammit

from jbea.models.cells import Cell, is_missing, numbers
from jbea.results import InputError
from jbea.results.memory import require_memory

_LARGEST = 500 * 10**6  # bytes
_TEXT_BYTES, _CELL_BYTES = 7, 200  # of memory while reading, for a character and a wanted cell
_FEWER = "keep fewer rows or columns, or use jbea.fit from Python"
_UNIT_ROWS = 3  # under the header, at most: Origin writes units and comments, loggers as many
_PREAMBLE = 200  # lines above the header, at most
_SEPARATORS = (",", ";", "\t", "|", " ")
_SUMMARY = re.compile(r"(grand |sub)?totals?:?|sum:?|mean:?|average:?", re.IGNORECASE)
# A number, even a mistyped or a censored one. Not 1/s or 10^3 cells.
_MEASURED = re.compile(
    r"(?!1 ?/ ?[^\d ]|10\^)[^\w(\[]*\d.*|[-+]?inf(inity)?", re.IGNORECASE | re.DOTALL
)

Line = tuple[int, list[str]]


class Table(NamedTuple):
    columns: dict[str, np.ndarray]
    lines: np.ndarray  # of each row in the file
    dropped: int  # rows with a missing value
    units: list[int]  # the lines under the header that were taken for units


def read_table(path: Path, names: list[str], separator: str | None, decimal: str | None) -> Table:
    """The columns `names`, as numbers. Other columns may hold anything."""
    text = _text(path)
    cells_wanted = max(text.count("\n"), text.count("\r")) * (len(names) + 1)
    require_memory(_TEXT_BYTES * len(text) + _CELL_BYTES * cells_wanted, f"reading {path}", _FEWER)
    separator = {"tab": "\t", r"\t": "\t", "space": " "}.get(separator or "", separator)
    if separator is not None and len(separator) != 1:
        raise InputError(f"--separator takes one character, tab or space; got {separator!r}")
    separator, header, rows = _find_header(path, text, names, separator)
    places = {name: _place(path, header, name) for name in names}
    kept: list[tuple[int, list[str]]] = []
    dropped, units = 0, dict[int, list[str]]()
    for line, cells in rows:
        if cells == header or cells in units.values() or cells[0].startswith("# "):
            continue
        wanted = [cells[place] if place < len(cells) else "" for place in places.values()]
        if not (kept or dropped) and len(units) < _UNIT_ROWS and _are_units(places.values(), cells):
            units[line] = cells
            continue
        _check_row(f"{path}, line {line}", cells, header, separator)
        if not all(map(is_missing, wanted)):
            kept.append((line, wanted))
        else:
            dropped += 1

    listed = [
        Cell(text, line, name) for line, row in kept for name, text in zip(names, row, strict=True)
    ]
    values = numbers(path, listed, decimal, separator).reshape(len(kept), len(names))
    complete = ~np.isnan(values).any(1)
    if not complete.any():
        raise InputError(f"{path} has no row with a value in each of {', '.join(names)}")
    lines = np.array([line for line, _ in kept])[complete]
    columns = dict(zip(names, values[complete].T, strict=True))
    return Table(columns, lines, dropped + int((~complete).sum()), list(units))


def _text(path: Path) -> str:
    if not path.exists() or path.is_dir():
        raise InputError(f"there is no file {path}")
    if path.stat().st_size > _LARGEST:
        raise InputError(f"{path} is larger than {_LARGEST // 10**6} MB: use jbea.fit from Python")
    require_memory(_TEXT_BYTES * path.stat().st_size, f"reading {path}", _FEWER)
    text = UnicodeDammit(
        path.read_bytes(), user_encodings=["utf-8", "cp1252"]
    ).unicode_markup  # after a BOM
    if text is None or "\0" in text or path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise InputError(f"{path} is not a text table: save it as CSV in UTF-8")
    return text


def _rows(path: Path, text: str, separator: str, *, strict: bool) -> Iterator[Line]:
    """The lines that are not blank, with their numbers."""
    lines: Iterator[str] = io.StringIO(text, newline=None)
    if separator == " ":
        lines = (line.strip().replace("\t", " ") for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    swallowed = re.compile(rf"\n[-+.\d]+{re.escape(separator)}|\n$")  # rows inside a cell
    try:
        first = 1
        for row in reader:
            cells = [cell.strip() for cell in row]
            if strict and reader.line_num > first and any(map(swallowed.search, row)):
                raise InputError(f"{path}, line {first}: a quotation mark is not closed")
            if any(cells):
                yield first, cells
            first = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise InputError(
                f"{path}, line {first}: {error}; is a quotation mark not closed?"
            ) from None


def _spelling(name: str) -> str:
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", name).casefold()).strip("_")


def _matches(header: list[str], name: str) -> list[int]:
    """The exact name; else any spelling of it; else that with a unit behind it, as in `x (mm)`."""
    bare = [re.sub(r"\s*[(\[][^()\[\]]*[)\]]$", "", cell) for cell in header]
    for cells, wanted in (
        (header, name),
        *((map(_spelling, c), _spelling(name)) for c in (header, bare)),
    ):
        if found := [place for place, cell in enumerate(cells) if cell == wanted]:
            return found
    return []


def _place(path: Path, header: list[str], name: str) -> int:
    found = _matches(header, name)
    if len(found) > 1:
        listed = " and ".join(repr(header[place]) for place in found)
        raise InputError(f"{path} has several columns that {name!r} could mean: {listed}")
    return found[0]


def _find_header(
    path: Path, text: str, names: list[str], separator: str | None
) -> tuple[str, list[str], Iterator[Line]]:
    """The line that has all the names and is followed by a number in one of their columns."""
    candidates = []
    for mark in _SEPARATORS if separator is None else (separator,):
        top = list(itertools.islice(_rows(path, text[: 10**6], mark, strict=False), _PREAMBLE))
        for index, (_, cells) in enumerate(top):
            header = cells[1:] if mark == " " and cells[0] == "#" else cells
            places = [found[0] for name in names if (found := _matches(header, name))]
            under = [row for _, row in top[index + 1 : index + 2 + _UNIT_ROWS]]
            below = next((row for row in under if not _are_units(places, row)), [])
            numeric = any(re.match(r"\W*\d", below[p]) for p in places if p < len(below))
            if not places:  # the error should then show the line above the first numbers
                numeric = _starts_numbers(header, below) and mark != " "
            if len(set(places)) < len(places):
                continue
            rank = (
                len(places),
                numeric,
                mark != " " and len(header) > 1,
                len(header) == len(below),
                -index,
            )
            candidates.append((rank, mark, index, header))
    if not candidates:
        raise InputError(f"{path} is empty")
    rank, mark, index, header = max(candidates, key=lambda candidate: candidate[0])
    if rank[0] < len(names):
        missing = next(name for name in names if not _matches(header, name))
        listed = ", ".join(cell if cell.isidentifier() else f"`{cell}`" for cell in header[:20])
        hint = "The table needs a header; see also --separator"
        if rank[0]:
            hint = "Write exp(x) for e^x" if missing == "e" else "Put an unusual name in backquotes"
        raise InputError(
            f"{missing!r} is not a column of {path} (found: {listed:.200}) and has no "
            f"--bounds {missing}=LOW:HIGH. {hint}"
        )
    return mark, header, itertools.islice(_rows(path, text, mark, strict=True), index + 1, None)


def _are_units(places: Iterable[int], cells: list[str]) -> bool:
    """A row with text in a wanted column, and nothing that could be meant as a measurement."""
    worded = any(not is_missing(cells[place]) for place in places if place < len(cells))
    return worded and not any(map(_MEASURED.fullmatch, cells))


def _starts_numbers(cells: list[str], below: list[str]) -> bool:
    numeric = [any(re.fullmatch(r"[-+]?[\d.,]+", cell) for cell in row) for row in (cells, below)]
    return numeric == [False, True] and len(cells) == len(below) > 1


def _check_row(where: str, cells: list[str], header: list[str], separator: str) -> None:
    named = max(place for place, name in enumerate(header) if name) + 1
    if any(cells[len(header) :]) or (
        separator == "," and any(cells[named:]) and cells[named].isdigit()
    ):
        hint = " Decimal commas need quotation marks, or another separator." * (separator == ",")
        raise InputError(f"{where} has {len(cells)} cells, but the header has {named}.{hint}")
    if separator == " " and len(cells) < len(header):
        raise InputError(f"{where} has too few cells, and spaces do not show which is missing")
    if label := next(filter(_SUMMARY.fullmatch, cells), None):
        raise InputError(f"{where} is labelled {label!r}, so it seems no observation: delete it")
