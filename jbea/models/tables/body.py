"""The body of a table: the like rows under its header, apart from all that lies outside."""

import itertools
import re

import numpy as np

from jbea.models.tables.cells import Form, is_value, read_column, read_columns
from jbea.models.tables.grid import Grid, Reading
from jbea.models.tables.header import UNIT_ROWS, Header, Wanted, are_units, claims
from jbea.models.tables.labels import shape_of
from jbea.results import InputError

UNITS, BELOW, OUTSIDE = "units", "below the table", "outside the rows given"
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]$|N/A$)")  # and no spreadsheet's error
_COMMAS = "Decimal commas need quotation marks or another separator, and so do those of thousands"
_SPLIT = re.compile(r"-?[1-9]\d{0,2},\d{3}(\.\d+)?")
_UNNAMED = "Give each column a name, also one that only labels the rows"
_ORDERED = 20  # rows before a break, in which a column must be ordered to be expected to run on
_TITLES = 200  # rows with a label alone that are examined: a table with more has missing values

Spans = list[tuple[int, int | None]]  # of lines, with both ends; the last may be open


def within(spans: Spans, lines: np.ndarray) -> np.ndarray:
    inside = np.zeros(len(lines), bool)
    for first, last in spans:
        inside |= (lines >= first) & (lines <= (np.inf if last is None else last))
    return inside


class Body:
    """Attributes:
    grid: The rows that are left, as parts of the file are set aside.
    left_out: The lines of the others, by the reason.
    hidden: The wanted cells of the hidden rows.
    declared: Whether the user has said where the observations end.
    """

    def __init__(
        self, reading: Reading, grid: Grid, header: Header, places: dict[str, int], spans: Spans
    ) -> None:
        self.reading, self.grid, self._header = reading, grid, header
        self._names, self.places = list(places), list(places.values())
        self.left_out: dict[str, list[int]] = {}
        self.declared = bool(spans) and spans[-1][1] is not None
        self._header_line = int(grid.lines[header.row])
        if grid.gaps[header.row :].mean() > 0.75 and len(grid.gaps) > header.row + 2:
            grid.gaps[:] = False  # every other line is blank, which sets nothing apart
        self.grid = grid.rows(grid.lines != self._header_line)
        self.leave_out(self.grid.lines < self._header_line, "above the header")
        top = range(min(UNIT_ROWS, len(self.grid.lines)))
        units = list(itertools.takewhile(self._holds_units, top))
        self._units = [self.grid.texts(row) for row in units]
        self.leave_out(np.array(units, int), UNITS)
        if spans:
            self.leave_out(~within(spans, self.grid.lines), OUTSIDE)
        self.hidden = self.grid.cells[self.grid.hidden][:, self.places]
        self.leave_out(self.grid.hidden, "hidden in the workbook")
        repeats = np.flatnonzero(self.grid.merged[:, self.places].all(axis=1))
        self.leave_out(repeats, "merged with the row above")
        self.leave_out(self._comments(), "a comment")
        self._end_at_another_table()
        if not self.declared:
            self._end_at_notes()
            self._require_no_numbers_as_names()
        self._require_widths()
        self._require_no_replicates()

    def leave_out(self, rows: np.ndarray, reason: str) -> None:
        if len(lines := self.grid.lines[rows]):
            self.left_out.setdefault(reason, []).extend(lines.tolist())
            kept = ~np.isin(self.grid.lines, lines)
            gaps = np.diff(self.grid.gaps.cumsum()[kept], prepend=0) > 0  # they pass to the next
            self.grid = self.grid.rows(kept)._replace(gaps=gaps)

    def refusal(self, row: int, cause: str) -> InputError:
        return InputError(
            f"{self.reading.label}, {self.reading.noun} {self.grid.lines[row]} {cause}"
        )

    def ask_for_rows(self, row: int, cause: str, without: list[int] | None = None) -> InputError:
        """A refusal with its remedies: all the rows, or those but `without` or before `row`."""
        lines = self.grid.lines
        kept = np.arange(row) if without is None else np.delete(np.arange(len(lines)), without)
        stretches = np.split(kept, np.flatnonzero(np.diff(kept) > 1) + 1)
        ranges = ",".join(f"{lines[part[0]]}:{lines[part[-1]]}" for part in stretches if len(part))
        fewer = f"perhaps --rows {ranges}, or " if ranges else ""
        advice = f"Say which hold the observations: {fewer}--rows {lines[0]}:{lines[-1]} for all"
        return self.refusal(row, f"{cause}. {advice}")

    def _holds_units(self, row: int) -> bool:
        cells = self.grid.texts(row)
        return are_units(self.places, cells) and not self._is_header(cells)

    def _is_header(self, cells: list[str]) -> bool:
        return len(claims(cells, Wanted(self._names, []))) == len(self._names)

    def _forms(self) -> np.ndarray:
        return read_columns(self.grid.cells[:, self.places])[0]

    def _observed(self, forms: np.ndarray) -> np.ndarray:
        """Which rows have a value, or what is meant as one. A sentence may begin with a digit."""
        observed = np.asarray((forms >= Form.FAULTY).any(axis=1))
        for row in np.flatnonzero(forms.max(axis=1, initial=0) == Form.FAULTY).tolist():
            cell, *others = set(self.grid.cells[row]) - {""}
            sentence = isinstance(cell, str) and re.search(r"\s\w{3}", cell)
            observed[row] = bool(others) or not sentence
        return observed

    def _comments(self) -> np.ndarray:
        """A row that begins with `#` and has no number otherwise. With numbers, that is a label."""
        firsts = enumerate(self.grid.cells[:, 0])
        rows = [row for row, cell in firsts if isinstance(cell, str) and _COMMENT.match(cell)]
        shifted = self.reading.separator == " "  # where `#` is a cell of its own

        def is_comment(cells: np.ndarray) -> bool:
            labelled = 0 not in self.places and any(map(is_value, cells[self.places]))
            return not labelled or (shifted and cells[0] == "#")

        return np.array([row for row in rows if is_comment(self.grid.cells[row])], int)

    def _end_at_another_table(self) -> None:
        """Looks at each run of rows without a value: it may begin something else."""
        observed, grid = self._observed(self._forms()), self.grid
        edges = np.flatnonzero(np.diff(observed, prepend=True, append=True)).tolist()
        repeats, end, titles = list[int](), len(observed), 0
        for start, stop in zip(edges[::2], edges[1::2], strict=True):
            rows = {row: grid.texts(row) for row in range(start, stop)}
            between = start > 0 and stop < len(observed)
            if headers := [row for row, cells in rows.items() if self._is_header(cells)]:
                if observed[headers[0] :].any() or stop < len(observed):
                    self._require_continued(start, stop, headers[0], interrupted=end < start)
                repeats += [row for row in rows if row in headers or rows[row] in self._units]
            elif between and start < end and not self.declared:
                if self._heads_a_table(start, stop):
                    end = start
                elif titles < _TITLES:
                    titles += 1
                    self._require_no_title(start, stop)
        repeated, other = grid.lines[repeats], grid.lines[end:]
        self.leave_out(np.isin(self.grid.lines, other), "another table")
        self.leave_out(np.isin(self.grid.lines, repeated), "the header, repeated")

    def _require_continued(self, start: int, stop: int, header: int, *, interrupted: bool) -> None:
        """A header may stand again at the top of a page, with nothing else between the rows."""
        grid, cells = self.grid, self.grid.texts(header)
        alike = all(
            cells[place : place + 1] == [self._header.cells[place]] for place in self.places
        )
        bare = header == start and not (interrupted or grid.gaps[start : stop + 1].any())
        if not (alike and (self.declared or not start or (bare and self._runs_on(start, stop)))):
            raise self.ask_for_rows(start, "begins a second table with the same columns")

    def _heads_a_table(self, start: int, stop: int) -> bool:
        """Whether these rows are set apart from the body, and hold the names of other columns."""
        names = [list(filter(None, self.grid.texts(row))) for row in range(start, stop)]
        for row, words in enumerate(names, start):
            forms = read_column(self.grid.cells[row, self.places])[0]
            titled = row > start and len(set(names[0])) == 1
            apart = titled or self.grid.gaps[start : row + 1].any()
            if apart and len(set(words)) > 1 and (forms == Form.WORD).any():
                # Not a sample that was lost, a note, or the units, with the same rows going on.
                enough = len(words) >= (self.grid.cells[stop] != "").sum() - 1
                distinct = len(set(words)) == len(words) and not any(map(is_value, words))
                again = self.grid.texts(row) in self._units or self._runs_on(start, stop)
                return bool(enough and distinct and not again)
        return False

    def _require_no_title(self, start: int, stop: int) -> None:
        """A label alone is a row whose values are missing, or the title of what follows."""
        grid = self.grid
        first = next((place for place, cell in enumerate(self._header.cells) if cell), 0)
        for row in range(start, stop):
            label, above = str(grid.cells[row, first]), shape_of(grid.cells[start - 1, first])
            if not label or set(grid.texts(row)) - {""} != {label}:
                continue
            numbered = shape_of(label) == above != "w"
            apart = grid.gaps[start : stop + 1].any() or self._runs_on(start, stop) is False
            if apart and not numbered:
                raise self.ask_for_rows(start, f"seems to begin a second table, {label!r:.40}")

    def _runs_on(self, start: int, stop: int) -> bool | None:
        """Whether the first ordered column, if there is one, runs on across these rows."""
        rows = [*range(max(start - _ORDERED, 0), start), stop]
        for place in range(max(self.places) + 1):
            steps = np.diff(read_column(self.grid.cells[rows, place])[1])
            directions = set(np.sign(steps[:-1]).tolist()) - {0}
            if len(directions) == 1 and np.isfinite(steps).all():
                return bool(steps[-1] * directions.pop() >= 0)
        return None

    def _end_at_notes(self) -> None:
        """What follows the last observation is no part of the table, if it has words or a gap."""
        forms = self._forms()
        observed, worded = self._observed(forms), (forms == Form.WORD).any(axis=1)
        if len(whole := np.flatnonzero(observed & ~worded)):
            rows = np.arange(whole[-1] + 1, len(forms))
            labelled = forms[rows, np.argmin(self.places)] < Form.FAULTY
            apart = labelled & (self.grid.gaps[rows].cumsum() > 0)
            noted = ~observed[rows] & (forms[rows] != Form.MISSING).any(axis=1)
            self.leave_out(rows[apart | noted], BELOW)

    def _require_no_numbers_as_names(self) -> None:
        """A second header may hold years. Statistical offices number columns, as in A, 1, 2."""
        again = self.grid.gaps & (self.grid.cells[:, 0] == (self._header.cells[0] or None))
        for row in np.flatnonzero(again)[:1].tolist():
            raise self.ask_for_rows(row, "begins as the header does, so it seems a second table")
        if len(self.grid.lines) > 2 and len(cells := self.grid.texts(0)) > 2:
            numbers = [str(number) for number in range(1, len(cells) + 1)]
            first, second, third = map(shape_of, self.grid.cells[:3, 0])
            unlike = first != second == third and first in ("9", "a")
            if (cells == numbers and (unlike or len(cells) > 4)) or (
                unlike and cells[1:] == numbers[:-1]
            ):
                raise self.ask_for_rows(0, "seems to number the columns", without=[0])

    def _require_no_replicates(self) -> None:
        """In a text, a name that was merged over replicates stands above the first alone."""
        header, cells = [*self._header.cells, ""], self.grid.cells
        for place in self.places:
            if place + 1 < cells.shape[1] and not header[place + 1] and cells[:, place + 1].any():
                own, beside = read_columns(cells[:, place : place + 2])[1].T
                if 2 * np.sum(np.abs(own - beside) < np.nanstd(own) / 2) > len(own) > 2:
                    raise InputError(
                        f"in {self.reading.label}, {header[place]!r} is followed by like numbers "
                        "without a name, as if merged over replicates: name that column, or put "
                        "the replicates under one another"
                    )

    def _require_no_split_thousands(self) -> None:
        """An empty or a spare last column hides that 1,200 has become two cells."""
        lines = [self.reading.text[line - 1] for line in self.grid.lines]
        commas = np.array([0 if '"' in line else line.count(",") for line in lines])
        longer = self.grid.cells[commas > commas[commas > 0].min(initial=len(self.grid.cells.T))]
        for place in (place for place in self.places if place + 1 < len(longer.T) and len(longer)):
            if all(_SPLIT.fullmatch(",".join(cells[place : place + 2])) for cells in longer):
                row = int(np.argmax(commas == commas.max()))
                raise self.refusal(row, f"has more cells than others. {_COMMAS}")

    def _require_widths(self) -> None:
        mark, named, cells = self.reading.separator, len(self._header.cells), self.grid.cells
        if not mark:
            return
        unnamed = self.reading.text[self._header_line - 1].rstrip('\n" ').endswith(mark)
        for row in np.flatnonzero((cells[:, named:] != "").any(axis=1)).tolist():
            if not unnamed or (mark == "," and cells[row, named].isdigit()):
                count = f"has {len(self.grid.texts(row))} cells, but the header has {named}"
                raise self.refusal(row, f"{count}. {_COMMAS if mark == ',' else _UNNAMED}")
        if mark == ",":
            self._require_no_split_thousands()
        for row in np.flatnonzero(cells[:, named - 1] == "")[:1].tolist() if mark == " " else ():
            raise self.refusal(
                row,
                "has fewer cells than the header has words, and spaces do not show which go "
                "together. Quote names that have spaces, and write NA for a missing value",
            )
