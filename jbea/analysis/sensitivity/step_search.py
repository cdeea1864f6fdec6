"""The search for a step at which differences are right, on the host or under a trace.

Ranks and accept steps jump, so a step that is too small measures only noise, or misses the jumps
and so the effect of selection. One that is too large has a bias.
"""

from typing import NamedTuple

import numpy as np

from jbea.analysis.sensitivity.differences import PLAIN, Trial
from jbea.numerics.arrays import array_module
from jbea.results import PyTree

ROUNDS = 12  # of the search. Its factors grow, so they span any scale
_BIASED = 2  # standard errors of bias, at which a smaller step pays
_EXACT = 1e-3  # the share of a slope that a bias may have whatever its standard error
_JUMPS = 0.1  # the share of a slope by which the last differences of a smooth value do not disagree
_ROUGHER = 3  # times the gap, which the bias of differences across a kink may be
_FINER = 0.37  # the factor to the step that confirms another. It shares no period with that one
_CONFIRMS = 4  # standard errors, within which their slopes must agree
_NONE, _UNFELT, _ROUGH, _SOUND = range(4)  # how good the differences at a step are


class Search(NamedTuple):
    """For the step along one line, with the best differences so far.

    Attributes:
        step: The next to try. It lies between one that was too `small` and one too `large`.
        run: How many times in a row the step has moved the same way; negative if down.
        confirming: Whether the next step only checks the best one.
        taken: The step of the best differences.
        stderr: With their bias.
    """

    step: PyTree
    small: PyTree
    large: PyTree
    run: PyTree
    confirming: PyTree
    done: PyTree
    quality: PyTree
    taken: PyTree
    slope: PyTree
    stderr: PyTree

    @classmethod
    def starting(cls, step: PyTree, size: int) -> "Search":
        xp, zero = array_module(step), 0 * step
        none = xp.zeros(size, zero.dtype)
        return cls(step, zero, zero + np.inf, zero, zero > 0, zero > 0, zero, step, none, none)

    @property
    def found(self) -> PyTree:
        return self.quality > _NONE

    @property
    def jumps(self) -> PyTree:
        """Whether no step, however small, has made the two orders agree."""
        norm = array_module(self.slope).linalg.norm
        rough = (self.quality == _ROUGH) & (self.small == 0)
        return rough & (norm(self.stderr) > _JUMPS * norm(self.slope))

    @np.errstate(all="ignore")
    def after(self, trial: Trial, valid: PyTree, longest: PyTree, plain: float = PLAIN) -> "Search":
        """Takes in the trial of its step, which is not `valid` if a point of it has no value.

        Args:
            plain: The step to go to from one that is far too small to be felt.
        """
        xp, step, alone = array_module(self.step, trial.slope), self.step, trial.slope.size == 1
        gap, slope, stderr = map(xp.linalg.norm, (trial.gap, trial.slope, trial.stderr))
        biased = (gap > _BIASED * stderr) & (gap > _EXACT * slope)
        # The gap has noise of its own, so it counts as a bias only where it passes the error.
        bias = xp.where(
            biased, _ROUGHER * abs(trial.gap), xp.maximum(abs(trial.gap) - trial.stderr, 0)
        )
        error = xp.hypot(trial.stderr, bias)
        if alone:  # common draws may hide the rare jumps that a small step causes
            error = xp.where(trial.felt | (stderr == 0), error, xp.hypot(error, trial.noise / step))

        # A response with stairs or waves may look straight at one step, but not at two.
        apart = abs(trial.slope - self.slope) > _CONFIRMS * xp.hypot(error, self.stderr)
        refuted = self.confirming & valid & (apart.any() | (biased & (gap > _CONFIRMS * stderr)))
        confirmed = self.confirming & ~refuted
        known = xp.where(refuted, _NONE, self.quality)
        quality = valid * xp.where(trial.felt, xp.where(biased, _ROUGH, _SOUND), _UNFELT)
        level = (quality == known) & ((step < self.taken) == (quality == _ROUGH))
        better = ((quality > known) | level) & ~confirmed
        best = zip((quality, step, trial.slope, error), self[-4:], strict=True)
        quality, taken, *found = (xp.where(better, new, old) for new, old in best)

        shrinks = ~valid | (biased & trial.felt)
        idle = (stderr == 0) & (step >= 8 * plain)
        grows = ~(shrinks | biased | trial.enough | idle | refuted) & (step < 0.7 * longest)
        small = xp.where(grows, step, xp.where(refuted, 0, self.small))
        large = xp.where(shrinks, step, xp.where(refuted, self.taken, self.large))
        run = xp.where(grows, xp.maximum(self.run, 0) + 1, xp.minimum(self.run, 0) - 1)
        up = xp.where(trial.felt, xp.clip(1.5 * trial.ample / trial.response, 2, 8), 3**run) * step
        up = xp.where(trial.felt | (large < np.inf), up, xp.maximum(up, plain))
        up = xp.minimum(xp.minimum(up, xp.sqrt(step * large)), longest)
        down = xp.maximum(step * xp.where(valid, 2.5, 4) ** run, xp.sqrt(step * small))

        # No precision is spent on a step that is to grow, so it is measured again if it cannot.
        returns = shrinks & (large < 2.1 * small) & (step > small) & ~self.confirming & alone
        ended = (confirmed | ~(grows | shrinks) | (large < 2.1 * small)) & ~returns
        confirming = ended & ~confirmed & (quality == _SOUND) & alone
        moved = xp.where(returns, small, xp.where(grows, up, down))
        step = xp.where(confirming, _FINER * taken, moved)
        return Search(
            step, small, large, run, confirming, ended & ~confirming, quality, taken, *found
        )
