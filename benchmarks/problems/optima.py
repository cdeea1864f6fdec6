"""Curves, bowls and noisy objectives with known optima, in shifted and rescaled units."""

import sys

import jax.numpy as jnp
import numpy as np
from scipy import optimize

import jbea
from jbea import bea
from problems.trial import against, decades, of, offset, pick, rotation

_ROWS = 40
_NEAR = 0.5  # standard deviations of the noise, by which a mean may exceed the least
_SOLVED = 1e-6  # by which a value may exceed the least: of a sum of squares, or of a bowl's unit


def _decay(p, x, lib=jnp):
    return p["level"] + p["height"] * lib.exp(-x / p["width"])


def _pulse(p, x, lib=jnp):
    return p["level"] + p["height"] * lib.exp(-(((x - p["centre"]) / p["width"]) ** 2))


def _step(p, x, lib=jnp):
    return p["level"] + p["height"] * lib.tanh((x - p["centre"]) / p["width"])


def _wave(p, x, lib=jnp):
    return p["level"] + p["height"] * lib.sin(x / p["width"] + p["phase"])


def curve(random, key):
    """The intervals are checked against the parameters behind the data."""
    shape = pick(random, _decay, _pulse, _step, _wave)
    across, up = decades(random, 1e-6, 1e6), decades(random, 1e-6, 1e6)
    level, wide, noise = offset(random, 1e4), decades(random, 2, 1e3), decades(random, 1e-4, 0.05)
    width = decades(random, 1e-4, 0.1) if shape is _wave else random.uniform(0.1, 0.25)
    truth = {"level": level * up, "height": up, "width": width * across}
    bounds = {
        "level": (up * (level - wide * random.uniform(0.5, 1)), up * (level + wide)),
        "height": (0, up * wide),
        "width": (across * width / decades(random, 2, 30), across * width * wide),
    }
    origin = offset(random, 1e5) if shape in (_pulse, _step) else 0.0
    if shape in (_pulse, _step):
        truth["centre"] = across * (origin + random.uniform(0.35, 0.65))
        bounds["centre"] = across * (origin - 1), across * (origin + 2)
    if shape is _wave:
        truth["phase"], bounds["phase"] = random.uniform(-2, 2), (-np.pi, np.pi)
    x = across * (origin + (np.arange(_ROWS) + random.uniform(0, 1, _ROWS)) / _ROWS)
    y = shape(truth, x, np) + up * noise * random.standard_normal(_ROWS)
    found = jbea.fit(bea.regression(shape, x, y, bounds), key=key)

    units = {"level": up, "height": up, "width": truth["width"], "centre": across, "phase": 1}

    def residuals(changes):
        moved = {n: truth[n] + units[n] * change for n, change in zip(truth, changes, strict=True)}
        return (y - shape(moved, x, np)) / up

    least = 2 * up**2 * optimize.least_squares(residuals, np.zeros(len(truth)), method="lm").cost
    checks = [
        check
        for name in ("height", "width")
        for check in against(found.parameters[name], truth[name])
        if found.status == "ok"
    ]
    problem = {"shape": shape.__name__, "across": across, "up": up, "level": level, "wide": wide}
    problem |= {"origin": origin, "width": width, "noise": noise}
    wrong = found.residual_sum_of_squares > least * (1 + _SOLVED)
    return of(found, "fit", problem, checks, wrong=wrong)


@jbea.pytree
class Bowl:
    root: np.ndarray
    centre: np.ndarray
    bend: float
    height: float
    floor: float

    def excess(self, x):
        z = self.root @ (x - self.centre)
        return z @ z + self.bend * ((z[1:] - z[:-1] ** 2) ** 2).sum()

    def __call__(self, x):
        return self.height * (self.floor + self.excess(x))


def bowl(random, key):
    dim, condition, unit = pick(random, 2, 5), decades(random, 1, 1e6), decades(random, 1e-9, 1e9)
    root = condition ** np.linspace(0, 0.5, dim)[:, None] * rotation(random, dim) / unit
    shift, away = offset(random, 1e6), decades(random, 1, 1e6)
    centre = unit * (shift + random.standard_normal(dim))
    f = Bowl(root, centre, pick(random, 0.0, 1.0), decades(random, 1e-9, 1e9), offset(random, 1e4))
    start = pick(random, np.zeros(dim), centre + away * unit * random.standard_normal(dim))
    reach = 2 * max(np.abs(start).max(), np.abs(centre).max())
    end = pick(
        random, None, reach, reach * decades(random, 1, 1e15), 1e20, 1e30, sys.float_info.max
    )
    found = jbea.minimize(f, start, key=key, bounds=end and (-end, end))
    problem = {"dim": dim, "condition": condition, "unit": unit, "shift": shift, "end": end}
    problem |= {"start": start[0], "bend": f.bend, "height": f.height, "floor": f.floor}
    return of(found, "minimize", problem, wrong=bool(f.excess(found.position) > _SOLVED))


# Each has the mean 0 and the variance 1.
_NOISES = {
    "normal": lambda random: random.standard_normal(),
    "uniform": lambda random: 12**0.5 * (random.random() - 0.5),
    "exponential": lambda random: random.exponential() - 1,
    "coin": lambda random: 3.0 if random.random() < 0.1 else -1 / 3,
}
_SHAPES = {
    "bowl": lambda z: z @ z,
    "cone": lambda z: (z @ z) ** 0.5,
    "bent": lambda z: z[0] ** 2 + (z[1:] - z[0] ** 2 / 4) @ (z[1:] - z[0] ** 2 / 4),
}


def noisy(random, key):
    """The interval is checked against the mean at the point found, which must be near the least."""
    dim, shape, law = pick(random, 2, 3), pick(random, *_SHAPES), pick(random, *_NOISES)
    root = decades(random, 1, 100) ** np.linspace(0, 0.5, dim)[:, None] * rotation(random, dim)
    centre, height = 2 * random.standard_normal(dim), decades(random, 1e-3, 1e3)
    kind, floor = pick(random, "additive", "multiplicative", "one-sided"), offset(random, 1e3)
    size = decades(random, 1e-6, 10) if kind == "additive" else decades(random, 1e-3, 0.5)
    simulator = np.random.default_rng(random.integers(2**32))

    def mean_and_sd(x):
        excess = _SHAPES[shape](root @ (x - centre))
        if kind == "multiplicative":
            return 1 + excess, size * (1 + excess)
        lean = 1 + np.tanh(x[0] - centre[0]) if kind == "one-sided" else 1  # luck favours one side
        return floor + excess, size * lean

    def simulation(x):
        mean, sd = mean_and_sd(x)
        return float(height * (mean + sd * _NOISES[law](simulator)))

    bounds = pick(random, None, (-20, 20))
    found = jbea.minimize(simulation, np.zeros(dim), key=key, bounds=bounds, budget=10_000)
    truth, (least, sd) = mean_and_sd(found.position)[0], mean_and_sd(centre)
    estimate = getattr(found, "mean", None)
    wrong = truth - least > _NEAR * sd or (
        estimate is None and abs(found.value / height - truth) > _NEAR * sd
    )
    problem = {"dim": dim, "shape": shape, "law": law, "kind": kind, "size": size, "bounds": bounds}
    return of(found, "minimize", problem, against(estimate, height * truth), wrong=bool(wrong))
