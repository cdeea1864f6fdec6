"""Strategies on quadratics, disguised by the invariances that each has.

The truth is quadrature for the (1+1)-ES, and else a plain float64 NumPy run on the bare problem.
"""

import functools
import math
import sys
from pathlib import Path

import jax.numpy as jnp
import numpy as np

import jbea
from jbea import es
from problems.trial import against, decades, of, offset, pick, rotation

sys.path.append(str(Path(__file__).parents[2] / "tests"))
from quadrature import one_plus_one

_CHAINS, _BURN_IN, _MEASURED = 128, 1000, 2000  # of a NumPy run
_SMALL = {"chains": 64, "steps": 256}  # so that the NumPy run's error is a quarter of jbea's


@jbea.pytree
class Quadratic:
    root: np.ndarray
    centre: np.ndarray

    def __call__(self, x):
        return jnp.sum((self.root @ (x - self.centre)) ** 2)


def disguised(random, stretches):
    """A rotated, rescaled, shifted and transformed quadratic, with a start and a first sigma."""
    dim, unit = len(stretches), decades(random, 1e-4, 1e4)
    centre = offset(random, 100) * unit * random.standard_normal(dim)
    f = Quadratic(stretches[:, None] * rotation(random, dim) * decades(random, 1e-4, 1e4), centre)
    f = es.transformed(f, "sqrt") if random.random() < 0.3 else f
    start, sigma = centre + unit * random.standard_normal(dim), unit * decades(random, 1e-3, 1e2)
    return f, {"optimum": centre, "start": start, "sigma": sigma}


@functools.cache
def exact_elitist(dim, kappa, p):
    """Aitken's extrapolation from three grids, on which p / (1 - p) is a whole number of cells."""
    grids = (6, 12, 24) if kappa < 0.5 else (12, 24, 48)
    a, b, c = (one_plus_one(dim, kappa, p, cells, 4 + 12 * kappa).rate for cells in grids)
    return c - (c - b) ** 2 / (c - 2 * b + a)


def _elitist(random):
    return pick(random, 2, 5), pick(random, 1 / 3, 0.6, 1.0), pick(random, 1 / 7, 1 / 5, 1 / 3)


def elitist(random, key):
    dim, kappa, p = _elitist(random)
    f, posed = disguised(random, np.ones(dim))
    strategy = es.one_plus_one(dim, kappa=kappa, target_success=p)
    found = jbea.convergence_rate(strategy, f, key=key, **posed)
    problem = {"dim": dim, "kappa": kappa, "p": p, "sigma": posed["sigma"]}
    return of(found, "convergence_rate", problem, against(found.rate, exact_elitist(dim, kappa, p)))


def slope(random, key):
    dim, kappa, p = _elitist(random)
    f, posed = disguised(random, np.ones(dim))
    strategy = es.one_plus_one(dim, kappa=kappa, target_success=p)
    found = jbea.rate_gradient(strategy, f, key=key, wrt="kappa", **posed)
    truth = (exact_elitist(dim, 1.02 * kappa, p) - exact_elitist(dim, 0.98 * kappa, p)) / (
        0.04 * kappa
    )
    checks = against(found.gradient and found.gradient["kappa"], truth)
    return of(found, "rate_gradient", {"dim": dim, "kappa": kappa, "p": p}, checks)


def recombining(random, key):
    dim, population = pick(random, (2, 6), (5, 8), (8, 12))
    name, condition = pick(random, "xnes", "csa", "self_adaptive"), decades(random, 1, 30)
    constants = {
        "xnes": {"c_sigma": decades(random, 0.1, 2), "c_m": decades(random, 0.5, 1.5)},
        "csa": {"c_sigma": decades(random, 0.05, 1), "damping": decades(random, 0.5, 5)},
        "self_adaptive": {"tau": decades(random, 0.15, 0.8)},
    }[name]
    strategy = es.STRATEGIES[name](dim, population=population, **constants)
    stretches = condition ** np.linspace(0, 0.5, dim)
    f, posed = disguised(random, stretches)
    found = jbea.convergence_rate(strategy, f, key=key, **posed, **_SMALL)
    checks = found.rate and against(found.rate, *_simulated(name, strategy, stretches, random))
    problem = {"strategy": name, "dim": dim, "condition": condition, **constants}
    return of(found, "convergence_rate", problem, checks or ())


def covariance(random, key):
    """By affine invariance, the truth is the rate on the sphere."""
    dim, population = pick(random, (2, 6), (4, 8))
    constants = {"c_1": decades(random, 2e-3, 0.1), "c_mu": decades(random, 2e-3, 0.1)}
    strategy, condition = es.cma(dim, population=population, **constants), decades(random, 1, 1e5)
    f, posed = disguised(random, condition ** np.linspace(0, 0.5, dim))
    found = jbea.convergence_rate(strategy, f, key=key, **posed, **_SMALL)
    checks = found.rate and against(found.rate, *_simulated("cma", strategy, np.ones(dim), random))
    problem = {"dim": dim, "condition": condition, **constants}
    return of(found, "convergence_rate", problem, checks or ())


def _simulated(name, s, stretches, random):
    """The fall of ln|X| in a generation, and its standard error. `s` gives only the constants."""
    n, weights = s.dim, np.pad(s.weights / np.sum(s.weights), (0, s.population - len(s.weights)))
    mu, chi = 1 / (weights @ weights), 2**0.5 * math.gamma((n + 1) / 2) / math.gamma(n / 2)
    x, sigma, fall = np.ones((_CHAINS, n)), np.ones((_CHAINS, 1)), np.zeros(_CHAINS)
    path, track, shape = 0 * x, 0 * x, np.tile(np.eye(n), (_CHAINS, 1, 1))
    for generation in range(_BURN_IN + _MEASURED):
        y = z = random.standard_normal((_CHAINS, s.population, n))
        if name == "cma":
            y = z @ np.linalg.cholesky(shape).transpose(0, 2, 1)
        if name == "self_adaptive":
            xi = s.tau * random.standard_normal((_CHAINS, s.population, 1))
            y = np.exp(xi) * z
        values = (x[:, None] + sigma[:, None] * y) ** 2 @ stretches**2
        w = weights[values.argsort(1).argsort(1)][:, None]
        step = (w @ y)[:, 0]
        x = x + s.c_m * sigma * step
        if name == "xnes":
            sigma = sigma * np.exp(s.c_sigma / (2 * n) * ((w @ z**2).sum(2) - n))
        elif name == "self_adaptive":
            sigma = sigma * np.exp((w @ xi)[:, 0])
        else:
            c = s.c_sigma
            path = (1 - c) * path + (c * (2 - c) * mu) ** 0.5 * (w @ z)[:, 0]
            length = np.linalg.norm(path, axis=1, keepdims=True)
            sigma = sigma * np.exp(c / s.damping * (length / chi - 1))
        if name == "cma":
            feed, short = s.c_c * (2 - s.c_c), length < (1.4 + 2 / (n + 1)) * chi
            track = (1 - s.c_c) * track + short * (feed * mu) ** 0.5 * step
            shape *= (1 - s.c_1 - s.c_mu + s.c_1 * feed * ~short)[..., None]
            shape += s.c_1 * track[..., None] * track[:, None]
            shape += s.c_mu * (w * y.transpose(0, 2, 1)) @ y
        norm = np.linalg.norm(x, axis=1, keepdims=True)
        x, sigma = x / norm, sigma / norm
        fall -= (generation >= _BURN_IN) * np.log(norm[:, 0]) / _MEASURED
    return fall.mean(), fall.std(ddof=1) / _CHAINS**0.5
