"""The last stage of a fit: the status that a search and its clones support, and its message."""

from typing import NamedTuple

import numpy as np

from jbea.inference.fitting.covariance import REGULAR_RATIO, RIDGE_RATIO, Cloning
from jbea.inference.fitting.edge import edge_near
from jbea.inference.fitting.search import Search
from jbea.inference.surface import SAFETY_FACTOR, Surface
from jbea.results import Status

_NEAR_BOUND = 4  # standard deviations of the clones, within which a bound cuts them off
_LEAST_SHARE = 0.1  # of the largest share in a direction, above which a parameter is named
_LEAST_DESCENTS = 4  # that must reach an optimum in an open range, if the populations disagree
_AT_EDGE = 1e-6  # the slope of a transform, at which it has come to the edge of its support
_ADVICE = "Narrow the bounds, or raise population."


class Solution(NamedTuple):
    """What is judged.

    Attributes:
        x: The best point, in free coordinates.
        gain: How much the mean of the clones has improved on the search's best value.
        names: Those of the free coordinates.
    """

    search: Search
    cloning: Cloning
    x: np.ndarray
    gain: float
    names: list[str]


class Judgement(NamedTuple):
    status: Status
    message: str = ""
    directions: tuple[dict[str, float], ...] = ()  # those that are not identifiable


def judge(solution: Solution, jacobian: np.ndarray, *, polished: bool) -> Judgement:
    """The first check that fails gives the status.

    Args:
        jacobian: That of the parameters in the free coordinates, at the best point.
    """
    checks = _check_search, _check_edge, _check_identifiable, _check_bounds, _check_clones
    failures = filter(None, (check(solution) for check in checks))
    if not (failure := next(failures, None)):
        return Judgement(Status.OK)
    if np.linalg.svd(jacobian, compute_uv=False).min() < _AT_EDGE:
        failure = Judgement(
            Status.ON_BOUND,
            "The best point lies on the edge of the support, where standard errors do not hold.",
        )
    if not polished and failure.status != Status.UNCONVERGED:
        advice = "An unfinished search can look the same: try it with the polish."
        return failure._replace(message=f"{failure.message} {advice}")
    return failure


def is_found_repeatedly(search: Search) -> bool:
    """Whether independent searches reached the best value."""
    return (search.agreeing >= 2 and not search.improved) or search.descended >= _LEAST_DESCENTS


def _check_search(solution: Solution) -> Judgement | None:
    return about_unfinished(solution.search, solution.gain)


def about_unfinished(search: Search, gain: float = 0.0) -> Judgement | None:
    """Enough searches must have reached the best value, and nothing may still improve on it."""
    unanimous = search.agreeing == search.tried and not search.improved
    unfinished = search.improved and not search.candidates.converged[0]
    if search.improved and not (search.scans.exhausted or search.by_outliers):
        seen = "Scans found better optima than the populations, and could not try them all"
        message = f"{seen}, so a still better one may exist. {_ADVICE}"
    elif search.agreeing < 2 and not search.improved:
        seen = f"Only one of {search.tried} populations reached the best value"
        message = f"{seen}, so a better one may exist. {_ADVICE}"
    elif search.lacks_bounds and not unanimous and search.descended < _LEAST_DESCENTS:
        seen = "Without bounds, too few of the searches reached the best value"
        message = f"{seen}, so a better one may exist. Give bounds."
    elif unfinished or gain > SAFETY_FACTOR * search.rounding.tolerance:
        message = f"The fit was still improving when the search ended. {_ADVICE}"
    else:
        return None
    return Judgement(Status.UNCONVERGED, message)


def _check_identifiable(solution: Solution) -> Judgement | None:
    """More copies of the data must narrow the clones in every direction."""
    ratios, axes = solution.cloning.directions()
    ridges = tuple(_named_direction(axis, solution) for axis in axes[ratios > RIDGE_RATIO])
    if not ridges:
        return None
    listed = "; ".join(
        ", ".join(f"{name} by {step:.3g}" for name, step in ridge.items()) for ridge in ridges
    )
    advice = "Fix one of these parameters, or remove its term."
    message = f"The fit is as good after changing {listed}. {advice}"
    return Judgement(Status.UNIDENTIFIABLE, message, ridges)


def _named_direction(axis: np.ndarray, solution: Solution) -> dict[str, float]:
    """Returns the parameters that move along an axis, and how far when the first moves by 1."""
    shares = np.abs(axis) / np.linalg.norm(solution.cloning.fewer.root, axis=0)
    loose = (shares > _LEAST_SHARE * shares.max()) & (solution.cloning.ratios > REGULAR_RATIO)
    moving = np.flatnonzero(loose | (shares == shares.max()))
    return {solution.names[i]: float(axis[i] / axis[moving[0]]) for i in moving}


def _check_bounds(solution: Solution) -> Judgement | None:
    """No bound may be so near that it cuts the clones off."""
    margins = _NEAR_BOUND * (solution.cloning.more.x - solution.x).std(0)
    return about_bounds(solution.search.surface, solution.x, solution.names, margins)


def about_bounds(
    surface: Surface, x: np.ndarray, names: list[str], margins: np.ndarray
) -> Judgement | None:
    """Names the bounds that lie within those margins of the best point, if any do."""
    edges = [
        f"{name} = {end[index]:.15g}"
        for end in (surface.low, surface.high)
        for index, name in enumerate(names)
        if abs(x[index] - end[index]) <= margins[index]
    ]
    if not edges:
        return None
    return Judgement(
        Status.ON_BOUND,
        f"The best point lies on the bound {', '.join(edges)}, where standard errors do not hold. "
        "The profile gives intervals. Widen the bounds, unless they are real.",
    )


def _check_edge(solution: Solution) -> Judgement | None:
    """The likelihood must not end at the best point. The clones of such a point tell nothing."""
    if not (edge := edge_near(solution.search.surface, solution.x, solution.names)):
        return None
    return Judgement(
        Status.IRREGULAR,
        f"The maximum lies on an edge: {edge}. Standard errors do not hold there. Use jbea.sample, "
        "or a model that cannot reach the edge.",
    )


def about_asymptote(direction: np.ndarray, names: list[str], *, bounded: bool) -> Judgement:
    """For a likelihood that rises without end in this direction, unless it is `bounded` there."""
    ways = [
        f"{name} goes to {'infinity' if step > 0 else 'minus infinity'}"
        for name, step in zip(names, direction, strict=True)
        if step
    ]
    steps = direction[direction != 0]
    ratio = " : ".join(f"{step:.3g}" for step in steps / abs(steps[0]))
    seen = f"The fit keeps improving as {' and '.join(ways)}"
    seen += f", for example in the ratio {ratio}." if len(ways) > 1 else "."
    if bounded:
        seen += " Only a bound stops it, and a wider bound would only move the best point."
    return Judgement(
        Status.ON_BOUND if bounded else Status.UNBOUNDED,
        f"{seen} No finite value fits best, as when a group has only zero counts or a predictor "
        "separates the outcomes. Report the effect as unbounded on that side, or give a prior and "
        "use jbea.sample.",
    )


def about_pole(pole: dict[int, float], names: list[str], *, with_prior: bool) -> Judgement:
    ways = " and ".join(f"{names[axis]} goes to {place:.12g}" for axis, place in pole.items())
    density = "posterior density" if with_prior else "likelihood"
    return Judgement(
        Status.UNBOUNDED,
        f"The {density} grows without limit as {ways}, so it has no maximum, "
        "and `position` is no estimate. That happens where a scale can shrink onto one value of "
        "the data, or a density has a shape below 1. Choose bounds that leave such points out, or "
        "use jbea.sample.",
    )


def _check_clones(solution: Solution) -> Judgement | None:
    """The clones must have settled, with a variance that falls as it does at a smooth peak."""
    cloning = solution.cloning
    if not (cloning.fewer.steady and cloning.more.steady):
        message = f"The cloned populations did not settle at the optimum. {_ADVICE}"
        return Judgement(Status.UNCONVERGED, message)
    if cloning.departure > REGULAR_RATIO:
        return Judgement(
            Status.IRREGULAR,
            "The log likelihood is no parabola near its maximum: it has a kink or an edge there, "
            "so there are no standard errors. The best point is in `position`. Use jbea.sample.",
        )
    return None


def about_search(search: Search, modes: list[int], names: list[str]) -> str:
    """Returns the message of a fit that is `ok`. It is empty unless other optima were met."""
    remarks, scan = [], search.scans.last
    if search.improved:
        missed = f"which all {search.tried} populations had missed"
        finder = "A search on the outliers" if search.by_outliers else "A scan or a descent"
        remarks.append(f"{finder} found this optimum, {missed}.")
    elif search.agreeing < search.tried and search.populations:
        remarks.append(f"{search.agreeing} of {search.tried} populations reached this optimum.")
    for axis in np.flatnonzero(scan.rugged):
        coarse = "" if scan.resolved[axis] else ", more than a scan could resolve"
        remarks.append(f"Along {names[axis]} lie {scan.peaks[axis]:,} other local optima{coarse}.")
    if remarks:
        remarks.append(
            "Agreement shows that an optimum is easy to find, not that none is better: a narrow "
            "one may exist. Narrower bounds make the search surer."
        )
    if len(modes) > 1:
        remarks.insert(0, _about_modes(search, modes))
    return " ".join(remarks)


def _about_modes(search: Search, modes: list[int]) -> str:
    values = search.candidates.values
    equal = int(np.sum(values[0] - values[modes] <= search.rounding.tolerance))
    found = []
    if equal > 1:
        found.append(f"{equal} equally good modes")
    if len(modes) > equal:
        found.append(f"{len(modes) - equal} more nearly as good as the best")
    return (
        f"The search found {' and '.join(found)}. The estimates and their intervals describe the "
        "first mode alone; `modes` lists all."
    )
