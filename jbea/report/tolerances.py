"""How far each number of a result may move when rounding has parted a rerun's chains.

An estimate has its own error. A number that this module does not name may move by rounding only,
so a new field can be judged too strictly, but is never passed over.
"""

import math
from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np

from jbea.results import Document, Json
from jbea.results.revival import is_estimate

_ROUNDING = 1e-6  # relatively
_FITTED = 0.05  # standard errors: a fit's come from its data, not from its random numbers
_CURVATURE, _CLONES = 1.05, 1.4  # factors between two standard errors of a fit, by their source
_LONGER = 2  # the factor between two standard errors if one run stopped two doublings later
_FALSE_ALARM = 1e-4  # the chance that two sound standard errors are further apart than allowed
_ROUGH_RATE = 0.25  # of its distance from 1
_FEW = 10  # standard errors from 0 or 1, within which a share counts too few events to fix its own


class Pair(NamedTuple):
    """An entry of a saved result, and the same entry of its rerun.

    Attributes:
        name: For messages.
        path: The fields and indices that lead to it from `saved` and `rerun`, which are the
            innermost results that hold it.
    """

    name: str
    path: tuple[str | int, ...]
    old: Json
    new: Json
    saved: Document
    rerun: Document

    def entry(self, step: str | int, old: Json, new: Json) -> "Pair":
        name = f"{self.name}[{step}]" if isinstance(step, int) else f"{self.name}.{step}"
        return self._replace(name=name.lstrip("."), path=(*self.path, step), old=old, new=new)

    def lies_in(self, patterns: str) -> bool:
        """A pattern such as `points.*.steps` stands for those fields and all below them."""
        place = ".".join(map(str, self.path)) + "."
        return any(fnmatchcase(place, f"{pattern}.*") for pattern in patterns.split())


Allowance = Callable[[Pair], float]  # the largest gap

# Records of the way that a run took, such as its length. They have no error to be held to.
_EVERY_RUN = "burn_in health history settings *.settings *bias.clipped"
_RECORDS = {
    "benchmark": "differences comparisons cells.*.restarts",  # which follow from the runs
    "check_target": "excluded",  # which follows from the bias
    "compare": "ratios.*.distinct",
    "diagnostics": "rhat threshold effective_size frozen",
    "drift": "lyapunov steps radii ratios moving escaping overflow_radius",
    "ergodicity": "evidence.*.figure evidence.*.name",  # the figures are those of its parts
    "fit": "evaluations modes route cloned searched",
    "geometric_rate": "limits",
    "gradient": "step",
    "hitting_time": "distribution",
    "minimize": "evaluations runs stop",
    "minorization": "centre radius steps constant",
    "mixing": "lag unmet total_variation.length wasserstein.length",
    "rate": "course",
    "runtime": "broken restarts ecdf",
    "sample": "moves evaluations generations pairs",
    "stationary_distribution": "generations skewness excess_kurtosis normal",
    "step_size_growth": "generations",
    "tune": "problems.*.settings",
    "sweep": "points.*.burn_in points.*.steps",
    "tails": "radii slopes direction mode overflow_radius",
}


def is_record(pair: Pair) -> bool:
    return pair.lies_in(f"{_EVERY_RUN} {_RECORDS.get(pair.saved['question'], '')}")


def within_rounding(old: Json, new: Json) -> bool:
    if is_estimate(old) and is_estimate(new):
        first, second = _numbers(old), _numbers(new)
        return first.shape == second.shape and np.allclose(first, second, _ROUNDING, 0, True)
    if isinstance(old, float) and isinstance(new, float):
        return math.isclose(old, new, rel_tol=_ROUNDING)
    return bool(old == new)


def within_chance(pair: Pair, comparisons: int) -> bool:
    if within_rounding(pair.old, pair.new):
        return True
    if is_estimate(pair.old) and is_estimate(pair.new):
        return _estimates_agree(pair, comparisons)
    if pair.lies_in("cells.*.targets.*.evaluations") and None in (pair.old, pair.new):
        return True  # one of the two had no success, and the shares of success are compared
    if not all(type(number) in (int, float) for number in (pair.old, pair.new)):
        return False
    rules = _ALLOWANCES.get(pair.saved["question"], {})
    allowance = next((rule for patterns, rule in rules.items() if pair.lies_in(patterns)), None)
    return allowance is not None and abs(pair.old - pair.new) <= allowance(pair)


def _numbers(estimate: Document) -> np.ndarray:
    return np.array([estimate["value"], estimate["stderr"], *estimate["interval"]], float)


def _estimates_agree(pair: Pair, comparisons: int) -> bool:
    """In their values, in their standard errors, and in their intervals."""
    old, new = _numbers(pair.old), _numbers(pair.new)
    if old.shape != new.shape:
        return False
    fitted = pair.saved["question"] == "fit"
    stderrs = _FITTED if fitted else math.sqrt(16 + 2 * math.log(comparisons))
    value, stderr, low, high = np.stack([old, new], axis=1)  # each has the old and the new
    allowed = stderrs * np.hypot(*stderr) + _ROUNDING * np.abs(value[1])
    if pair.lies_in("at_least") and np.isnan(stderr).any():  # a rough rate, which has no interval
        return bool(abs(value[0] - value[1]) <= _ROUGH_RATE * (1 - value.min()))
    allowed = np.where(np.isnan(stderr).all(0), np.inf, allowed)  # a mean that rare paths carry
    width, middle = high - low, (high + low) / 2

    def near(both: np.ndarray, slack: np.ndarray) -> np.ndarray:
        return np.asarray((np.abs(both[0] - both[1]) <= slack) | np.isnan(both).all(0))

    def alike(both: np.ndarray) -> np.ndarray:
        return near(both, (_error_factor(pair) - 1) * both.min(0) + _ROUNDING**2 * np.abs(value[1]))

    errors = alike(stderr) & alike(width) & near(middle, allowed + np.ptp(width, 0) / 2)
    if pair.saved["question"] == "hitting_time" and pair.lies_in("quantiles success"):
        return bool(np.all(near(value, allowed)))  # their errors come in whole steps or runs
    if pair.saved["question"] == "benchmark":  # whose few runs say little of an error
        return bool(
            np.all(near(value, allowed) | ((low.max(0) <= high.min(0)) & (low < high).all(0)))
        )
    if pair.lies_in("total_variation wasserstein targets entries.*.runtime entries.*.success"):
        errors |= (np.minimum(value, np.abs(1 - value)) <= _FEW * stderr.max(0)).any(0)
    return bool(np.all(near(value, allowed) & errors))


def _error_factor(pair: Pair) -> float:
    """By how much two standard errors of one quantity may differ."""
    from scipy.special import fdtri

    if pair.saved["question"] == "fit":
        cloned = pair.saved.get("cloned", True) or pair.rerun["cloned"]
        return _CLONES if cloned else _CURVATURE
    freedom = max((pair.rerun["settings"].get("chains") or 64) - 1, 1)
    return _LONGER * math.sqrt(fdtri(freedom, freedom, 1 - _FALSE_ALARM))


def _share(share: float, least: float = 0.0) -> Allowance:
    return lambda pair: max(share * abs(pair.new), least)


def _share_of_range(share: float) -> Allowance:
    """Of the responses, for a curve that is drawn through them."""
    return lambda pair: share * float(np.ptp(pair.rerun["curve"]["y"]))


def _stderr_in(estimates: Json, steps: tuple[str | int, ...]) -> float:
    """The standard error that belongs to an entry of a field that is laid out as `estimates`."""
    while steps and not is_estimate(estimates):
        estimates, steps = estimates[steps[0]], steps[1:]
    stderr = np.array(estimates["stderr"] if estimates else 0, float)
    return float(stderr[tuple(map(int, steps[len(steps) - stderr.ndim :]))])


def _beside(field: str, stderrs: float) -> Allowance:
    """So many combined standard errors of the estimate that `field` has for the same quantity."""

    def allowance(pair: Pair) -> float:
        errors = (_stderr_in(each[field], pair.path[1:]) for each in (pair.saved, pair.rerun))
        return stderrs * math.hypot(*errors)

    return allowance


def _variance(pair: Pair) -> float:
    """A standard deviation is known about as well as its mean, or worse in heavy tails."""
    return _beside("mean", 12)(pair) * (math.sqrt(abs(pair.old)) + math.sqrt(abs(pair.new)))


def _fitted_point(pair: Pair) -> float:
    """By the widest error, since a position may be laid out otherwise than the parameters."""
    estimates = pair.rerun["parameters"]
    own = [estimates[pair.path[1]]] if pair.path[1:] and pair.path[1] in estimates else []
    errors = [np.array(each["stderr"], float).max() for each in own or estimates.values() if each]
    return _FITTED * math.sqrt(2) * max(errors) if errors else 1e-3 * abs(float(pair.new))


def _covariance(pair: Pair) -> float:
    matrix, (_, row, column) = pair.rerun["covariance"], pair.path
    return (_error_factor(pair) ** 2 - 1) * math.sqrt(matrix[row][row] * matrix[column][column])


def _least_value(pair: Pair) -> float:
    return _beside("mean", 4)(pair) if pair.saved.get("mean") else _share(_ROUNDING, 1e-9)(pair)


def _least_point(pair: Pair) -> float:
    """Under noise a position has no stated error, and the mean there is what is compared."""
    return math.inf if pair.saved.get("mean") else _share(1e-3, 1e-5)(pair)


def _mixing_time(pair: Pair) -> float:
    """As many steps as there are at which the bound's interval holds the threshold."""

    def undecided(document: Document) -> int:
        threshold = document["settings"]["threshold"] * (document.get("unit") or 1)
        bounds = document["total_variation"] or document["wasserstein"]
        return sum(low <= threshold <= high for low, high in (each["interval"] for each in bounds))

    return max(_share(0.1, 1)(pair), undecided(pair.saved), undecided(pair.rerun))


def _lower_end(pair: Pair) -> float:
    """It is an end of the interval of the expected time, which is compared in its place."""
    _, cell, _, target, _ = pair.path
    both = (each["cells"][cell]["targets"][target] for each in (pair.saved, pair.rerun))
    return math.inf if any(each["evaluations"] for each in both) else 0.0


def _tuned(pair: Pair) -> float:
    """A flat optimum fixes its constants no better than they wandered on the way to it."""
    way = [step["constants"].get(pair.path[1], 0) for step in pair.rerun["history"]]
    return 0.25 * abs(float(pair.new)) + 4 * float(np.std(way[len(way) // 2 :], axis=0).max())


_ALLOWANCES: dict[str, dict[str, Allowance]] = {
    "fit": {
        "position profile": _fitted_point,
        "residual_sum_of_squares": _share(_ROUNDING, 1e-20),
        "log_likelihood deviance chi_square aic bic": _share(_ROUNDING, 0.01),
        "p_value": _share(0.01),
        "covariance": _covariance,
        "correlation unidentifiable": lambda pair: _error_factor(pair) - 1,
        "curve.fitted curve.line": _share_of_range(1e-3),
        "curve.confidence curve.prediction": _share_of_range(0.05),
    },
    "benchmark": {"cells.*.targets.*.at_least": _lower_end},
    "hitting_time": {"at_least": _share(0.5)},  # which a long tail moves far
    "minimize": {"value": _least_value, "position": _least_point},
    "mixing": {"mixing_time": _mixing_time, "unit": _share(0.25)},
    "run": {"variance": _variance},
    "runtime": {"targets.*.at_least": _share(0.25)},
    "sample": {
        "sd": _beside("parameters", 8),
        "quantiles": _beside("parameters", 16),
        "curve.line curve.confidence curve.prediction": _share_of_range(0.1),
    },
    "scaling_invariance": {"degree": _share(1e-3)},
    "spectrum": {
        "second_eigenvalue total_variation grid_error": _share(0.01, 1e-3),
        "mixing_time": _share(0.1, 1),
    },
    "stationary_distribution": {"quantiles": _share(0.25)},
    "step_size_growth": {"passing_exponent": _share(0.25)},
    "tune": {"constants": _tuned},
}
