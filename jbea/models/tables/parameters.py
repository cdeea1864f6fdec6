"""Names in a formula that only resemble a column's: each is a parameter, a column, or refused."""

from collections.abc import Callable, Iterable

from jbea.models.tables.cells import (
    is_value,
)
from jbea.models.tables.header import Wanted, claims, is_spelled_as
from jbea.results import InputError

# Whether a name can be a parameter, if these others are the columns; and whether it must be one.
ParameterTest = Callable[[str, list[str]], tuple[bool, bool]]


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
