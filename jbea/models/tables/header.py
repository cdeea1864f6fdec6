"""Where a table's header is, and whether each name of a formula means a column or a parameter."""

import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from jbea.models.tables.cells import Form, is_value, read
from jbea.models.tables.grid import Grid, Reading
from jbea.results import InputError

UNIT_ROWS = 3  # under the header, at most: Origin writes units and comments, loggers as many
_PREAMBLE = 400  # lines above the header, at most
_DESCRIBING = re.compile("units?:?|comments?:?|long name", re.IGNORECASE)  # as Origin labels them
# Units that look like numbers: thousands, and the widths of the US Geological Survey's columns.
_LIKE_NUMBERS = re.compile(r"'?000s?|\(1?[ ,.']?000s?\)|\d+[dns]")

# Whether a name can be a parameter, if these others are the columns; and whether it must be one.
ParameterTest = Callable[[str, list[str]], tuple[bool, bool]]


class Wanted(NamedTuple):
    needed: list[str]
    possible: list[str]  # names that are columns if the table has them


class Header(NamedTuple):
    """Attributes:
    fit: The needed names that it has, all the wanted ones, and whether numbers follow.
    plausible: What else speaks for its separator.
    row: Its place in the grid; of two rows, that of the lower.
    """

    fit: tuple[int, int, bool]
    plausible: tuple[bool, bool]
    row: int
    cells: list[str]


def _spelling(name: str) -> str:
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", name).casefold()).strip("_")


def _without_unit(cell: str) -> str:
    return re.sub(r"\s*[(\[][^()\[\]]*[)\]]$", "", cell)


def is_spelled_as(cell: str, name: str) -> bool:
    return name in (cell, _without_unit(cell))


def _matches(header: list[str], name: str) -> list[int]:
    """The exact name; else that with a unit behind it, as in `x (mm)`; else another spelling."""
    bare = list(map(_without_unit, header))
    spelled = [(map(_spelling, cells), _spelling(name)) for cells in (header, bare)]
    for cells, wanted in ((header, name), (bare, name), *spelled):
        if found := [place for place, cell in enumerate(cells) if cell == wanted]:
            return found
    return []


def claims(header: list[str], wanted: Wanted) -> dict[str, list[int]]:
    """A column goes to one name: `T` is not the column `t`, if `t` is wanted too."""
    found: dict[str, list[int]] = {}
    names = (*wanted.needed, *wanted.possible)
    for name in sorted(names, key=lambda name: not any(is_spelled_as(c, name) for c in header)):
        if (places := _matches(header, name)) and places not in found.values():
            found[name] = places
    return {name: found[name] for name in names if name in found}


def listed(header: list[str]) -> str:
    names = (cell if cell.isidentifier() else f"`{cell}`" for cell in header[:20] if cell)
    return f"{', '.join(names):.200}"


def places_in(label: str, header: list[str], wanted: Wanted, below: list[str]) -> dict[str, int]:
    """`below` is the row under the header, where a name over several columns has its parts."""
    found = claims(header, wanted)
    for name in (name for name in wanted.needed if name not in found):
        hint = "Put an unusual name in backquotes" if found else "The table needs a header"
        raise InputError(f"{name!r} is not a column of {label} (found: {listed(header)}). {hint}")
    for name, places in found.items():
        if parts := _parts_under(header, below, places[0]):
            raise InputError(
                f"in {label}, the merged header {header[places[0]]!r} stands over several columns "
                f"({listed(parts)}): name one, as in `{header[places[0]]} {parts[-1]}`"
            )
        if len(places) > 1:
            both = " and ".join(repr(header[place]) for place in places)
            raise InputError(f"{label} has several columns that {name!r} could mean: {both}")
    return {name: places[0] for name, places in found.items()}


def _parts_under(upper: list[str], lower: list[str], place: int) -> list[str]:
    """The names under a cell that spans columns. A text export leaves the rest of it empty."""
    span = [place]
    while (end := span[-1] + 1) < len(lower) and upper[end : end + 1] in ([], [""], [upper[place]]):
        span.append(end)
    parts = [lower[column] for column in span if column < len(lower) and lower[column]]
    return parts if len(set(parts)) > 1 and not any(map(is_value, lower)) else []


def find_header(
    readings: list[Reading], wanted: Wanted, first: int | None
) -> tuple[Reading, Grid, Header] | None:
    """The row that has most of the names, and is followed by a number in one of their columns.

    Of equal ones it is the first, or that of the table at the line `first`.
    """
    top = _PREAMBLE + (first or 0)
    tried = ((each, _best(each, each.read(top), wanted, first)) for each in readings)
    if not (found := [(reading, header) for reading, header in tried if header]):
        return None
    reading, best = max(found, key=lambda pair: (pair[1].fit, pair[1].plausible, -pair[1].row))
    rivals = dict.fromkeys(each.label for each, header in found if header.fit == best.fit)
    if len(rivals) > 1 and best.fit[0] == len(wanted.needed):
        raise InputError(f"the columns are in {' and in '.join(rivals):.300}: choose with --sheet")
    grid = reading.read(None)  # a sheet tells of its merged cells only at its end
    return reading, grid, _best(reading, grid.rows(slice(top)), wanted, first) or best


def _best(reading: Reading, grid: Grid, wanted: Wanted, first: int | None) -> Header | None:
    start = len(grid.lines)  # the first observation, where lines are given
    if first is not None:
        chosen = (row for row in range(start) if grid.lines[row] >= first)
        start = next((row for row in chosen if any(map(is_value, grid.cells[row]))), start)

    def rank(header: Header) -> tuple[object, ...]:
        if first is not None and header.fit[0] == len(wanted.needed):
            return header.fit[:2], header.row < start, header.fit[2], -abs(header.row - start)
        return header.fit[:2], header.fit[2], () if header.fit[1] else header.plausible, -header.row

    return max(_candidates(reading.separator, grid, wanted), key=rank, default=None)


def _candidates(mark: str, grid: Grid, wanted: Wanted) -> Iterator[Header]:
    names = [_spelling(name) for name in wanted.needed]
    for row in range(len(grid.lines)):
        cells = grid.texts(row)
        if row >= _PREAMBLE and not any(name in _spelling(" ".join(cells)) for name in names):
            continue
        if row and all(read(cell)[0] != Form.WORD for cell in cells) and not claims(cells, wanted):
            continue
        cells = _between_spaces(cells) if mark == " " else cells
        if row and not grid.gaps[row] and not any(map(is_value, cells)):
            cells = _joined(grid.texts(row - 1), cells, wanted)
        found = claims(cells, wanted)
        places = [columns[0] for columns in found.values()]
        under = map(grid.texts, range(row + 1, min(row + 2 + UNIT_ROWS, len(grid.lines))))
        below = next((each for each in under if not are_units(places, each)), [])
        numeric = any(read(below[p])[0] >= Form.FAULTY for p in places if p < len(below))
        if not places:  # the error should then show the line above the first numbers
            numeric = _starts_numbers(cells, below) and mark != " "
        fit = len(found.keys() & wanted.needed), len(places), numeric
        yield Header(fit, (mark != " " and len(cells) > 1, len(cells) == len(below)), row, cells)


def _between_spaces(words: list[str]) -> list[str]:
    """The names in a line, without the mark of a comment before them, and each with its unit."""
    line = re.sub(
        r"^[#%]L? (?i:columns?: )?", "", " ".join(word.replace(" ", "\0") for word in words)
    )
    return [name.replace("\0", " ") for name in re.findall(r"\S+(?: [(\[]\S*[)\]])?", line)]


def _joined(upper: list[str], lower: list[str], wanted: Wanted) -> list[str]:
    """A header of two rows, if names of the upper stand over several of the lower.

    A column is then known by its own name, by both, or by the one above an empty cell.
    """
    groups = [
        place for place, cell in enumerate(upper) if cell and _parts_under(upper, lower, place)
    ]
    if not groups or any(map(is_value, upper)):
        return lower
    names, group = [], ""
    for above, own in itertools.zip_longest(upper, lower, fillvalue=""):
        group = above or group
        both = f"{group} {own}"
        names.append(both if own and claims([both], wanted) else own or above)
    return names


def are_units(places: Iterable[int], cells: list[str]) -> bool:
    """A row with words in a wanted column and no measurement, or one that numbers the columns."""
    filled = list(filter(None, cells))
    if len(filled) > 1 and filled == [f"({number + 1})" for number in range(len(filled))]:
        return True
    if filled and (_DESCRIBING.fullmatch(filled[0]) or all(map(_LIKE_NUMBERS.fullmatch, filled))):
        return True
    forms = {read(cells[place])[0] for place in places if place < len(cells)}
    return max(forms, default=None) == Form.WORD and not any(map(is_value, cells))


def _starts_numbers(cells: list[str], below: list[str]) -> bool:
    numeric = [any(map(is_value, row)) for row in (cells, below)]
    return numeric == [False, True] and len(cells) == len(below) > 1


def without_parameters(
    wanted: Wanted,
    as_parameter: ParameterTest | None,
    label: str,
    header: list[str],
    column_at: Callable[[int], Iterable[object]],
) -> Wanted:
    """`x` may mean the column `X`, but `b1` need not mean `B1`. If it could, that is refused."""
    found = {n: places for n, places in claims(header, wanted).items() if n in wanted.possible}
    loose = [name for name in found if not is_spelled_as(header[found[name][0]], name)]
    numeric = {n: any(any(map(is_value, column_at(p))) for p in found[n]) for n in loose}
    columns, doubtful = list(found), []
    for name in sorted(loose, key=numeric.__getitem__) if as_parameter else ():
        assert as_parameter is not None
        can, must = as_parameter(name, [other for other in columns if other != name])
        if must or (can and not numeric[name]):
            columns.remove(name)
        elif can:
            doubtful.append(name)
    if doubtful:
        name, column = doubtful[0], header[found[doubtful[0]][0]]
        others = "".join(f", and so could {n} ({header[found[n][0]]})" for n in doubtful[1:4])
        raise InputError(
            f"{name} could be a parameter or the column {column!r} of {label}{others}. For the "
            "column, spell it as the table does; for a parameter, give it bounds, as in "
            f"--bounds {name}=:"
        )
    return Wanted(wanted.needed, columns)
