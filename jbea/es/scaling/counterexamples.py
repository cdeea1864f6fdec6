"""Does a state, scaled by its degrees, give the scaled run? If not, which field shows it?"""

from collections.abc import Sequence

import numpy as np

from jbea.es.scaling.action import Leaves, Scaling
from jbea.es.scaling.twins import Fields, Run, Subject, View, first_states, runs
from jbea.results import Document

_DOUBLINGS = (-40, 40, -200, 100)  # of a length, whose square float64 still holds
_NARROW = (-15, 15, -30, 30)  # the same for float32
_SAFE = 60  # doublings, past which a run that overflows inside is no counterexample
_ALIKE = 1e-4  # of the largest entry of a field
_HOMOGENEOUS = "It has a rate only on a function with f(a x) = a^d f(x), which is 0 at its optimum."


def at_other_scales(
    subject: Subject,
    fields: Fields,
    states: Leaves,
    scaling: Scaling,
    key: int = 0,
    factors: Sequence[float] = (),
) -> tuple[Document | None, Leaves]:
    """Scales the states with the problem, whose values go with the square.

    Returns a counterexample if there is one, and the states at the end of the plain runs.
    """
    factors = list(factors) or _factors(fields, scaling)
    views = [View(), *(View(scale=factor, factor=factor**2) for factor in factors)]
    found = runs(subject, _scaled(states, scaling, factors), views, key)
    return _first_departure(fields, found, views, scaling, factors), found[0].last


def in_other_units(
    subject: Subject, fields: Fields, states: Leaves, scaling: Scaling, key: int = 0
) -> Document | None:
    """Scales the states alone. Returns a counterexample if the candidates do not stay the same."""
    factors = _factors(fields, scaling)
    views = [View()] * (1 + len(factors))
    found = runs(subject, _scaled(states, scaling, factors), views, key)
    return _first_departure(fields, found, views, scaling, factors)


def from_other_starts(subject: Subject, fields: Fields, known: Scaling) -> Document | None:
    """Scales the start with the problem, for a state of which only a part is `known` to scale."""
    factors = _factors(fields, known)
    views = [View(), *(View(scale=factor) for factor in factors)]
    found = runs(subject, first_states(subject, views), views, 0)
    return _first_departure(fields, found, views, known, factors)


def least_factor(fields: Fields, scaling: Scaling) -> float:
    """Returns the smallest scale at which the state's floats still hold all its fields."""
    return min(_factors(fields, scaling))


def _factors(fields: Fields, scaling: Scaling) -> list[float]:
    doublings = np.array(_NARROW if fields.narrow else _DOUBLINGS) * 2 // scaling.steepest
    return [2.0**each for each in doublings.tolist()]


@np.errstate(all="ignore")
def _scaled(states: Leaves, scaling: Scaling, factors: list[float]) -> list[Leaves]:
    return [states, *(scaling(states, np.float64(factor)) for factor in factors)]


@np.errstate(all="ignore")
def _first_departure(
    fields: Fields, found: list[Run], views: list[View], scaling: Scaling, factors: list[float]
) -> Document | None:
    for run, view, factor in zip(found[1:], views[1:], factors, strict=True):
        wrong = run.departs(found[0], view)
        if abs(np.log2(factor)) > _SAFE:
            wrong &= np.isfinite(run.candidates).all((1, 2, 3))[:, None]
        if wrong.any():
            undone = Run(view.undone(run.candidates), scaling(run.leaves, np.float64(1 / factor)))
            return {"scale": factor} | first_difference(fields, found[0], undone, wrong)
    return None


def first_difference(
    fields: Fields, plain: Run, other: Run, wrong: np.ndarray, skipped: Sequence[int] = ()
) -> Document:
    """Returns the field in which a run first left the plain one, with an entry of it in both.

    Args:
        other: In the plain run's terms.
        wrong: By run and generation, whether its candidates are others.
        skipped: Leaves that need not agree.
    """
    last, run = np.argwhere(wrong.T)[0]
    named = [
        (fields.names[n], plain.leaves[n], other.leaves[n]) for n in fields.read if n not in skipped
    ]
    named.sort(key=lambda each: each[1].size)  # a step size comes before the points that it moves
    for generation in range(last + 1):
        examples = []
        for name, *pair in named:
            expected, found = (np.ravel(leaf[run, generation]).astype(float) for leaf in pair)
            if (entry := _apart(expected, found)) is not None:
                examples.append(_example(name, generation, expected[entry], found[entry]))
        if examples:
            return examples[0] | {"others": [each["field"] for each in examples[1:]]}
    expected, found = (each.candidates[run, last].ravel() for each in (plain, other))
    entry = _apart(expected, found) or 0
    return _example(None, last, expected[entry], found[entry])


@np.errstate(all="ignore")
def _apart(expected: np.ndarray, found: np.ndarray) -> int | None:
    size = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    wrong = ~np.isclose(found, expected, 0, _ALIKE * size, equal_nan=True)
    return int(wrong.argmax()) if wrong.any() else None


def _example(field: str | None, generation: int, expected: float, found: float) -> Document:
    ends = {"expected": float(expected), "found": float(found)}
    return {"field": field, "generations": int(generation) + 1} | ends


def explain_field(strategy: str, name: str, example: Document) -> str:
    """Returns the sentences on a counterexample to the invariance of that name."""
    field = f"its field `{example['field']}`" if example["field"] else "its candidates"
    if example.get("fixed"):
        return (
            f"The strategy `{strategy}` has a scale of its own: {field} keeps the scale of the "
            "start for ever, and the run depends on it, as on a fixed step size or a bound."
        )
    if example.get("computed"):
        return (
            f"The strategy `{strategy}` keeps in {field} values of f among other numbers, or "
            f"numbers that it has computed from them. {_HOMOGENEOUS}"
        )
    if "generations" not in example:
        return (
            f"The strategy `{strategy}` keeps {field} in terms that scale by no power, and are no "
            "logarithm of a length. Store the length itself, or add a normalize method."
        )
    if others := ", ".join(f"`{other}`" for other in example.get("others", ())):
        field += f" (and with it in {others})"
    cause, change = {
        "scale": (
            "has a scale of its own",
            f"with the problem and the state scaled by {example.get('scale', 1):.3g}",
        ),
        "transform": (
            "uses the objective's values and not only their ranks",
            "with f doubled" if example.get("factor") else "with f replaced by 3 + ln f",
        ),
        "translation": ("is not translation-invariant", "with the problem moved"),
        "normalization": (
            "is changed by more than its scale in its normalize method",
            "from the normalized state",
        ),
    }[name]
    return (
        f"The strategy `{strategy}` {cause}, which shows in {field}. Counterexample: {change}, "
        f"generation {example['generations']} gives {example['found']:.6g} there, in the original "
        f"terms, for {example['expected']:.6g}."
    ) + (f" {_HOMOGENEOUS}" if name == "transform" and not example.get("factor") else "")
