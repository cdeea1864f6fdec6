"""What a search and its clones support: the status of a fit, and its message."""

import numpy as np

from jbea.inference.fitting.covariance import FACTOR, REGULAR, Cloning
from jbea.inference.fitting.search import Search
from jbea.inference.surface import CLEARLY
from jbea.models.parameters import open_ranges
from jbea.results import Status

_REACH = 4  # standard deviations of the clones, within which a bound cuts them off
_MOVING = 0.1  # of the largest share in a direction, above which a parameter is named
_DESCENDED = 4  # descents that must reach an optimum in an open range, if populations disagree
_SQUEEZED = 1e-6  # the slope of a transform, at which it has come to the edge of its support


def judge(
    found: Search, cloning: Cloning, x: np.ndarray, gain: float, names: list[str]
) -> tuple[Status, str, list[dict[str, float]]]:
    """The status, its message, and the directions that are not identifiable."""
    surface, advice = found.surface, "Narrow the bounds, or raise population."
    if found.improved and not found.scans.exhausted:
        seen = "Scans found better optima than the populations, and could not try them all"
        return Status.UNCONVERGED, f"{seen}, so a still better one may exist. {advice}", []
    if found.agreeing < 2 and not found.improved:
        seen = f"Only one of {found.tried} populations reached the best value"
        return Status.UNCONVERGED, f"{seen}, so a better one may exist. {advice}", []
    convincing = found.agreeing == found.tried and not found.improved
    if open_ranges(surface.model) and not convincing and found.descended < _DESCENDED:
        seen = "Without bounds, too few of the searches reached the best value"
        return Status.UNCONVERGED, f"{seen}, so a better one may exist. Give bounds.", []
    unfinished = found.improved and not found.candidates.resting[0]
    if unfinished or gain > CLEARLY * found.rounding.tolerance:
        return (
            Status.UNCONVERGED,
            f"The fit was still improving when the search ended. {advice}",
            [],
        )

    ratios, axes = cloning.directions()
    loose = [_direction(axis, cloning, names) for axis in axes[ratios > FACTOR]]
    if loose:
        listed = "; ".join(
            ", ".join(f"{name} by {step:.3g}" for name, step in direction.items())
            for direction in loose
        )
        seen = f"The fit is as good after changing {listed}"
        return (
            Status.UNIDENTIFIABLE,
            f"{seen}. Fix one of these parameters, or remove its term.",
            loose,
        )

    reach = _REACH * (cloning.more.x - x).std(0)
    edges = [
        f"{name} = {end[index]:.15g}"
        for end in (surface.low, surface.high)
        for index, name in enumerate(names)
        if abs(x[index] - end[index]) <= reach[index]
    ]
    if edges:
        seen = f"The best point lies on the bound {', '.join(edges)}"
        advice = "The profile gives intervals. Widen the bounds, unless they are real."
        return Status.ON_BOUND, f"{seen}, where standard errors do not hold. {advice}", []
    if not (cloning.fewer.steady and cloning.more.steady):
        return (
            Status.UNCONVERGED,
            f"The cloned populations did not settle at the optimum. {advice}",
            [],
        )
    if cloning.departure > REGULAR:
        return (
            Status.IRREGULAR,
            "The variance does not fall as 1 / copies of the data: the likelihood has a kink or an "
            "edge at its maximum, so there are no standard errors. Use jbea.sample.",
            [],
        )
    return Status.OK, "", []


def _direction(axis: np.ndarray, cloning: Cloning, names: list[str]) -> dict[str, float]:
    """The parameters that move along an axis; the one that moves most, for its size, by 1."""
    shares = np.abs(axis) / np.linalg.norm(cloning.fewer.root, axis=0)
    moving = np.flatnonzero(
        (shares > _MOVING * shares.max()) & (cloning.ratios > REGULAR) | (shares == shares.max())
    )
    return {names[i]: float(axis[i] / axis[moving[0]]) for i in moving}


def about_modes(found: Search, optima: list[int]) -> str:
    best = found.candidates.values[0]
    equal = int(np.sum(best - found.candidates.values[optima] <= found.rounding.tolerance))
    parts = [f"{equal} equally good modes"] * (equal > 1)
    parts += [f"{len(optima) - equal} more nearly as good as the best"] * (len(optima) > equal)
    return (
        f"The search found {' and '.join(parts)}. The estimates and their intervals describe the "
        "first mode alone; `modes` lists all."
    )


def at_edge(slopes: np.ndarray) -> bool:
    """Whether a transform with this Jacobian has run into the edge of its support."""
    return bool(np.linalg.svd(slopes, compute_uv=False).min() < _SQUEEZED)


def about_search(found: Search, names: list[str]) -> str:
    """What agreement does not show, if the search has met other local optima."""
    scanned, said = found.scans.last, []
    if found.improved:
        missed = f"which all {found.tried} populations had missed"
        said.append(f"A scan or a descent found this optimum, {missed}.")
    elif found.agreeing < found.tried and found.populations:
        said.append(f"{found.agreeing} of {found.tried} populations reached this optimum.")
    for axis in np.flatnonzero(scanned.rugged):
        coarse = ", more than a scan could resolve" * (not scanned.resolved[axis])
        said.append(f"Along {names[axis]} lie {scanned.peaks[axis]:,} other local optima{coarse}.")
    if said:
        said.append(
            "Agreement shows that an optimum is easy to find, not that none is better: a narrow "
            "one may exist. Narrower bounds make the search surer."
        )
    return " ".join(said)
