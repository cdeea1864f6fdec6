"""Where a table's header is. The names that are wanted show it."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from jbea.models.tables.cells import is_missing
from jbea.models.tables.files import Grid
from jbea.results import InputError

UNIT_ROWS = 3  # under the header, at most: Origin writes units and comments, loggers as many
_PREAMBLE = 400  # lines above the header, at most
# A number, even a mistyped or a censored one. Not 1/s or 10^3 cells.
_MEASURED = re.compile(
    r"(?!1 ?/ ?[^\d ]|10\^)[^\w(\[]*\d.*|[-+]?inf(inity)?", re.IGNORECASE | re.DOTALL
)


class Wanted(NamedTuple):
    needed: list[str]
    possible: list[str]  # names that are columns if the table has them


class Header(NamedTuple):
    rank: tuple[int, ...]  # how well it fits
    grid: Grid
    line: int
    cells: list[str]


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


def _claims(header: list[str], wanted: Wanted) -> dict[str, list[int]]:
    """A column goes to one name: `T` is not the column `t`, if `t` is wanted too."""
    found: dict[str, list[int]] = {}
    for name in sorted((*wanted.needed, *wanted.possible), key=lambda name: name not in header):
        if (places := _matches(header, name)) and places not in found.values():
            found[name] = places
    return found


def listed(header: list[str]) -> str:
    names = (cell if cell.isidentifier() else f"`{cell}`" for cell in header[:20] if cell)
    return f"{', '.join(names):.200}"


def places_in(label: str, header: list[str], wanted: Wanted) -> dict[str, int]:
    found = _claims(header, wanted)
    for name in (name for name in wanted.needed if name not in found):
        hint = "Put an unusual name in backquotes" if found else "The table needs a header"
        raise InputError(f"{name!r} is not a column of {label} (found: {listed(header)}). {hint}")
    for name, places in found.items():
        if len(places) > 1:
            both = " and ".join(repr(header[place]) for place in places)
            raise InputError(f"{label} has several columns that {name!r} could mean: {both}")
    return {name: found[name][0] for name in (*wanted.needed, *wanted.possible) if name in found}


def find_header(grids: list[Grid], wanted: Wanted) -> Header | None:
    """The line that has most of the names, and is followed by a number in one of their columns."""
    found = [header for grid in grids for header in _candidates(grid, wanted)]
    if not found:
        return None
    best = max(found, key=lambda header: header.rank)
    rivals = dict.fromkeys(
        header.grid.label for header in found if header.rank[:3] == best.rank[:3]
    )
    if len(rivals) > 1 and best.rank[0] == len(wanted.needed):
        raise InputError(f"the columns are in {' and in '.join(rivals):.300}: choose with --sheet")
    return best


def _candidates(grid: Grid, wanted: Wanted) -> Iterator[Header]:
    top, mark = grid.read(_PREAMBLE), grid.separator
    rows = [texts(row) for row in top.to_numpy()]
    for index, cells in enumerate(rows):
        if all(_MEASURED.fullmatch(cell) for cell in cells if cell) and index:
            continue
        header = cells[1:] if mark == " " and cells[:1] == ["#"] else cells
        claims = _claims(header, wanted)
        places = [found[0] for found in claims.values()]
        under = rows[index + 1 : index + 2 + UNIT_ROWS]
        below = next((row for row in under if not are_units(places, row)), [])
        numeric = any(re.match(r"\W*\d", below[p]) for p in places if p < len(below))
        if not places:  # the error should then show the line above the first numbers
            numeric = _starts_numbers(header, below) and mark != " "
        needed, split = len(claims.keys() & wanted.needed), mark != " " and len(header) > 1
        rank = needed, len(places), numeric, split, len(header) == len(below), -index
        yield Header(rank, grid, top.index[index], header)


def texts(row: Iterable[object]) -> list[str]:
    """Up to the last cell that holds something."""
    cells = [str(cell).strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def are_units(places: Iterable[int], cells: list[str]) -> bool:
    """A row with text in a wanted column, and nothing that could be meant as a measurement."""
    worded = any(not is_missing(cells[place]) for place in places if place < len(cells))
    return worded and not any(map(_MEASURED.fullmatch, cells))


def _starts_numbers(cells: list[str], below: list[str]) -> bool:
    numeric = [any(re.fullmatch(r"[-+]?[\d.,]+", cell) for cell in row) for row in (cells, below)]
    return numeric == [False, True] and len(cells) == len(below) > 1
