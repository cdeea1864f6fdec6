"""The sheets of a workbook as grids, in memory that follows the cells that hold something.

openpyxl's rows are as wide as their last formatted cell, and tell nothing of merged cells, hidden
rows or formulas. So the sheets are read with the parser underneath them.
"""

import datetime
import functools
import io
import itertools
import re
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.reader.excel import ExcelReader
from openpyxl.styles.numbers import BUILTIN_FORMATS, STRIP_RE
from openpyxl.utils import get_column_letter
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

from jbea.models.tables.cells import Unreadable
from jbea.models.tables.grid import Grid, Reading, require_room_for_bytes, require_room_for_cells
from jbea.results import InputError, PyTree, first_line, one_of

_RECALCULATED = re.compile(rb"""fullCalcOnLoad=["'](1|true)""")
_RANGE = re.compile(r"(?<![!\w$])\$?[A-Z]+\$?(\d+):\$?[A-Z]+\$?(\d+)")  # on the same sheet
_RAISED = str.maketrans("0123456789+-", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻")
_UNCALCULATED = Unreadable(
    "a formula",
    "has not been calculated. A formula has a value only once a spreadsheet has saved it: open "
    "the workbook, recalculate it and save it",
)


def sheets(path: Path, name: str | None) -> list[Reading]:
    if not path.stat().st_size:
        return []
    with warnings.catch_warnings(action="ignore"):  # of styles and extensions that it skips
        try:
            with zipfile.ZipFile(path) as archive:
                require_room_for_bytes(path, sum(entry.file_size for entry in archive.infolist()))
            content = io.BytesIO(path.read_bytes())
            reader = ExcelReader(content, read_only=True, data_only=True, rich_text=True)
            reader.read()
        except (InputError, OSError):
            raise
        except Exception as error:
            raise InputError(
                f"{path} is damaged, has a password, or is no workbook ({first_line(error):.80})"
            ) from error
    book = reader.wb
    # A program that cannot calculate stores 0 for each formula, and asks for a calculation.
    placeholders = bool(_RECALCULATED.search(reader.archive.read(reader.parser.workbook_part_name)))
    chosen = [each for each in book.worksheets if each.sheet_state == "visible"]
    if name is not None:
        chosen = [book[one_of("sheet", name, (each.title for each in book.worksheets))]]
    labels = (f"{path}, sheet {each.title!r}" for each in chosen)
    return [
        Reading(label, "", functools.partial(_grid, label, each, placeholders), [])
        for label, each in zip(labels, chosen, strict=True)
    ]


class _Parser(WorkSheetParser):  # type: ignore[misc]
    """Attributes:
    aggregated: The row and column of each formula that takes a range of the rows above it.
    hidden: The numbers of the hidden rows.
    zeros: For each column, the rows of its formulas, as long as they all give 0.
    """

    def __init__(self, sheet: PyTree, source: PyTree) -> None:
        book = sheet.parent
        self._times = {style for style in book._date_formats if _shows_no_date(book, style)}
        dates = set(book._date_formats) - self._times
        super().__init__(source, sheet._shared_strings, True, book.epoch, dates, rich_text=True)
        self.aggregated: list[tuple[int, int]] = []
        self.hidden: set[int] = set()
        self.zeros: dict[int, list[int] | None] = {}

    def parse_cell(self, element: Element) -> PyTree:
        cell = super().parse_cell(element)
        if cell["style_id"] in self._times and type(cell["value"]) in (int, float):
            cell["value"] = datetime.timedelta(days=cell["value"])
        if (formula := element.find(FORMULA_TAG)) is not None:
            ranges = _RANGE.findall(formula.text or "")
            if any(int(first) < int(last) < cell["row"] for first, last in ranges):
                self.aggregated.append((cell["row"], cell["column"]))
            if cell["value"] is None and element.get("t") != "str":  # else it gives an empty text
                cell["value"] = _UNCALCULATED
            elif cell["value"]:
                self.zeros[cell["column"]] = None
            elif (rows := self.zeros.setdefault(cell["column"], [])) is not None:
                rows.append(cell["row"])
        return cell

    def filled_rows(self) -> Iterator[tuple[int, dict[int, PyTree]]]:
        for number, cells in self.parse():
            layout = self.row_dimensions.pop(str(number), {})
            if layout.get("hidden") in ("1", "true") or not float(layout.get("ht", 1)):
                self.hidden.add(number)
            values = {cell["column"]: _stripped(cell["value"]) for cell in cells}
            if filled := {column: value for column, value in values.items() if value != ""}:
                yield number, filled


def _as_shown(part: str | TextBlock) -> str:
    """An exponent or the mark of a footnote must not become a digit."""
    raised = isinstance(part, TextBlock) and part.font and part.font.vertAlign == "superscript"
    return str(part).translate(_RAISED) if raised else str(part)


def _stripped(value: PyTree) -> PyTree:
    if isinstance(value, CellRichText):
        value = "".join(map(_as_shown, value))
    return "" if value is None else value.strip() if isinstance(value, str) else value


def _shows_no_date(book: PyTree, style: int) -> bool:
    """Then the cell holds a duration, also if the format shows only what is beyond whole days."""
    number = book._cell_styles[style].numFmtId
    shown = BUILTIN_FORMATS.get(number) or book._number_formats[number - 164]
    letters = STRIP_RE.sub("", shown).lower()
    return bool(re.search(r"[hs]|\[m", letters)) and not re.search("[dy]", letters)


def _grid(label: str, sheet: PyTree, placeholders: bool, most: int | None) -> Grid:
    try:
        with warnings.catch_warnings(action="ignore"), sheet._get_source() as source:
            parser = _Parser(sheet, source)
            rows = dict(sorted(itertools.islice(parser.filled_rows(), most), key=lambda x: x[0]))
    except Exception as error:
        raise InputError(f"{label} is damaged ({first_line(error):.80})") from error
    for column, numbers in parser.zeros.items() if placeholders else ():
        for number in (number for number in numbers or () if number in rows):
            rows[number][column] = _UNCALCULATED
    lines, columns = np.array(list(rows), int), sorted(set().union(*rows.values()))
    require_room_for_cells(label, len(lines) * len(columns))
    cells = np.full((len(lines), len(columns)), "", object)
    for row, values in enumerate(rows.values()):
        cells[row] = [values.get(column, "") for column in columns]
    grid = Grid.plain(cells, lines, np.diff(lines, prepend=0) > 1)
    grid.hidden[:] = np.isin(lines, list(parser.hidden))
    for number, column in parser.aggregated:
        if column in rows.get(number, ()):
            grid.aggregated[np.searchsorted(lines, number), columns.index(column)] = True
    for area in parser.merged_cells.mergeCell if parser.merged_cells else ():
        if area.min_col in rows.get(area.min_row, ()):
            _spread(grid, columns, area)
    return grid


def _spread(grid: Grid, columns: list[int], area: PyTree) -> None:
    """A merged cell counts in each row that it covers. A number serves only one column."""
    top, bottom = np.searchsorted(grid.lines, [area.min_row, area.max_row + 1])
    left, right = np.searchsorted(columns, [area.min_col, area.max_col + 1])
    value, name = grid.cells[top, left], f"{get_column_letter(area.min_col)}{area.min_row}"
    across = Unreadable(f"a cell merged with {name}", "has no value of its own: unmerge it")
    grid.cells[top:bottom, left:right] = value if isinstance(value, str) else across
    grid.cells[top:bottom, left] = value
    grid.merged[top + 1 : bottom, left:right] = True
    grid.gaps[top + 1 : bottom + 1] &= grid.lines[top + 1 : bottom + 1] > area.max_row + 1
