"""What a trial reports, and the draws that all families share."""

import math
from typing import NamedTuple

import numpy as np

FALSE = 5  # standard errors


class Trial(NamedTuple):
    question: str
    problem: str
    status: str
    message: str
    checks: list  # for each interval: its error in standard errors, and whether it covers
    wrong: bool = False  # whether an answer that has no interval is
    answerable: bool = True  # if not, an answer is false unless `checks` has a truth for it

    @property
    def false(self):
        missed = any(not abs(score) <= FALSE for score, _ in self.checks)
        return self.wrong or missed or not (self.answerable or self.checks)


def against(estimate, truth, truth_stderr=0.0):
    """The checks of an estimate, or of each entry of one. A simulated truth has its own error."""
    if estimate is None:
        return []
    half = np.subtract(estimate.interval[1], estimate.interval[0]) / 2
    error = np.ravel(estimate.value - truth)
    scores = error / np.maximum(np.ravel(np.hypot(estimate.stderr, truth_stderr)), 1e-300)
    covered = np.abs(error) <= np.ravel(np.hypot(half, 1.96 * truth_stderr))
    return list(zip(scores.tolist(), covered.tolist(), strict=True))


def of(found, question, problem, checks=(), **rest):
    said = ", ".join(
        f"{n} {v:.4g}" if isinstance(v, float) else f"{n} {v}" for n, v in problem.items()
    )
    return Trial(question, said, found.status, found.message, list(checks), **rest)


def decades(random, low, high):
    """Uniform in the logarithm."""
    return math.exp(random.uniform(math.log(low), math.log(high)))


def pick(random, *choices):
    return choices[random.integers(len(choices))]


def offset(random, most):
    """0 in a third of the draws, and else of either sign and any size up to `most`."""
    return pick(random, -1.0, 0.0, 1.0) * decades(random, 1, most)


def rotation(random, dim):
    return np.linalg.qr(random.standard_normal((dim, dim)))[0]
