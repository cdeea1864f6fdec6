"""Nested R-hat and the effective sample size. Neither can show that a chain is geometric."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jbea.analysis.subject import Subject
from jbea.engine.kernel import Kernel
from jbea.engine.pytree import PyTree
from jbea.results.chains import effective_size, nested_rhat, rhat_threshold
from jbea.results.errors import count
from jbea.results.result import Result

_GROUPS, _MEMBERS = 32, 32


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Diagnostics(Result):
    """Of the worst coordinate, over groups of chains from dispersed starts.

    Attributes:
        rhat: Nested R-hat of the last draws; None if no chain moved.
        threshold: What perfect draws exceed once in 1,000 runs.
        holds: Whether `rhat` is below it.
        effective_size: Of the second half of the steps of all chains.
        frozen: Chains that did not move in it, and count for nothing.
    """

    question = "diagnostics"

    rhat: float | None
    threshold: float
    holds: bool
    effective_size: float
    frozen: int


def diagnostics(
    kernel: Kernel, start: PyTree = None, *, key: Any, starts: Any = None, steps: int | None = None
) -> Diagnostics:
    """Runs 32 groups of 32 chains, each group from one start, dispersed around a pilot run.

    Args:
        steps: Of each chain; by default four times what the pilot took to settle.
    """
    return diagnostics_of(Subject(kernel, start, starts, key), steps)


def diagnostics_of(subject: Subject, steps: int | None = None) -> Diagnostics:
    points = subject.dispersed(_GROUPS, 3, 5)
    default = subject.pilot.steps * 4 if subject.settling[0] else subject.pilot.steps // 4
    steps = default if steps is None else count("steps", steps, least=2)
    ensemble = subject.at(np.repeat(points, _MEMBERS, 0), 5)
    ensemble.advance(steps // 2, label="R-hat")
    window = ensemble.advance(steps - steps // 2, label="R-hat")
    moved = window.moves > 0
    rhats = nested_rhat(window.moments.last.reshape(_GROUPS, _MEMBERS, 1, -1))
    rhat = float(np.nanmax(rhats)) if moved.any() and not np.isnan(rhats).all() else None
    threshold = rhat_threshold(_GROUPS, _MEMBERS, 1e-3 / subject.dim)
    return Diagnostics(
        status="ok" if moved.any() else "stuck",
        message="" if moved.any() else "No chain moved. Check the start and the step size.",
        rhat=rhat,
        threshold=threshold,
        holds=rhat is not None and rhat < threshold,
        effective_size=float(effective_size(window.moments, moved).min()),
        frozen=int((~moved).sum()),
        settings=subject.settings() | {"chains": ensemble.chains, "steps": steps},
    )
