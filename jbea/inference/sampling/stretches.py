"""At the posterior each individual goes on as a chain, until a stretch is long enough to keep."""

import numpy as np

from jbea.inference.sampling.gradient_smc import (
    ACCEPTED,
    LENGTH,
    GradientSMC,
    Stretch,
    adapted,
    paths_of,
)
from jbea.inference.sampling.metric import widest
from jbea.inference.sampling.relaxation import drifting
from jbea.smc.hamiltonian import Paths

_STRETCHES = (4, 8, 32, 32, 64, 128, 256)  # paths, for each of `passes`
_LEAST_ESS = 8  # independent draws in a chain's stretch, so that it has long forgotten its start
_DIVERGENT = 5e-4  # the share of paths that may diverge. Each shows a place that none can enter
_SLOWER, _SLOWEST = 0.6, 0.1  # factors on the step size against divergences: each time, and in all
_MOST_LEAPS = 128
_FUNNEL = (
    "of the gradient paths diverged, even with short steps: the posterior has a funnel or a hard "
    "edge. In a hierarchy, write each effect as mean + scale * z with a standard normal z. For an "
    "edge, give the prior that bound, or use moves='differences'."
)


def settle(smc: GradientSMC, paths: Paths, passes: int, names: list[str]) -> tuple[Stretch, str]:
    """Nothing adapts within a stretch."""
    root, step_size, length, caution = np.asarray(paths.root), float(paths.step_size), LENGTH, 1.0
    for steps in _STRETCHES:
        paths = paths_of(1.0, root, step_size, length, _MOST_LEAPS)
        stretch = smc.move(paths, passes * steps, "moving at the final target")
        diverging = stretch.divergent > _DIVERGENT
        doubt = f"{stretch.divergent:.2%} {_FUNNEL}" if diverging else _unsettled(stretch, names)
        if (not doubt and steps > _STRETCHES[0]) or (diverging and caution < _SLOWEST):
            break
        if _ess(stretch).min() * _STRETCHES[-1] / steps < _LEAST_ESS:  # the longest would not do
            break
        root = smc.shape(stretch.u, stretch.gradient)
        length = LENGTH * max(widest(stretch.u.reshape(-1, len(names)), root), 1)
        if diverging:
            caution, step_size = caution * _SLOWER, step_size * _SLOWER
        if caution == 1 or stretch.accepted < ACCEPTED:
            step_size = adapted(step_size, stretch.accepted)
    return stretch, doubt


def _chains(stretch: Stretch) -> np.ndarray:
    both = np.concatenate([stretch.u, stretch.log_density[..., None]], -1)
    return both.reshape(-1, *both.shape[2:])


def _ess(stretch: Stretch) -> np.ndarray:
    """Of one chain, in independent draws of each coordinate and of the log density."""
    chains = _chains(stretch)
    with np.errstate(all="ignore"):
        return np.asarray(np.nan_to_num(chains.var((0, 1)) / chains.mean(1).var(0), nan=1))


def _unsettled(stretch: Stretch, names: list[str]) -> str:
    chains, ess, names = _chains(stretch), _ess(stretch), [*names, "the log density"]
    if ess.min() < min(_LEAST_ESS, chains.shape[1] / 2):
        return (
            f"In {names[ess.argmin()]}, an individual's last stretch was worth only "
            f"{ess.min():.1f} independent draws. It mixes slowly, as in a funnel, or there are "
            "several modes. Raise passes, write a hierarchy's effects as mean + scale * z, or for "
            "modes use moves='differences'."
        )
    if name := drifting(chains[:, 0], chains[:, -1], names):
        return f"Further moves still changed the law of {name}. Raise passes."
    return ""
