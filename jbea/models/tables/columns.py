"""The wanted cells of the observations as numbers, with decimal points or decimal commas."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from jbea.models.tables.cells import (
    Form,
    Naming,
    read,
    read_column,
    require_no_bracketed_rows,
    require_no_midnight,
    require_numbers,
)
from jbea.results import Arrays, InputError

_MARKS = {"point": ".", ".": ".", "comma": ",", ",": ","}
_OTHER = {".": ",", ",": "."}
_DATED = re.compile(r"0\d\.\d+|\d\d?\.(19|20)\d\d")  # such as 08.30 or 3.2020
_HUNDREDS = re.compile(r"[-+(]?[1-9]\d\d\)?")  # as a column with thousands would have them

_READ_AS = {
    Form.DURATION: "Read the durations in {} as seconds.",
    Form.ACCOUNTED: "Read the numbers in {} that have brackets or a trailing minus as negative.",
    Form.DITTO: "Read the ditto marks in {} as the value above.",
}


def given_mark(decimal: str) -> str:
    if decimal not in _MARKS:
        raise InputError(f"--decimal takes point or comma, got {decimal!r}")
    return _MARKS[decimal]


def decimal_mark(
    columns: list[tuple[np.ndarray, Naming]], unused: Callable[[], Iterable[object]], separator: str
) -> str:
    """The mark that a cell of these columns proves, or that all other signs agree on.

    Args:
        unused: Gives the table's other cells. They may hold anything, so they are only a sign.
        separator: Commas between cells speak for decimal points, and semicolons against them.
    """
    proofs: dict[str, str] = {}
    doubts: dict[str, str] = {}
    among_hundreds = False
    for column, named in columns:
        texts = column if column.dtype.kind in "OU" else ()
        proven, doubtful = _evidence(texts, "".join(proofs))
        proofs = {mark: named(row) for mark, row in proven.items()} | proofs
        doubts = {mark: named(row) for mark, row in doubtful.items()} | doubts
        if doubtful and not proofs:
            among_hundreds |= any(isinstance(x, str) and _HUNDREDS.fullmatch(x) for x in texts)
    if len(proofs) == 2:
        raise InputError(f"it mixes decimal points and commas: {proofs['.']} and {proofs[',']}")
    if proofs or not doubts:
        return next(iter(proofs), ".")

    mark, cell = next(iter(doubts.items()))
    others = (cell for cell in unused() if not _DATED.fullmatch(str(cell)))
    elsewhere, usual = set(_evidence(others, "")[0]), {"."} if separator == "," else set()
    against = among_hundreds or (separator, mark) == (";", ".")
    if len(doubts) == 1 and elsewhere | usual == {mark} and not against:
        return mark
    if len(doubts) == 1 and elsewhere == {_OTHER[mark]} and among_hundreds:
        return _OTHER[mark]
    raise InputError(
        f"{cell} could have a decimal mark or a thousands separator. Say which with --decimal "
        "point or --decimal comma"
    )


def _evidence(cells: Iterable[object], known: str) -> tuple[dict[str, int], dict[str, int]]:
    """For each mark, the first cell that proves it, and the first that has it and proves none."""
    proven: dict[str, int] = {}
    doubtful: dict[str, int] = {}
    for row, cell in enumerate(cells):
        if isinstance(cell, str) and ("," in cell or ("." in cell and "." not in known)):
            marks = [m for m in ".," if read(cell, m)[0] in (Form.NUMBER, Form.ACCOUNTED)]
            if len(marks) == 1:
                proven.setdefault(marks[0], row)
                known += marks[0] if marks[0] not in known else ""
            elif marks:
                doubtful.setdefault("," if "," in cell else ".", row)
    return proven, doubtful


class Columns(NamedTuple):
    """The wanted cells of the observations."""

    label: str
    noun: str
    lines: np.ndarray
    cells: dict[str, np.ndarray]

    def naming(self, name: str) -> Naming:
        def named(row: int) -> str:
            cell = str(self.cells[name][row])[:40]
            return f"{cell!r} ({self.noun} {self.lines[row]}, column {name})"

        return named

    def decimal_mark(self, unused: Callable[[], Iterable[object]], separator: str) -> str:
        try:
            return decimal_mark(
                [(x, self.naming(n)) for n, x in self.cells.items()], unused, separator
            )
        except InputError as error:
            raise InputError(f"{self.label}: {error}") from None

    def read(self, mark: str, advice: str, *, clocks: bool) -> tuple[Arrays, list[str]]:
        """The numbers, and remarks on cells that were not plain ones.

        With `clocks`, a time that may have passed midnight is refused.
        """
        columns, said = {}, []
        for name, cells in self.cells.items():
            forms, columns[name] = read_column(cells, mark)
            try:
                require_numbers(cells, forms, columns[name], self.naming(name), advice)
                require_no_bracketed_rows(forms, self.naming(name))
                if clocks:
                    require_no_midnight(forms, columns[name], self.naming(name))
            except InputError as error:
                raise InputError(f"{self.label}: {error}") from None
            said += [text.format(name) for form, text in _READ_AS.items() if form in forms]
        return columns, said
