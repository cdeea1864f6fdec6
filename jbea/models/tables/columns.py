"""The wanted cells of the observations, as numbers."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from jbea.models.tables.cells import (
    Form,
    Naming,
    read_column,
    require_no_bracketed_rows,
    require_no_midnight,
    require_numbers,
)
from jbea.models.tables.decimal_mark import decimal_mark
from jbea.results import Arrays, InputError

_READ_AS = {
    Form.DURATION: "Read the durations in {} as seconds.",
    Form.ACCOUNTED: "Read the numbers in {} that have brackets or a trailing minus as negative.",
    Form.DITTO: "Read the ditto marks in {} as the value above.",
}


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
