"""Which parameters a user's function has, and which of them are held."""

import contextlib
from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np

from jbea.core.constants import REAL, constant
from jbea.core.precision import working_in
from jbea.core.tracing import Trace, inputs_of
from jbea.models.priors import open_box
from jbea.models.ranges import Ends
from jbea.results import Function, InputError, PyTree


class Recorder(dict[str, PyTree]):
    """Notes which names a function asks for."""

    def __missing__(self, name: str) -> PyTree:
        return self.setdefault(name, jnp.ones(()))


def held_at(fixed: PyTree, ends: dict[str, Ends]) -> dict[str, PyTree]:
    if not isinstance(fixed, Mapping | None):
        raise InputError("fixed must be a dict from a parameter's name to its value")
    found = {n: constant(f"fixed {n}", x, REAL, array=True) for n, x in (fixed or {}).items()}
    for name in found.keys() & ends.keys():
        if np.any((found[name] < ends[name][0]) | (found[name] > ends[name][1])):
            raise InputError(f"{name} is fixed at {found[name]}, which is outside its bounds")
    return found


def free_of(ends: dict[str, Ends], fixed: dict[str, PyTree]) -> dict[str, Ends]:
    if not (free := {name: pair for name, pair in ends.items() if name not in fixed}):
        raise InputError("no parameter is left to fit")
    return free


def completed(
    function: Function, x: PyTree, ends: dict[str, Ends], fixed: dict[str, PyTree], role: str
) -> dict[str, Ends]:
    """With the parameters that `function(parameters, row)` asks for and that have no bounds."""
    given, asked = {name: low for name, (low, _) in ends.items()} | fixed, Recorder()

    def recorded(parameters: PyTree, row: PyTree) -> PyTree:
        asked.update(parameters)
        return function(asked, row)

    used = dict.fromkeys(given, True)
    with working_in("float64"), contextlib.suppress(Exception):  # which a fit will then name
        program = Trace(recorded, given, jax.tree.map(lambda column: column[0], x)).program
        used = dict(zip(sorted(given), inputs_of(program, [True]), strict=False))
    new = [name for name in asked if name not in given]
    for name in (name for name in given if not used[name] and (new or name in fixed)):
        other = f", which asks for {new[0]!r}" if new else ""
        what = "is fixed" if name in fixed else "has bounds"
        raise InputError(f"{name} {what}, but is not in the {role}{other}")
    if not (ends or new or fixed):
        raise InputError("bounds must be a dict from each parameter's name to (low, high)")
    return ends | {name: open_box(None, None) for name in new}
