"""How each entry of a kernel's state scales, found by test.

Some leaves are made huge, at two sizes, and a few steps show which entries follow and with which
power. That is a candidate. It holds if one step from states scaled by it commutes with a further
scaling. Where several hold, the largest is taken that scales no counter and no modulator: a part
such as a volatility, which at its own size sets the factor by which others grow.
"""

import itertools
from typing import NamedTuple

import numpy as np

from jbea.analysis.exponents.rescaled import LEVEL_IN_FLOAT32, Degree, Scaling
from jbea.analysis.exponents.trials import FURTHER, Degrees, Trials
from jbea.core.pytree import is_key
from jbea.results import Fault, Status

# Sizes as powers of two. A lower one is tried only if a step overflows at the one before.
_LEVELS = (240, 100, LEVEL_IN_FLOAT32)
_COMBINED = 4  # leaves, up to which every set of them is tried


class Tested(NamedTuple):
    """A scaling with the names of the parts that bear on the position, or why there is none."""

    scaling: Scaling
    scaled: list[str]
    unscaled: list[str]
    fault: Fault | None = None


def _sets_of(leaves: list[int]) -> list[tuple[int, ...]]:
    size = len(leaves)
    sizes = range(1, size + 1) if size <= _COMBINED else (1, size - 1, size)
    return [each for count in sizes for each in itertools.combinations(leaves, count)]


def _chosen(trials: Trials, level: int) -> tuple[Degrees, set[int]]:
    """The scaling, if there is one, and the leaves that have a reason not to scale."""
    inert = {number for number in trials.floats if trials.inert(number, level)}

    def holding(sets: list[tuple[int, ...]]) -> list[Degrees]:
        found = (trials.candidate(seeds, level) for seeds in sets)
        distinct = {str({n: d.tolist() for n, d in each.items()}): each for each in found if each}
        return [each for each in distinct.values() if not trials.failing(each, level)]

    if not (valid := holding(_sets_of([n for n in trials.floats if n not in inert]))):
        whole = trials.position.intersection(trials.floats)  # a position may itself be inert
        valid = [each for each in holding(_sets_of(trials.floats)) if whole <= each.keys()]
    exact = [each for each in valid if trials.exact(each, level)]
    held = {number for each in valid for number in trials.modulators(each, level)}
    # What only takes note of a part that scales exactly, such as its running mean, is no size.
    held |= {n for each in exact for n in trials.floats if trials.bears[n, list(each)].any()}
    held -= {number for each in exact for number in each}
    free = [each for each in valid if not held & each.keys()]
    best = max(free, key=lambda each: sum(map(np.count_nonzero, each.values())), default={})
    return best, held | inert


@np.errstate(all="ignore")
def tested_scaling(trials: Trials) -> Tested:
    for level in _LEVELS:
        trials.overflowed = False
        degrees, excused = _chosen(trials, level)
        if degrees or not trials.overflowed:
            break
    unscaled = [n for n in trials.relevant if n not in degrees and not is_key(trials.states[n])]
    unexplained = [
        number
        for number in trials.position.intersection(trials.floats).difference(degrees, excused)
        if trials.bears[number, number]
    ]
    if not degrees or unexplained:
        return Tested(Scaling(), [], [], _refusal(trials, unexplained if degrees else []))
    scaling = Scaling(
        degrees=tuple((number, _degree(degree)) for number, degree in degrees.items()),
        records=tuple(n for n in range(len(trials.names)) if n not in trials.relevant),
        keys=trials.advancing_keys(),
        level=level,
        exact=trials.exact(degrees, level),
        random=trials.random(degrees, level),
    )
    names = trials.names
    return Tested(scaling, [names[n] for n in degrees], [names[n] for n in unscaled])


def _degree(entries: np.ndarray) -> Degree:
    return tuple(entries.ravel().tolist()) if np.ptp(entries) else float(entries.flat[0])


def _refusal(trials: Trials, unexplained: list[int]) -> Fault:
    if unexplained:
        return Fault(
            Status.NOT_INVARIANT,
            f"The state's `{trials.names[unexplained[0]]}` does not scale with the rest, even far "
            "from 0, and has no bearing on how the rest grows. If it is not meant to be measured, "
            "put the part that is into a field `position`.",
        )
    seen, level = "the next state does not grow with the size of the last", _LEVELS[-1]
    ones = trials.ones(tuple(trials.floats))
    if ones and (failing := trials.failing(ones, level)):
        number, name = failing[0], trials.names[failing[0]]
        part = f"the next `{name}`" if name else "the next state"
        seen = f"scaling the state does not scale {part} alike"
        if number in ones:
            near, far = (trials.far(ones, power)[number] for power in (level - FURTHER, level))
            factors = 2 * abs(far / near) ** (1 / FURTHER)
            if (factors := factors[np.isfinite(factors) & (abs(factors - 2) > 1e-3)]).size:
                seen = f"doubling the state multiplies {part} by {np.median(factors):.3g}"
    return Fault(
        Status.NOT_INVARIANT,
        f"The kernel does not commute with scaling, even far from 0: there, {seen}. This question "
        "is about the growth of the state itself, and is not the exponent at which nearby "
        "trajectories part. For that, step a tangent vector with jax.jvp, in a field `position`.",
    )
