"""Nested R-hat and the effective sample size. Neither can show that a chain is geometric."""

import numpy as np

from jbea.analysis.density.check import with_density_check
from jbea.analysis.target import Target
from jbea.core.draws import Key
from jbea.core.kernel import Kernel
from jbea.core.streams import Stream
from jbea.core.tracing import public
from jbea.numerics.convergence import nested_rhat, rhat_threshold
from jbea.numerics.effective_size import chain_ess
from jbea.results import PyTree, Result, Status, count, result

_GROUPS, _MEMBERS = 32, 32
_ALARM = 1e-3  # how often perfect draws may fail, over all coordinates


@result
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


@public
def diagnostics(
    kernel: Kernel,
    start: PyTree = None,
    *,
    key: Key,
    starts: PyTree = None,
    steps: int | None = None,
) -> Diagnostics:
    """Runs 32 groups of 32 chains, each group from one start, dispersed around a pilot run.

    Args:
        steps: Of each chain; by default four times what the pilot took to settle.
    """
    target = Target(kernel, start, starts, key)
    return with_density_check(diagnostics_of(target, steps), target)


def diagnostics_of(target: Target, steps: int | None = None) -> Diagnostics:
    points = target.dispersed(_GROUPS, 3, Stream.DIAGNOSTICS)
    default = target.chains.steps * 4 if target.pilot().settled else target.chains.steps // 4
    steps = default if steps is None else count("steps", steps, least=2)
    ensemble = target.at(np.repeat(points, _MEMBERS, 0), Stream.DIAGNOSTICS)
    ensemble.advance(steps // 2, label="R-hat")
    window = ensemble.advance(steps - steps // 2, label="R-hat")
    moved = window.moves > 0
    rhats = nested_rhat(window.moments.last.reshape(_GROUPS, _MEMBERS, 1, -1))
    rhat = float(np.nanmax(rhats)) if moved.any() and not np.isnan(rhats).all() else None
    threshold = rhat_threshold(_GROUPS, _MEMBERS, _ALARM / target.dim)
    return Diagnostics(
        status=Status.OK if moved.any() else Status.STUCK,
        message="" if moved.any() else "No chain moved. Check the start and the step size.",
        rhat=rhat,
        threshold=threshold,
        holds=rhat is not None and rhat < threshold,
        effective_size=float(moved.sum() * chain_ess(window.moments).min()),
        frozen=int((~moved).sum()),
        settings=target.settings() | {"chains": ensemble.chains, "steps": steps},
    )
