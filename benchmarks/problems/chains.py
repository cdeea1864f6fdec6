"""Linear autoregressions, finite chains and Langevin steps, written as a user would write them."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import stats

import jbea
from problems.trial import FALSE, against, decades, of, offset, pick


@jbea.pytree
class AR:
    """X' - centre = rho (X - centre) + scale N. A `pull` makes the coupling cheat."""

    rho: float
    centre: float
    scale: float
    pull: float = 0.0

    def init(self, position, key):
        return position

    def mean(self, x):
        return self.centre + self.rho * (x - self.centre)

    def step(self, x, key):
        return self.mean(x) + self.scale * jax.random.normal(key, x.shape)

    def coupled_step(self, x, y, key):
        first, second = jax.random.split(key)
        z, gap = jax.random.normal(first), (self.mean(x) - self.mean(y)) / self.scale
        meet = jnp.log(jax.random.uniform(second)) < (z**2 - (z + gap) ** 2) / 2
        ahead = self.mean(x) + self.scale * z
        return ahead, jnp.where(meet, ahead, self.mean(y) + self.scale * (self.pull * gap - z))

    @property
    def sd(self):
        return self.scale / (1 - self.rho**2) ** 0.5


@jbea.pytree
class Square:
    centre: float

    def __call__(self, x):
        return jnp.sum((x - self.centre) ** 2)


def _autoregression(random, slowest, farthest):
    """A kernel, a start, and their description."""
    rho = pick(random, -1, 1, 1) * (1 - decades(random, 1 - slowest, 0.9))
    sd, shift, start = decades(random, 1e-6, 1e6), offset(random, farthest), offset(random, 100)
    kernel = AR(rho, shift * sd, sd * (1 - rho**2) ** 0.5)
    return kernel, (shift + start) * sd, {"rho": rho, "sd": sd, "shift": shift, "start": start}


def autoregression(random, key):
    kernel, start, problem = _autoregression(random, 0.998, 1e6)
    dim, squared = pick(random, 1, 3), pick(random, False, True)
    observable = Square(kernel.centre) if squared else "position"
    found = jbea.expectation(kernel, np.full(dim, start), observable, key=key)
    checks = against(found.mean, dim * kernel.sd**2 if squared else kernel.centre)
    return of(found, "expectation", problem | {"dim": dim, "squared": squared}, checks)


class Driven(NamedTuple):
    position: jax.Array
    level: jax.Array


@jbea.pytree
class Tracking:
    """The position scatters about a level, which creeps from 0 to its limit."""

    speed: float
    limit: float
    jitter: float

    def init(self, position, key):
        return Driven(position, jnp.zeros(()))

    def step(self, state, key):
        z = jax.random.normal(key, (2,))
        level = state.level + self.speed * (self.limit - state.level)
        return Driven(state.level + z[0], level + self.jitter * self.speed**0.5 * z[1])


def hidden_mean(random, key):
    problem = {"speed": decades(random, 3e-4, 0.03), "limit": decades(random, 0.01, 3)}
    problem["jitter"] = problem["limit"] * pick(random, 0.0, 0.1, 1.0)
    found = jbea.expectation(Tracking(**problem), 0.0, key=key)
    return of(found, "expectation", problem, against(found.mean, problem["limit"]))


@jbea.pytree
class Finite:
    cumulative: np.ndarray

    def init(self, position, key):
        return position

    def step(self, state, key):
        passed = jax.random.uniform(key) >= self.cumulative[state, :-1]
        return jnp.sum(passed).astype(state.dtype)


@jbea.pytree
class Entry:
    values: np.ndarray

    def __call__(self, state):
        return self.values[state]


def finite(random, key):
    """Two groups of states, with a bottleneck between them."""
    size, leak = pick(random, 4, 12), decades(random, 1e-3, 1)
    group = np.arange(size) < random.integers(2, size - 1)
    moves = random.gamma(1, size=(size, size)) * np.where(group == group[:, None], 1, leak)
    moves /= moves.sum(1, keepdims=True)
    law = np.linalg.solve((np.eye(size) - moves + 1).T, np.ones(size))
    values = decades(random, 1e-3, 1e3) * (random.standard_normal(size) + offset(random, 1e3))
    found = jbea.expectation(Finite(moves.cumsum(1)), 0, Entry(values), key=key)
    problem = {"size": size, "leak": leak, "value": values[0]}
    return of(found, "expectation", problem, against(found.mean, law @ values))


def swept(random, key):
    kernel, start, problem = _autoregression(random, 0.9, 1e3)
    rhos = 1 - np.array([decades(random, 0.01, 1.9) for _ in range(3)])
    found = jbea.sweep(kernel, start, Square(kernel.centre), key=key, over={"rho": rhos})
    point = found.points[index := random.integers(3)]  # the points share their draws
    checks = against(point.mean, kernel.scale**2 / (1 - rhos[index] ** 2))
    return of(point, "sweep", problem | {"rho": rhos[index]}, checks)


def derivative(random, key):
    kernel, start, problem = _autoregression(random, 0.9, 1e3)
    found = jbea.expectation_gradient(kernel, start, Square(kernel.centre), key=key, wrt="rho")
    truth = 2 * kernel.rho * kernel.sd**2 / (1 - kernel.rho**2)
    checks = against(found.gradient and found.gradient["rho"], truth)
    return of(found, "expectation_gradient", problem, checks)


def bracketed(random, key):
    """An autoregression's slowest function is its coordinate, so the lower side is the rate."""
    kernel, start, problem = _autoregression(random, 0.99, 1e6)
    found = jbea.geometric_rate(kernel, start, key=key)
    return of(found, "geometric_rate", problem, against(found.at_least, abs(kernel.rho)))


def coupled(random, key):
    """The bound must lie above the exact distance. A coupling that cheats has no answer."""
    fair, start, problem = _autoregression(random, 0.98, 1e6)
    pull = pick(random, 0.0, 0.0, decades(random, 0.05, 1))
    found = jbea.mixing(AR(fair.rho, fair.centre, fair.scale, pull), start, key=key)
    grid, below = np.linspace(-9, 9, 20_001), False
    for step, bound in list(enumerate(found.total_variation))[1:]:
        left = fair.rho**step
        now = stats.norm.pdf(grid, left * problem["start"], (1 - left**2) ** 0.5)
        exact = 1 - np.minimum(now, stats.norm.pdf(grid)).sum() * (grid[1] - grid[0])
        below |= exact > bound.value + FALSE * bound.stderr
    return of(found, "mixing", problem | {"pull": pull}, wrong=below, answerable=not pull)


@jbea.pytree
class Langevin:
    """On exp(-|x|^power), smoothed at 0, with a step of `size`; with the test if `adjusted`."""

    power: float
    centre: float
    unit: float
    size: float
    adjusted: float
    biased: bool = jbea.static(default=False)

    def log_density(self, x):
        return -jnp.sum((1 + ((x - self.centre) / self.unit) ** 2) ** (self.power / 2))

    def init(self, position, key):
        return position

    def step(self, x, key):
        first, second = jax.random.split(key)
        h, slope = self.size * self.unit**2, jax.grad(self.log_density)
        y = x + h * slope(x) + jnp.sqrt(2 * h) * jax.random.normal(first, x.shape)
        forth, back = (jnp.sum((b - a - h * slope(a)) ** 2) / (4 * h) for a, b in ((x, y), (y, x)))
        ratio = self.log_density(y) - self.log_density(x) + forth - back
        return jnp.where((self.adjusted == 0) | (jnp.log(jax.random.uniform(second)) < ratio), y, x)


def verdict(random, key):
    if random.random() < 0.5:
        rho = pick(random, -1, 1) * (1 + pick(random, -1, 1) * decades(random, 0.01, 0.9))
        scale = decades(random, 1e-6, 1e6)
        kernel, geometric = AR(rho, offset(random, 1e4) * scale, scale), abs(rho) < 1
    else:  # Roberts and Tweedie (1996)
        power, unit = pick(random, 1.5, 2.0, 3.0, 4.0), decades(random, 1e-3, 1e3)
        size, adjusted = decades(random, 0.02, 0.3), pick(random, 0.0, 1.0)
        kernel = Langevin(power, offset(random, 1e3) * unit, unit, size, adjusted, not adjusted)
        geometric = power <= 2
    found = jbea.ergodicity(kernel, kernel.centre, key=key)
    wrong = (found.verdict == "geometric") != geometric
    status = found.verdict if found.verdict == "inconclusive" else found.status
    return of(found, "ergodicity", vars(kernel), wrong=wrong)._replace(status=status)
