"""What the cells of a study say together: distributions of running times, and who is better."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import scipy

from jbea.analysis.benchmark.schedule import Place
from jbea.results import Estimate, with_error

ALARM = 0.05  # the chance that any of the claims of a study is false
EVERY_PROBLEM = "all"
_PER_DECADE = 10  # points of a distribution
_UNSEEN = 3  # runs: what none of n runs shows may yet happen in 3 of n

Times = dict[Place, np.ndarray]  # by run and target, for each cell that has numbers


@dataclass(frozen=True, kw_only=True)
class Distribution:
    """COCO's empirical distribution of running times, up to the budget.

    Attributes:
        group: `"all"`, or the name of a group of BBOB functions.
        problems: Those that it covers. They are the same for all algorithms.
        share: Of all pairs of a run and a target, reached within each number of `evaluations`.
    """

    algorithm: str
    dim: int
    group: str
    problems: list[str]
    evaluations: list[float]
    share: Estimate


@dataclass(frozen=True, kw_only=True)
class Difference:
    """A claim that one algorithm is better than another.

    Attributes:
        problem: None for all problems together.
        target: None for all targets together, which compares the areas under the distributions.
            Otherwise the running times to this one, the lowest, are compared.
        p_value: Of the rank-sum test, raised by Holm's method for the number of comparisons.
    """

    better: str
    worse: str
    dim: int
    problem: str | None
    target: float | None
    p_value: float


def _shared(times: Times, dim: int) -> tuple[list[str], list[str]]:
    """Returns the algorithms that have numbers, and the problems on which all of them have."""
    algorithms = list(dict.fromkeys(a for a, _, d in times if d == dim))
    problems = dict.fromkeys(p for _, p, d in times if d == dim)
    return algorithms, [p for p in problems if all((a, p, dim) in times for a in algorithms)]


def distributions(
    times: Times, budgets: dict[int, int], groups: dict[str, str]
) -> Iterator[Distribution]:
    """`groups` has the group of each problem that is in one."""
    for dim, budget in budgets.items():
        algorithms, problems = _shared(times, dim)
        grid = np.unique(np.geomspace(1, budget, int(_PER_DECADE * np.log10(budget)) + 2).round())
        chosen = {EVERY_PROBLEM: problems} if problems else {}
        for problem in filter(groups.__contains__, problems):
            chosen.setdefault(groups[problem], []).append(problem)
        for (group, members), algorithm in itertools.product(chosen.items(), algorithms):
            yield Distribution(
                algorithm=algorithm,
                dim=dim,
                group=group,
                problems=members,
                evaluations=grid.tolist(),
                share=_share([times[algorithm, problem, dim] for problem in members], grid),
            )


def _share(cells: list[np.ndarray], grid: np.ndarray) -> Estimate:
    """The problems are fixed, and the runs on each are a sample.

    The interval leaves room for an outcome that was too rare to be seen.
    """
    shares = np.array([[(times <= x).mean(1) for x in grid] for times in cells])
    problems, _, runs = shares.shape
    stderr = np.sqrt(shares.var(2, ddof=1).sum(0) / runs) / problems
    found = with_error(shares.mean((0, 2)), stderr, runs - 1)
    value, half = found.value, found.interval[1] - found.value
    down, up = (np.hypot(half, _UNSEEN * room / (problems * runs)) for room in (value, 1 - value))
    return Estimate(value, stderr, ((value - down).clip(0), (value + up).clip(max=1)))


def area(times: np.ndarray, budget: int) -> np.ndarray:
    """Returns each run's area under the distribution, over the logarithm of the evaluations."""
    return np.asarray(np.log((budget + 1) / np.minimum(times, budget + 1)).mean(1))


def _successes_each(times: np.ndarray, budget: int) -> float:
    """Returns the successes for each evaluation, which is 1 over the expected running time."""
    return float(np.isfinite(times).sum() / np.minimum(times, budget).sum())


def differences(
    times: Times, budgets: dict[int, int], targets: np.ndarray
) -> tuple[list[Difference], int]:
    """Returns the claims that all hold together in 95% of studies, and the comparisons made."""
    tested = [each for dim in budgets for each in _tested(times, dim, budgets[dim], targets)]
    claims, largest = [], 0.0
    for rank, each in enumerate(sorted(tested, key=lambda each: each.p_value)):
        largest = max(largest, (len(tested) - rank) * each.p_value)
        if largest > ALARM:
            break
        claims.append(replace(each, p_value=largest))
    return claims, len(tested)


def _tested(times: Times, dim: int, budget: int, targets: np.ndarray) -> Iterator[Difference]:
    """Two algorithms meet the same instances, which only makes a test for two samples safer.

    One that wins most pairs of runs may yet be worse in the mean. Then nothing is claimed.
    """
    algorithms, lowest = _shared(times, dim)[0], [int(targets.argmin())]
    criteria: dict[float | None, list[int] | slice] = {None: slice(None)}
    criteria |= {float(targets.min()): lowest} if len(targets) > 1 else {}
    for pair, (target, columns) in itertools.product(
        itertools.combinations(algorithms, 2), criteria.items()
    ):
        problems = [p for a, p, d in times if (a, d) == (pair[0], dim) and (pair[1], p, d) in times]
        scores: dict[str | None, np.ndarray] = {
            problem: np.array([area(times[a, problem, dim][:, columns], budget) for a in pair])
            for problem in problems
        }
        if len(scores) > 1:
            scores[None] = np.mean(list(scores.values()), 0)
        for problem, (first, second) in scores.items():
            if np.ptp([first, second]) == 0:  # such as when no run of either got there
                continue
            test = scipy.stats.mannwhitneyu(first, second)
            better, worse = pair if 2 * test.statistic > first.size * second.size else pair[::-1]
            agreed = (first.mean() > second.mean()) == (better == pair[0])
            if problem is not None and target is not None:
                own, other = (times[a, problem, dim][:, lowest] for a in (better, worse))
                agreed &= _successes_each(own, budget) > _successes_each(other, budget)
            p_value = float(test.pvalue) if agreed else 1.0
            yield Difference(
                better=better, worse=worse, dim=dim, problem=problem, target=target, p_value=p_value
            )
