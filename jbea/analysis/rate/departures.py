"""Searches for a path in another view that departs from the plain one."""

from collections import Counter
from collections.abc import Sequence

import jax
import numpy as np

from jbea.analysis.rate.paths import GENERATIONS, VIEWS, View, first_states, onward
from jbea.core.pytree import is_float, is_key
from jbea.core.strategy import Evolution
from jbea.core.vectors import by_name, flat
from jbea.es.chains import ChainState
from jbea.es.scaling.thresholds import at_a_threshold
from jbea.numerics.convergence import ROUNDING
from jbea.results import Document

_TOLERANCE = 1e-4  # a user's strategy may round to float32 inside
_SINGLE = 60  # doublings of the scale, past which a square leaves the range of float32
_NUMBERS = 2**16  # of a state, summed over the paths that one chain is followed for
_FARTHEST = 1e4  # |Z| that a path begins at, so that rounding decides no rank
_STEADY = 1e4  # the factor within which sigma must stay, for a row to have kept its digits
_OFTEN, _SHARE = 8, 0.05  # of the paths: rounding to float32 inside a strategy turns fewer
_NARROWED, _WIDENED = 1e-3, 1e8  # factors on the spread that no shape of a fixed size explains
_ALIKE = 0.25  # the share by which a field's logarithm may miss that of the spread, or its square
_CASES = [
    ("transform", View(power=0.25)),
    ("translation", View(shift=-100.0)),
    *(("scale", View(scale=2.0**doublings)) for doublings in (-400, -40, 40)),
]


def departs(found: np.ndarray, expected: np.ndarray, view: View) -> np.ndarray:
    """For each row, whether it differs by more than rounding."""
    with np.errstate(invalid="ignore"):
        slack = _TOLERANCE * expected[..., -1:] + ROUNDING * np.abs(expected)
        wrong = ~(np.abs(found - expected) <= slack).all(-1) & np.isfinite(expected).all(-1)
    if abs(np.log2(view.scale)) > _SINGLE:
        wrong &= np.isfinite(found).all(-1) & (found[..., -1] > 0)
    return np.asarray(wrong)


def counterexample(
    view: View, starts: np.ndarray, wrong: np.ndarray, expected: np.ndarray, found: np.ndarray
) -> Document:
    """Describes the earliest row that is `wrong`. `starts` has the row that each path began at."""

    def point(row: np.ndarray) -> Document:
        return {"mean": row[:-1].tolist(), "sigma": float(row[-1])}

    generation, path = np.argwhere(wrong.T)[0]
    ends = {"expected": point(expected[path, generation]), "found": point(found[path, generation])}
    return view._asdict() | point(starts[path]) | {"generations": int(generation) + 1} | ends


def departures(
    rule: Evolution, states: ChainState, generations: int, *ignored: str
) -> dict[str, Document]:
    """Counterexamples, by invariance, within so many generations from normalized `states`."""
    states = states._replace(position=flat(states.position, 1), parent_noise=None)
    first = first_states(rule, states.position[0])
    # A count is narrower in a run in float32, and would have `_paths` compiled again.
    states = jax.tree.map(lambda x, y: x if is_key(x) else x.astype(y.dtype), states, first)
    views = [View(), *(view for _, view in _CASES)]
    cases, misses = [("normalization", View()), *_CASES], Counter[str]()
    for path in range(max(min(generations // GENERATIONS, _NUMBERS // _size(states)), 1)):
        norms = np.hypot.reduce(states.position, 1, keepdims=True)
        starts = states.position / np.maximum(norms / _FARTHEST, 1)
        before = states._replace(position=starts)
        states, rows, spreads = onward(rule, before, views, path)
        if not _NARROWED < (spread := float(np.median(spreads))) < _WIDENED and spread >= 0:
            fields = _scale_fields(first_states(rule, starts[0]), before, spread)
            return {"normalization": _told(rule, {"spread": spread, "fields": fields})}
        expected = rows[1]
        for (name, view), found in zip(cases, rows[[0, *range(2, len(rows))]], strict=True):
            wrong = departs(found, expected, view) & _sound(expected)
            chains = int(wrong.any(1).sum())
            misses[str(view) + name] += chains
            often = misses[str(view) + name] > max(_OFTEN, _SHARE * len(wrong) * (path + 1))
            if name not in ignored and chains and (often or 2 * chains > len(wrong)):
                example = counterexample(view, _first_rows(before), wrong, expected, found)
                return {name: _told(rule, example | {"later": True})}
    return {}


def threshold(rule: Evolution, states: ChainState) -> dict[str, Document]:
    """A counterexample that only a path through one certain sigma shows."""

    def twins(near: float, factors: Sequence[float], key: int) -> tuple[Document | None, float]:
        views = [View(scale=near * factor) for factor in (1, *factors)]
        _, expected, *others = onward(rule, states, views, key)[1]
        with np.errstate(all="ignore"):
            reach = float(np.median(np.abs(np.log2(expected[..., -1])).max(1)))
        for factor, found in zip(factors, others, strict=True):
            view = View(scale=factor)
            if (wrong := departs(found, expected, view) & _sound(expected)).any():
                return counterexample(view, _first_rows(states), wrong, expected, found), reach
        return None, reach

    example = at_a_threshold(twins, VIEWS - 1, _size(states))
    return {"scale": example} if example else {}


def _size(states: ChainState) -> int:
    return int(sum(leaf.size for leaf in jax.tree.leaves(states))) // len(states.sigma)


def _sound(rows: np.ndarray) -> np.ndarray:
    """For each row, whether it and those before it have kept their digits."""
    return np.logical_and.accumulate((rows[..., -1] > 1 / _STEADY) & (rows[..., -1] < _STEADY), 1)


def _first_rows(states: ChainState) -> np.ndarray:
    """The mean and the sigma of normalized states."""
    return np.column_stack([states.position, np.ones(len(states.sigma))])


def _told(rule: Evolution, example: Document) -> Document:
    return example | ({"normalizes": True} if rule.normalize else {})


def _scale_fields(first: ChainState, now: ChainState, spread: float) -> list[str]:
    """The fields whose size has followed the spread, or its square."""
    found = []
    for (name, then), leaf in zip(
        by_name(first.search).items(), jax.tree.leaves(now.search), strict=True
    ):
        if is_float(leaf):
            with np.errstate(all="ignore"):
                sizes = np.abs(leaf).reshape(len(leaf), -1).mean(1)
                power = np.log(np.median(sizes) / (np.abs(then).mean() or 1)) / np.log(spread)
            if any(abs(power / each - 1) < _ALIKE for each in (1, 2)):
                found.append(name)
    return found
