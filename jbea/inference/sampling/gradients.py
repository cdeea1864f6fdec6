"""Sampling by small populations that follow the gradient, with a preconditioner that they share.

At the posterior each individual goes on as a Markov chain. The tuning changes only between
stretches, so the chains of a stretch are independent.
"""

import math

import numpy as np

from jbea.inference.sampling.multimodal import refitted
from jbea.inference.sampling.populations import SNAPSHOTS, Populations, Scheme, Stretch
from jbea.numerics.convergence import drifting
from jbea.numerics.preconditioning import covariance_root, widest
from jbea.smc.hamiltonian import Hamiltonian, PathTuning
from jbea.smc.posterior import FlatPosterior
from jbea.smc.sampler import SMC

_DENSE = 400  # coordinates, past which a full preconditioner costs more than a gradient
_ACCEPTANCE = 0.85  # the share of paths that the step size aims at
_PATH = 2.4  # the longest, in sd. The average is then a quarter of a normal's period
_EARLY_STEPS, _MOST_STEPS = 8, 128  # in a path: on the way, a population need only keep up
_WARM_UP = (1, 2, 4)  # paths, for each of `passes`
_LEARNED_FROM = 8  # snapshots of a stretch, that the preconditioner is estimated from
_ATTEMPTS, _THINNEST = 7, 16  # stretches that are tried, and paths between two snapshots
_LEAST_ESS = 8  # independent draws in a chain's stretch, so that it has long forgotten its start
_DIVERGENT = 5e-4  # the share of paths that may diverge. Each shows a place that none can enter
_SLOWER, _SLOWEST = 0.6, 0.1  # factors on the step size against divergences: each time, and in all
_BLOCKED = 0.3  # the share of paths that may meet an edge before paths are made shorter
_FUNNEL = (
    "of the gradient paths diverged, even with short steps: the posterior has a funnel or a jump. "
    "In a hierarchy, write each effect as mean + scale * z with a standard normal z. For a jump, "
    "use moves='differences'."
)


class ByGradients(Scheme):
    """`sizes` has the width of each coordinate under the origin."""

    name = "gradients"

    def __init__(self, posterior: FlatPosterior, sizes: np.ndarray, passes: int) -> None:
        self._posterior, self._passes, dim = posterior, passes, len(sizes)
        self._dense = dim <= _DENSE
        scales = sizes / dim
        self._root = np.diag(scales) if self._dense else scales
        self._step_size, self._length, self._reach, self._slowdown = 1.0, _PATH, 1.0, 1.0
        self.steps = self._shortest = SNAPSHOTS * max(passes // 2, 1)

    def _tuning(self, most_steps: int) -> PathTuning:
        steps = min(math.ceil(self._reach * self._length / self._step_size), most_steps)
        return PathTuning(self._root, self._step_size, np.int32(steps))

    def kernel(self) -> SMC:
        return SMC(self._posterior, Hamiltonian(), self._tuning(_EARLY_STEPS), None)

    def _adapt(self, populations: Populations, stretch: Stretch) -> float:
        """Learns from a stretch, and returns the share of its paths that were accepted."""
        every = 1 if populations.modes else max(stretch.u.shape[1] // _LEARNED_FROM, 1)
        u, gradient = (x[:, ::every].reshape(-1, x.shape[-1]) for x in stretch[:2])
        if (modes := populations.modes) is None:
            self._root = covariance_root(u, gradient, dense=self._dense)
            self._length = _PATH * max(widest(u, self._root), 1)
        else:
            populations.set(modes=refitted(modes, u, gradient))
            self._length = _PATH
        accepted = stretch.share("accepted") / max(1 - stretch.share("blocked"), 1e-3)
        if self._slowdown == 1 or accepted < _ACCEPTANCE:
            factor = math.exp(1.5 * (accepted - _ACCEPTANCE))
            self._step_size = float(np.clip(self._step_size * factor, 1e-12, 1.5))
        self._reach = min(self._reach * math.exp(2 * (_BLOCKED - stretch.share("blocked"))), 1)
        self._step_size = min(self._step_size, self._reach * self._length)
        return accepted

    def generation(self, populations: Populations) -> bool:
        populations.set(tuning=self._tuning(_EARLY_STEPS))
        stretch = populations.move(self._passes, "tempering")
        return self._adapt(populations, stretch) > _ACCEPTANCE / 2

    def warm_up(self, populations: Populations) -> tuple[Stretch, np.ndarray]:
        if populations.modes is None:
            populations.replace_lost()
        for paths in _WARM_UP:
            populations.set(tuning=self._tuning(_MOST_STEPS // 4))
            stretch = populations.move(self._passes * paths)
            self._adapt(populations, stretch)
        # Each path added so much to a chain's first draw. A stretch that would fail is not tried.
        each = (chain_ess(stretch).min() - 1) / (self._passes * _WARM_UP[-1])
        self.steps = self._shortest * (2 if 1 + each * self._shortest < _LEAST_ESS else 1)
        return stretch, self._root if self._dense else np.diag(self._root)

    def settle(self, populations: Populations, names: list[str]) -> tuple[Stretch, str]:
        """Tries stretches, with shorter steps or more paths, until one passes the checks."""
        longest = _THINNEST * self._shortest
        for _ in range(_ATTEMPTS):
            populations.set(tuning=self._tuning(_MOST_STEPS))
            stretch = populations.move(self.steps)
            failure, ess = failure_of(stretch, names), chain_ess(stretch).min()
            diverging = stretch.share("divergent") > _DIVERGENT
            if not failure or (diverging and self._slowdown < _SLOWEST):
                break
            if ess * longest / self.steps < _LEAST_ESS:  # the longest would not do
                break
            if diverging:
                self._slowdown, self._step_size = (
                    _SLOWER * self._slowdown,
                    _SLOWER * self._step_size,
                )
            if ess < _LEAST_ESS or not diverging:
                self.steps = min(self.steps * (2 if ess > _LEAST_ESS / 2 else 4), longest)
            self._adapt(populations, stretch)
        return stretch, failure


def _snapshot(stretch: Stretch, number: int) -> np.ndarray:
    """Returns a row for each chain, with its coordinates and its log density."""
    both = np.concatenate([stretch.u[:, number], stretch.log_density[:, number, :, None]], -1)
    return both.reshape(-1, both.shape[-1])


@np.errstate(all="ignore")
def chain_ess(stretch: Stretch) -> np.ndarray:
    """Returns the effective size of one chain, for each coordinate and for the log density."""
    found = []
    for x in (stretch.u, stretch.log_density[..., None]):
        gaps = x - x[0, 0, 0]
        means = gaps.mean(1)
        variance = np.einsum("psic,psic->c", gaps, gaps) / x[..., 0].size - means.mean((0, 1)) ** 2
        found.append(np.nan_to_num(variance / means.var((0, 1)), nan=1))
    if not np.ptp(stretch.log_density):  # as for a uniform distribution
        found[1][:] = stretch.u.shape[1]
    return np.concatenate(found)


def failure_of(stretch: Stretch, names: list[str], *, first: bool = True) -> str:
    """Returns a message if paths diverge, if the chains mix too slowly, or if their law changes.

    Draws that only extend a `first` stretch which has passed must not fail by chance.
    """
    if (divergent := stretch.share("divergent")) > _DIVERGENT * (1 if first else 3):
        return f"{divergent:.2%} {_FUNNEL}"
    ess, names = chain_ess(stretch), [*names, "the log density"]
    if ess.min() < _LEAST_ESS:
        return (
            f"In {names[ess.argmin()]}, an individual's last stretch was worth only "
            f"{ess.min():.1f} independent draws. It mixes slowly, as in a funnel, in a heavy tail "
            "or between modes. Raise passes, write a hierarchy's effects as mean + scale * z, or "
            "use moves='differences'."
        )
    if first and (name := drifting(_snapshot(stretch, 0), _snapshot(stretch, -1), names)):
        return f"Further moves still changed the law of {name}. Raise passes."
    return ""
