"""What the engine does for a public function: its progress bar, its checkpoint, and its sizes.

Nothing outside the engine knows whether its work is being saved or replayed.
"""

import contextlib
import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import ParamSpec, TypeVar

import numpy as np

from jbea.core.precision import DType
from jbea.core.tracing import public
from jbea.engine.backend import Backend, local_backend
from jbea.engine.checkpoint import journal
from jbea.engine.checkpoint.parts import Parts as Parts
from jbea.engine.checkpoint.recalling import recalled as recalled
from jbea.engine.checkpoint.recognition import require_same_arrays, stored_chains
from jbea.engine.checkpoint.resuming import incomplete, resume
from jbea.engine.checkpoint.schema import Schema
from jbea.engine.checkpoint.store import Folder
from jbea.engine.checkpoint.tape import Tape
from jbea.engine.deadline import Interrupted, check, limited
from jbea.engine.progress import showing
from jbea.results import Arrays, Json, PyTree, Result

P = ParamSpec("P")
R = TypeVar("R")
A = TypeVar("A", bound=Result)
Evaluation = Callable[[np.ndarray], float]

_MOST = 2**20  # chains, past which the host's work on their statistics takes longer than they do
_NUMBERS = 2**27  # in the states of all chains, which the host holds too; one may be a matrix


def question(name: str, **before: Json) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Makes a public function act on its arguments `time_limit`, `checkpoint` and `progress`.

    Args:
        name: Under which it is stored, whatever the function is called.
        before: For an argument that was added, the value that gives the earlier behaviour, if its
            default does not.
    """

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        schema = Schema(name, inspect.signature(function), before)

        @functools.wraps(function)
        def call(*args: P.args, **options: P.kwargs) -> PyTree:
            def work() -> PyTree:
                bound = functools.partial(schema.signature.bind, *args, **options)
                if (folder := options.get("checkpoint")) is not None:
                    return resume(function, schema, bound(), folder)
                try:
                    return function(*args, **options)
                except Interrupted as stop:
                    if options.get("time_limit") is None:  # it is an outer call's
                        raise
                    return incomplete(stop, schema, bound())

            with showing(options.get("progress")):
                return within(options.get("time_limit"), work)

        return public(call)

    return decorate


def within(time_limit: object, work: Callable[[], A]) -> A:
    """Returns the result of the work, with a note if the time limit bore on it."""
    with limited(time_limit) as deadline:
        found = work()
    if deadline is None or not (deadline.passed or deadline.shortened):
        return found
    effect = "left no room for more" if deadline.passed else "cut a measurement short"
    note = f"The time limit of {deadline.limit:g} s {effect}."
    return dataclasses.replace(found, message=f"{note} {found.message}".strip())


@contextlib.contextmanager
def in_parts(checkpoint: str | Path | None) -> Iterator[Parts]:
    """For a question whose work falls into independent parts, which a later one may share."""
    folder = None if checkpoint is None else Folder(checkpoint)
    with folder.held() if folder else contextlib.nullcontext():
        yield Parts(folder)


def declare_input(value: PyTree, what: str) -> None:
    """For what a user's function has made, on which the answer depends as on an argument."""
    require_same_arrays(value, what)


def costly(evaluate: Evaluation, function: object) -> Evaluation:
    """`evaluate`, which calls a user's `function` on the host, with values that are not lost."""
    kept = journal.current()
    tape = Tape(kept, function) if kept else None

    def in_time(x: np.ndarray) -> float:
        check()
        return evaluate(x)

    return (lambda x: tape.value(x, lambda: in_time(x))) if tape else in_time


def checked(label: str, compute: Callable[[], Arrays]) -> Arrays:
    """`compute()`, for work that only checks a run. A checkpoint that lacks it still applies."""
    return journal.noted(label, compute)


def scale_of(backend: Backend) -> int:
    """The factor on a laptop's sizes. A call keeps the one that it began with, on any machine."""
    return int(journal.noted("a scale", lambda: {"value": np.array(backend.scale)})["value"])


def next_chains(wanted: int | None) -> int | None:
    """The size of an ensemble that may come next, or None if none does.

    A checkpoint keeps its own choice, which another release may have made by other estimates.
    """
    return stored_chains() if journal.upcoming() else wanted


def filled(chains: int, dtype: DType, *, dim: int = 1, points: int = 1) -> int:
    """How many chains to run in place of a laptop's `chains`, at each of some `points`."""
    room = min(_MOST, _NUMBERS // dim**2) // (points * chains)
    return chains * max(min(scale_of(local_backend(dtype)), room), 1)
