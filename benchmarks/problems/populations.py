"""Strategies whose state is no mean and sigma, on disguised quadratics.

The truth is a plain float64 NumPy run on the bare problem, and quadrature for the (1+1)-ES.
"""

import sys
from pathlib import Path

import numpy as np

import jbea
from jbea import es
from jbea.results import mean_of
from problems.rates import disguised, exact_elitist
from problems.trial import against, decades, of, pick

sys.path.append(str(Path(__file__).parents[2] / "tests"))
from strategies_of_users import OneFifth

_SMALL = {"chains": 64, "steps": 256}  # so that the NumPy run's error is a third of jbea's


def _trials(strategy, points, values, random):
    runs, size, dim = points.shape
    order = np.argsort(random.random((runs, size, size)) + np.eye(size), 2)  # itself comes last
    a, b, c = (np.take_along_axis(points, order[..., k, None], 1) for k in range(3))
    if strategy.base == "best":
        c = np.take_along_axis(points, values.argmin(1)[:, None, None], 1)
    taken = random.random(points.shape) < strategy.crossover
    taken |= np.arange(dim) == random.integers(dim, size=(runs, size, 1))
    return np.where(taken, c + strategy.weight * (a - b), points)


def _leaders(strategy, points, values):
    if strategy.topology == "global":
        return np.take_along_axis(points, values.argmin(1)[:, None, None], 1)
    size = values.shape[1]
    around = (np.arange(size)[:, None] + [-1, 0, 1]) % size
    best = around[np.arange(size), values[:, around].argmin(2)]
    return np.take_along_axis(points, best[..., None], 1)


def plain_logs(strategy, runs, marks, random, stretches=1.0):
    """ln|best point| of each run at these generations. `strategy` gives only its constants."""
    points = 1 + random.standard_normal((runs, strategy.population, strategy.dim))
    x, v, removed, logs = points, 0 * points, np.zeros(runs), []
    for generation in range(1, marks[-1] + 1):
        values = np.sum((stretches * points) ** 2, 2)
        if strategy.name == "differential_evolution":
            x = _trials(strategy, points, values, random)
        else:
            own, shared = random.random((2, *x.shape))
            v = strategy.inertia * v + strategy.cognitive * own * (points - x)
            v += strategy.social * shared * (_leaders(strategy, points, values) - x)
            x = x + v
        better = np.sum((stretches * x) ** 2, 2) <= values
        points = np.where(better[..., None], x, points)
        size = np.linalg.norm(points, axis=2).min(1)
        points, x, v = (each / size[:, None, None] for each in (points, x, v))
        removed = removed + np.log(size)
        logs += [removed] * (generation in marks)
    return np.array(logs)


def plain_slope(strategy, runs, first, last, random, stretches=1.0):
    """The fall of ln|best point| in each generation, of the runs that go on after the last."""
    earlier, later, further = plain_logs(
        strategy, runs, (first, last, last + 300), random, stretches
    )
    going = later - further > np.median(later - further) / 2
    return mean_of((earlier - later)[going] / (last - first))


def _population(random):
    if random.random() < 0.6:
        dim, base, size = pick(random, (2, "rand", 16), (4, "rand", 20), (4, "best", 20))
        constants = {"weight": random.uniform(0.8, 1), "crossover": random.uniform(0.3, 0.9)}
        return es.differential_evolution(dim, base=base, population=size, **constants), constants
    dim, topology = pick(random, (8, "global"), (5, "ring"))
    constants = {"inertia": random.uniform(0.7, 0.76), "cognitive": random.uniform(1.3, 1.6)}
    return es.particle_swarm(dim, population=12, topology=topology, **constants), constants


def rescaled(random, key):
    if random.random() < 0.25:
        dim, kappa = pick(random, 2, 5), pick(random, 1 / 3, 0.6, 1.0)
        f, posed = disguised(random, np.ones(dim))
        found = jbea.convergence_rate(OneFifth(dim, kappa), f, key=key, **posed, **_SMALL)
        checks = against(found.rate, exact_elitist(dim, kappa, 1 / 5))
        return of(found, "convergence_rate, any state", {"dim": dim, "kappa": kappa}, checks)

    # Crossover and the swarm's draws act on the coordinates, so the quadratic is not rotated.
    (strategy, constants), unit = _population(random), decades(random, 1e-4, 1e4)
    stretches = decades(random, 1, 100) ** np.linspace(0, 0.5, strategy.dim)
    centre = pick(random, 0, 1, 30) * unit * random.standard_normal(strategy.dim)
    f = Stretched(stretches * decades(random, 1e-4, 1e4), centre)
    f = es.transformed(f, "sqrt") if random.random() < 0.3 else f
    posed = {"optimum": centre, "start": centre + unit, "sigma": unit * decades(random, 0.3, 30)}
    found = jbea.convergence_rate(strategy, f, key=key, **posed, **_SMALL)
    truth = found.rate and plain_slope(strategy, 64, 400, 2400, random, stretches)
    checks = against(found.rate, truth.value, truth.stderr) if truth else ()
    problem = {"strategy": strategy.name, "dim": strategy.dim, **constants}
    return of(found, "convergence_rate, any state", problem, checks)


@jbea.pytree
class Stretched:
    stretches: np.ndarray
    centre: np.ndarray

    def __call__(self, x):
        return ((self.stretches * (x - self.centre)) ** 2).sum()
