"""How fast two ensembles that start far apart come together."""

from collections.abc import Callable
from dataclasses import field
from functools import partial

import jax
import numpy as np

from jbea.analysis.estimation.pilot import PILOT, Pilot
from jbea.analysis.rates.problem import evolves
from jbea.core.border.functions import scalar_function
from jbea.core.draws import Key
from jbea.core.kernel import Kernel
from jbea.core.tracing import public
from jbea.core.vectors import entry_names
from jbea.engine.ensemble import Ensemble
from jbea.results import Document, Estimate, Function, PyTree, Result, count, result, with_error

CHAINS = 16384
_GROUPS = 32  # of chains, for the jackknife
_MARKS = 96  # times at which the gap is measured, at most
_FEWEST = 4  # points that a slope is fitted to
_SEEN = 6  # standard errors above which a gap is followed
_FITTED = 12  # and fitted: nearer to the noise, its logarithm is skewed
_BENT = 12  # variances, or 3.5 standard errors, by which two slopes differ if the curve is bent
_REMEMBERED = 0.35  # about 1 / e: the correlation that defines a relaxation time

Feature = Callable[[np.ndarray], np.ndarray]


@result
class Decay(Result):
    """The gap between the means of two ensembles, fitted as rate^t where it is above the noise.

    Attributes:
        rate: The factor for one step; its error includes any bend of the curve. A slower part
            that is below the noise, or that the observable does not show, would be missed.
        observable: What was averaged.
        steps, gaps, stderrs: The gap's course.
        fitted: The first and last step of the fit.
    """

    question = "decay"

    rate: Estimate | None = None
    observable: str = ""
    steps: list[int] = field(default_factory=list)
    gaps: list[float] = field(default_factory=list)
    stderrs: list[float] = field(default_factory=list)
    fitted: tuple[int, int] | None = None


@public
def decay(
    kernel: Kernel,
    start: PyTree = None,
    *,
    key: Key,
    observable: Function | None = None,
    chains: int = CHAINS,
) -> Decay:
    """Measures how fast two ensembles from the opposite extremes of the target come together.

    Their gap may sink under the noise before the slowest mode leads, so this is not the geometric
    rate, and its interval need not hold that. `geometric_rate` brackets it.

    Args:
        observable: A number for each position. By default the slowest of the coordinates and the
            distance from the centre; for a strategy ln|Z|, whose gap is what separates
            E ln(|X_t+1| / |X_t|) from its limit.

    >>> import jax, jbea
    >>> ar1 = jbea.kernel(lambda x, key: 0.8 * x + jax.random.normal(key))
    >>> round(decay(ar1, 0.0, key=0).rate.value, 1)
    0.8
    """
    pilot = Pilot(kernel, start, None, key)
    return decay_of(pilot, observable, count("chains", chains, least=16 * _GROUPS))


def _features(pilot: Pilot, observable: Function | None) -> dict[str, Feature]:
    if observable is not None:
        function = scalar_function(observable, "observable")
        return {function.name: lambda x: pilot.users(function, x)}
    if evolves(pilot.kernel, pilot.starts(1).point):
        return {"ln |Z|": lambda x: np.log(np.linalg.norm(x, axis=1) + 1e-300)}
    names = entry_names(pilot.like)
    found: dict[str, Feature] = {
        n: partial(np.take, indices=i, axis=1) for i, n in enumerate(names)
    }
    found["distance"] = lambda x: np.linalg.norm((x - pilot.centre) / pilot.spread, axis=1)
    return found


def decay_of(
    pilot: Pilot,
    observable: Function | None = None,
    chains: int = CHAINS,
    cloud: np.ndarray | None = None,
) -> Decay:
    """`cloud` holds stationary positions, if the pilot need not find them."""
    settings = pilot.settings()
    if cloud is None and not pilot.settled:
        message = f"The chains had not settled after {pilot.chains.steps:,} steps."
        return Decay(status="unconverged", message=message, settings=settings)
    scouts = pilot.chains if cloud is None else pilot.at(np.resize(cloud, (PILOT, pilot.dim)), 3)
    name, feature, memory, x = _slowest(scouts, _features(pilot, observable))

    stride = max(memory // 8, 1)
    size = min(chains, max(scouts.budget.chains_for(8 * memory), 2048)) // (2 * _GROUPS)
    order, few = np.argsort(feature(x)), PILOT // 64
    rows = np.concatenate([np.resize(end, size * _GROUPS) for end in (order[-few:], order[:few])])
    ensemble = pilot.at(x[rows], 4)
    ensemble.state = jax.tree.map(lambda leaf: leaf[rows], scouts.state)  # with all else they hold

    def gap(x: np.ndarray) -> np.ndarray:
        return np.asarray(np.subtract(*feature(x).reshape(2, _GROUPS, size).mean(2)))

    course = [gap(x[rows])]
    while len(course) < _MARKS and _clear(course[-1]):
        course.append(gap(ensemble.advance(stride, label="decay").moments.last))
    gaps, steps = np.array(course), stride * np.arange(len(course))
    known: Document = {
        "observable": name,
        "steps": steps.tolist(),
        "gaps": gaps.mean(1).tolist(),
        "stderrs": (gaps.std(1, ddof=1) / _GROUPS**0.5).tolist(),
        "settings": settings | {"chains": ensemble.chains},
    }
    if _clear(course[-1]) or not course[0].any():
        message = f"The gap in {name} did not close in {steps[-1]:,} steps."
        return Decay(status="unconverged", message=message, **known)
    if len(course) < _FEWEST:  # gone at once: the first step says all that can be said
        ratio = gaps[1] / gaps[0].mean()
        rate = with_error(abs(ratio.mean()), ratio.std(ddof=1) / _GROUPS**0.5, _GROUPS - 1)
        return Decay(rate=rate, fitted=(0, stride), **known)
    first = (len(course) - 1) // 4  # faster parts have faded by then
    end = max(sum(_clear(gap, _FITTED) for gap in course), min(first + _FEWEST, len(course) - 1))
    fitted = int(steps[first]), int(steps[end - 1])
    message = "This is the factor over steps {} to {}. The limit may differ.".format(*fitted)
    return Decay(rate=_fit(steps[:end], gaps[:end], first), fitted=fitted, message=message, **known)


def _clear(gap: np.ndarray, stderrs: float = _SEEN) -> bool:
    return bool(abs(gap.mean()) > stderrs * gap.std(ddof=1) / _GROUPS**0.5)


def memory_of(pilot: Pilot) -> int:
    """For about how many steps the settled chains remember where they were."""
    return _slowest(pilot.chains, _features(pilot, None))[2]


def _slowest(
    scouts: Ensemble, features: dict[str, Feature]
) -> tuple[str, Feature, int, np.ndarray]:
    """The feature that is remembered longest, for about how many steps, and the present points."""
    start = x = scouts.advance(1, label="decay").moments.last
    lag, name = 0, next(iter(features))
    while lag < 2**20:
        x = scouts.advance(max(lag, 1), label="decay").moments.last
        lag += max(lag, 1)
        with np.errstate(all="ignore"):
            memory = {n: abs(np.corrcoef(f(start), f(x))[0, 1]) for n, f in features.items()}
        memory = {n: value for n, value in memory.items() if value > _REMEMBERED}
        if not memory:
            break
        name = max(memory, key=memory.__getitem__)
    return name, features[name], lag, x


def _fit(steps: np.ndarray, gaps: np.ndarray, first: int) -> Estimate:
    """Weighted least squares on ln|gap| from `first` on, leaving out one group of chains at a time.

    A curve that was bent before `first`, where the noise is least, is taken to go on bending.
    """
    mean = gaps.mean(1, keepdims=True)
    logs = np.log(np.abs(np.hstack([mean, (_GROUPS * mean - gaps) / (_GROUPS - 1)])))

    def slope(part: slice) -> np.ndarray:
        return np.asarray(np.polyfit(steps[part], logs[part], 1, w=np.abs(mean[part, 0]))[0])

    def variance(values: np.ndarray) -> float:
        return float((_GROUPS - 1) * values[1:].var())

    whole, half = slope(slice(first, None)), (first + len(steps)) // 2
    early = (slope(slice(max(first, 1) + 1)) - whole) / 2
    late = slope(slice(half, None)) - whole if len(steps) - first >= _FEWEST else 0 * whole
    excess = max(0, *(bend[0] ** 2 - _BENT * variance(bend) for bend in (early, late)))
    rate = np.exp(whole[0])
    return with_error(rate, rate * (variance(whole) + excess) ** 0.5, _GROUPS - 1)
