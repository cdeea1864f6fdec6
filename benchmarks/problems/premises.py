"""Problems that break an estimator's assumptions, on one side of a boundary or the other.

The kernels are written as a user would write them, with none of jbea's own parts.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from scipy import optimize, stats

import jbea
from problems.chains import Finite
from problems.trial import FALSE, against, decades, of, offset, pick

_NORMAL = np.linspace(-12, 12, 4801)
_WEIGHTS = stats.norm.pdf(_NORMAL) / stats.norm.pdf(_NORMAL).sum()


@jbea.pytree
class Recurrence:
    """X' = (factor + scatter N) X + shift + N', as in SGD on least squares or an ARCH model."""

    factor: float
    scatter: float
    shift: float

    def init(self, position, key):
        return position

    def step(self, x, key):
        z = jax.random.normal(key, (2,))
        return (self.factor + self.scatter * z[0]) * x + self.shift + z[1]

    def growth(self, order):
        """The factor by which E|X|^order grows in a step, far out."""
        return _WEIGHTS @ np.abs(self.factor + self.scatter * _NORMAL) ** order


def _with_tail_index(random, index):
    """Kesten's: the stationary law has the moments of order below it, and no others."""
    factor, shift = random.uniform(-0.8, 0.8), random.uniform(-1, 1)
    scatter = optimize.brentq(lambda s: Recurrence(factor, s, 0).growth(index) - 1, 1e-3, 3)
    return Recurrence(factor, scatter, shift)


def square(x):
    return x**2


def recurrence(random, key):
    """The observable has the moments below `index`: no mean below 1, and no variance below 2."""
    order, index = pick(random, 1, 2), decades(random, 0.5, 8)
    kernel = _with_tail_index(random, order * index)
    mean = kernel.shift / (1 - kernel.factor)
    second = (1 + kernel.shift**2 + 2 * kernel.factor * kernel.shift * mean) / (
        1 - kernel.growth(2)
    )
    if pick(random, False, False, True):
        observe = square if order == 2 else None
        found = jbea.run(kernel, 0.0, key=key, burn_in=500, observe=observe)
        question, estimate = "run", found.mean if observe else found.mean["position"]
    else:
        found = jbea.expectation(
            kernel, 0.0, square if order == 2 else "position", key=key, steps=4096
        )
        question, estimate = "expectation", found.mean
    exists = found.status == "ok" and index > 1
    checks = against(estimate, mean if order == 1 else second) if exists else ()
    problem = vars(kernel) | {"order": order, "index": index}
    return of(found, question, problem, checks, answerable=index > 2)


@jbea.pytree
class Power:
    order: float

    def __call__(self, x):
        return 1 + jnp.abs(x) ** self.order


def moment_drift(random, key):
    """So far out, V = 1 + |x|^order has the ratio growth(order)^steps."""
    order, steps = pick(random, 1.0, 2.0), pick(random, 1, 8, 32)
    kernel = _with_tail_index(random, order * decades(random, 1.2, 3) ** pick(random, -1, 1))
    options = {"lyapunov": Power(order), "steps": steps, "radii": [1e60]}
    found, truth = jbea.drift(kernel, 0.0, key=key, **options), kernel.growth(order) ** steps
    problem = vars(kernel) | {"order": order, "steps": steps}
    checks = against(found.ratios[-1], truth)
    return of(found, "drift", problem, checks, wrong=found.holds and truth >= 1)


def spectral(random, key):
    """A lazy walk on a weighted graph, or one that is also pushed round a ring."""
    size, push = 6, pick(random, 0.0, random.uniform(0.2, 0.8))
    weights = random.gamma(0.5, size=(size, size))
    moves = (weights + weights.T) / (weights + weights.T).sum(1, keepdims=True)
    moves = (1 - push) * moves + push * np.roll(np.eye(size), 1, 1)
    moves = (lazy := random.uniform(0, 0.9)) * np.eye(size) + (1 - lazy) * moves
    rate = np.sort(np.abs(np.linalg.eigvals(moves)))[-2]
    found = jbea.geometric_rate(Finite(moves.cumsum(1)), 0, key=key)
    low, high = found.at_least, found.at_most
    wrong = bool(low and low.value - FALSE * low.stderr > rate)
    wrong |= bool(high and high.value + FALSE * high.stderr < rate)
    return of(found, "geometric_rate", {"push": push, "lazy": lazy, "rate": rate}, wrong=wrong)


@jbea.pytree
class Gibbs:
    """On a normal with this correlation. The slip is a factor on the conditional variance."""

    correlation: float
    slip: float

    def log_density(self, p):
        return -(p[0] ** 2 - 2 * self.correlation * p[0] * p[1] + p[1] ** 2) / (
            2 - 2 * self.correlation**2
        )

    def init(self, position, key):
        return position

    def step(self, p, key):
        z = jax.random.normal(key, (2,)) * jnp.sqrt((1 - self.correlation**2) * (1 + self.slip))
        x = self.correlation * p[1] + z[0]
        return jnp.stack([x, self.correlation * x + z[1]])


@jbea.pytree
class Multiplicative:
    """A walk in ln x, on a gamma density. The slip is the share of the Hastings term left out."""

    shape: float
    slip: float

    def log_density(self, x):
        return jnp.sum(jnp.where(x > 0, (self.shape - 1) * jnp.log(x) - x, -jnp.inf))

    def init(self, position, key):
        return position

    def step(self, x, key):
        first, second = jax.random.split(key)
        y = x * jnp.exp(2 * jax.random.normal(first, x.shape) / jnp.sqrt(self.shape))
        ratio = self.log_density(y) - self.log_density(x) + (1 - self.slip) * jnp.log(y / x).sum()
        return jnp.where(jnp.log(jax.random.uniform(second)) < ratio, y, x)


@jbea.pytree
class HeatBath:
    """On an Ising ring of 6 spins. The slip is a factor on the field that a spin feels."""

    coupling: float
    slip: float

    def log_density(self, spins):
        return self.coupling * jnp.sum(spins * jnp.roll(spins, 1))

    def init(self, position, key):
        return position

    def step(self, spins, key):
        first, second = jax.random.split(key)
        site = jax.random.randint(first, (), 0, 6)
        field = self.coupling * (1 + self.slip) * (spins[site - 1] + spins[(site + 1) % 6])
        up = jax.random.uniform(second) < jax.nn.sigmoid(2 * field)
        return spins.at[site].set(jnp.where(up, 1, -1).astype(spins.dtype))


def first_product(x):
    return x[0] * x[1]


def sampler(random, slip):
    """A kernel, a start, and the mean of `first_product` under its density."""
    kind = pick(random, Gibbs, Multiplicative, HeatBath)
    if kind is Gibbs:
        correlation = pick(random, -1, 1) * random.uniform(0.3, 0.95)
        return Gibbs(correlation, slip), np.ones(2), correlation
    if kind is Multiplicative:
        shape = decades(random, 1.5, 5)
        return Multiplicative(shape, slip), np.ones(2), shape**2
    t = math.tanh(coupling := random.uniform(0.2, 0.6))
    return HeatBath(coupling, slip), np.ones(6, int), (t + t**5) / (1 + t**6)


def slipped(random, key):
    slip = pick(random, 0.0, decades(random, 0.1, 1))
    kernel, start, truth = sampler(random, slip)
    found = jbea.expectation(kernel, start, first_product, key=key, steps=2048)
    problem = {"kernel": type(kernel).__name__} | vars(kernel)
    checks = () if slip else against(found.mean, truth)
    return of(found, "expectation", problem, checks, answerable=not slip)


@jbea.pytree
class FarWalk:
    """Random-walk Metropolis on a normal that may lie far from 0, as a timestamp does."""

    centre: float
    sd: float
    scale: float

    def init(self, position, key):
        return {"position": position, "accepted": jnp.zeros(())}

    def step(self, state, key):
        first, second = jax.random.split(key)
        x = state["position"]
        y = x + self.scale * self.sd * jax.random.normal(first)
        ratio = (((x - self.centre) / self.sd) ** 2 - ((y - self.centre) / self.sd) ** 2) / 2
        accepted = jnp.log(jax.random.uniform(second)) < ratio
        return {"position": jnp.where(accepted, y, x), "accepted": accepted * 1.0}


def acceptance(state):
    return state["accepted"]


def far_from_0(random, key):
    sd, shift, scale = decades(random, 1e-3, 1e3), offset(random, 1e12), decades(random, 0.5, 5)
    kernel, truth = FarWalk(shift * sd, sd, scale), 2 / math.pi * math.atan(2 / scale)
    if pick(random, False, True):
        question, found = (
            "run",
            jbea.run(kernel, kernel.centre, key=key, burn_in=300, observe=acceptance),
        )
    else:
        question, found = (
            "expectation",
            jbea.expectation(kernel, kernel.centre, "accepted", key=key),
        )
    checks = against(found.mean, truth) if found.status == "ok" else ()
    return of(found, question, {"sd": sd, "shift": shift, "scale": scale}, checks)
