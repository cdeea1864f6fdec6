"""The cells of a file, before anything is known of their meaning."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jbea.core import limits
from jbea.results import InputError
from jbea.results.memory import require_memory

_TEXT_BYTES, _CELL_BYTES = 7, 120  # of memory while reading, for a character and for a cell
_FEWER = "keep fewer rows or columns, or use jbea.fit from Python"


class Grid(NamedTuple):
    """The rows that hold something.

    Attributes:
        cells: Objects, with "" for an empty cell.
        lines: The number of each row in the file, from 1.
        gaps: Whether a blank row lies before it.
        hidden: Whether a workbook hides it.
        merged: Whether a cell only shows the value of one above it, with which it is merged.
        aggregated: Whether it is a formula of a range of rows above it.
    """

    cells: np.ndarray
    lines: np.ndarray
    gaps: np.ndarray
    hidden: np.ndarray
    merged: np.ndarray
    aggregated: np.ndarray

    @classmethod
    def plain(cls, cells: np.ndarray, lines: np.ndarray, gaps: np.ndarray) -> "Grid":
        """With nothing hidden, merged or calculated."""
        return cls(
            cells, lines, gaps, np.zeros(len(cells), bool), *np.zeros((2, *cells.shape), bool)
        )

    def rows(self, chosen: np.ndarray | slice) -> "Grid":
        return Grid(*(field[chosen] for field in self))

    def texts(self, row: int) -> list[str]:
        """Up to the last cell that holds something."""
        cells = [str(cell).strip() for cell in self.cells[row]]
        while cells and not cells[-1]:
            cells.pop()
        return cells


class Reading(NamedTuple):
    """One way to read a file: with a separator, or on a sheet."""

    label: str
    separator: str  # empty for a sheet
    read: Callable[[int | None], Grid]  # the first rows, or all
    text: list[str]  # the lines of a text

    @property
    def noun(self) -> str:
        return "line" if self.separator else "row"


def require_room_for_bytes(path: Path, size: int) -> None:
    if size > limits.TABLE_MB * 10**6:
        raise InputError(f"{path} holds more than {limits.TABLE_MB} MB: {_FEWER}")
    require_memory(_TEXT_BYTES * size, f"reading {path}", _FEWER)


def require_room_for_cells(label: str, cells: int) -> None:
    require_memory(_CELL_BYTES * cells, f"reading {label}", _FEWER)
