"""Random linear recursions whose exponents are known, written as a user would write them."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
from scipy import integrate, optimize, special, stats

import jbea
from problems.trial import against, decades, of, pick, rotation

HIGHEST = 64  # order, up to which a tail index is looked for


class Plain:
    def init(self, position, key):
        return position


@jbea.pytree
class SGD(Plain):
    """On least squares in one dimension, with `noise` in the labels."""

    step_size: float
    noise: float = 0.0

    def step(self, x, key):
        data, label = jax.random.normal(key, (2,))
        return x - self.step_size * data * (data * x - self.noise * label)

    def _mean(self, function):
        def integrand(z):
            return 2 * stats.norm.pdf(z) * function(abs(1 - self.step_size * z * z))

        root = self.step_size**-0.5
        ends = 0, root, root + 1, root + 5, root + 30
        return sum(integrate.quad(integrand, *pair)[0] for pair in itertools.pairwise(ends))

    def exponent(self):
        return self._mean(np.log)

    def moment(self, order):
        return np.log(self._mean(lambda factor: factor**order))


@jbea.pytree
class Kaczmarz(Plain):
    """Projects onto a hyperplane that is drawn uniformly."""

    dim: int = jbea.static()

    def step(self, x, key):
        row = jax.random.normal(key, x.shape)
        return x - row * (row @ x) / (row @ row)

    def exponent(self):
        return (special.digamma((self.dim - 1) / 2) - special.digamma(self.dim / 2)) / 2

    def moment(self, order):
        above, below = (special.betaln((self.dim - 1 + p) / 2, 0.5) for p in (order, 0))
        return above - below


@jbea.pytree
class Particle(Plain):
    """Of a swarm that stagnates: its position and velocity, with attractors at -gap and gap."""

    inertia: float
    pull: float
    gap: float = 0.0

    def step(self, state, key):
        own, best = self.pull * jax.random.uniform(key, (2,))
        x, v = state
        v = self.inertia * v + own * (self.gap - x) + best * (-self.gap - x)
        return jnp.stack([x + v, v])

    def second_moment(self):
        w = self.inertia
        mean, variance = 1 + w - self.pull, self.pull**2 / 6
        moments = [[mean**2 + variance, -2 * w * mean, w**2], [mean, -w, 0], [1, 0, 0]]
        return np.log(np.abs(np.linalg.eigvals(moments)).max())


@jbea.pytree
class Switching:
    """An autoregression whose factor is set by a regime, which it leaves with some chance."""

    factors: np.ndarray
    leaving: np.ndarray

    def init(self, position, key):
        return {"x": position, "regime": 0}

    def step(self, state, key):
        switch, noise = jax.random.split(key)
        regime = state["regime"] ^ jax.random.bernoulli(switch, self.leaving[state["regime"]])
        return {"x": self.factors[regime] * state["x"] + jax.random.normal(noise), "regime": regime}

    def exponent(self):
        return np.log(abs(self.factors)) @ self.leaving[::-1] / self.leaving.sum()

    def moment(self, order):
        (a, b), weights = self.leaving, abs(self.factors) ** order
        return np.log(np.abs(np.linalg.eigvals(np.array([[1 - a, a], [b, 1 - b]]) * weights)).max())


@jbea.pytree
class GARCH(Plain):
    alpha: float
    beta: float

    def step(self, state, key):
        variance = 0.1 + self.alpha * state["x"] ** 2 + self.beta * state["variance"]
        return {"x": jnp.sqrt(variance) * jax.random.normal(key), "variance": variance}

    def _mean(self, function):
        def integrand(z):
            return 2 * stats.norm.pdf(z) * function(np.sqrt(self.alpha * z * z + self.beta))

        return integrate.quad(integrand, 0, 30)[0]

    def exponent(self):
        return self._mean(np.log)

    def moment(self, order):
        return np.log(self._mean(lambda factor: factor**order))


@jbea.pytree
class Diagonal(Plain):
    """Multiplies each coordinate in a `basis` by a lognormal factor of its own."""

    means: np.ndarray
    sds: np.ndarray
    basis: np.ndarray

    def step(self, x, key):
        factors = jnp.exp(self.means + self.sds * jax.random.normal(key, x.shape))
        return self.basis @ (factors * (x @ self.basis))

    def exponent(self):
        return self.means.max()

    def moment(self, order):
        return np.max(order * self.means + (order * self.sds) ** 2 / 2)


@jbea.pytree
class Matrix(Plain):
    """A fixed matrix times a lognormal factor."""

    matrix: np.ndarray
    radius: float
    sd: float

    def step(self, x, key):
        return jnp.exp(self.sd * jax.random.normal(key)) * self.radius * (self.matrix @ x)

    def exponent(self):
        return np.log(self.radius)

    def moment(self, order):
        return order * np.log(self.radius) + (order * self.sd) ** 2 / 2


def tail_index(kernel):
    if kernel.exponent() >= 0 or kernel.moment(HIGHEST) < 0:
        return None
    return optimize.brentq(lambda p: kernel.moment(p) / p, 1e-4, HIGHEST)


def _trial(kernel, start, key, order, problem, *, tail=True):
    found = jbea.lyapunov_exponent(kernel, start, key=key, moments=[order], tail=tail)
    checks = against(found.exponent, kernel.exponent())
    checks += against(found.moments[order], kernel.moment(order))
    index = tail_index(kernel) if tail else None
    checks += against(found.tail_index, index or np.inf)
    wrong = bool(index) and found.tail_resolved and not found.tail_index
    return of(found, "lyapunov_exponent", problem | {"order": order}, checks, wrong=wrong)


def descent(random, key):
    kernel = SGD(random.uniform(0.3, 3), pick(random, 0.0, decades(random, 1e-3, 1e3)))
    order = float(random.uniform(0.2, 3))
    return _trial(kernel, decades(random, 1e-6, 1e6), key, order, vars(kernel))


def projections(random, key):
    dim = pick(random, 3, 8)
    order = float(random.uniform(-(dim - 1) / 4, 4))
    return _trial(Kaczmarz(dim), random.standard_normal(dim), key, order, {"dim": dim})


def swarm(random, key):
    kernel = Particle(random.uniform(-0.5, 0.9), random.uniform(0.5, 2.5), pick(random, 0.0, 1.0))
    start = random.standard_normal(2)
    found = jbea.lyapunov_exponent(kernel, start, key=key, moments=[2], tail=False)
    checks = against(found.moments[2], kernel.second_moment())
    return of(found, "lyapunov_exponent", vars(kernel), checks)


def regimes(random, key):
    factors = np.array([random.uniform(0.2, 0.9), pick(random, -1, 1) * random.uniform(0.8, 1.6)])
    kernel = Switching(factors, np.array([decades(random, 0.03, 0.9) for _ in range(2)]))
    problem = {"factors": factors.round(3), "leaving": kernel.leaving.round(3)}
    return _trial(kernel, 0.0, key, float(random.uniform(-1, 3)), problem)


def volatility(random, key):
    kernel = GARCH(random.uniform(0.15, 0.8), random.uniform(0.3, 0.85))
    start = {"x": 0.0, "variance": 1.0}
    return _trial(kernel, start, key, float(random.uniform(0.5, 4)), vars(kernel))


def blocks(random, key):
    """The coordinate with the larger exponent need not have the larger moment."""
    means = random.uniform(-0.5, 0.2) - np.array([0, random.uniform(0.05, 0.6)])
    sds = random.uniform(0.05, 0.7, 2)
    kernel = Diagonal(means, sds, pick(random, np.eye(2), rotation(random, 2)))
    problem = {"means": means.round(3), "sds": sds.round(3)}
    start, order = random.standard_normal(2), float(random.uniform(0.5, 2.5))
    return _trial(kernel, start, key, order, problem, tail=False)


def fixed_matrix(random, key):
    """A rotation along ellipses or a Jordan block, whose directions chance does not mix."""
    angle, shear = decades(random, 0.02, 3), decades(random, 1, 10)
    cosine, sine = np.cos(angle), np.sin(angle)
    kinds = {
        "rotation": [[cosine, shear * sine], [-sine / shear, cosine]],
        "Jordan": [[1, angle], [0, 1]],
    }
    kind, radius = pick(random, *kinds), pick(random, 1.0, random.uniform(0.5, 1.2))
    kernel = Matrix(np.array(kinds[kind], float), radius, pick(random, 0.0, 0.1, 0.4))
    problem = {"kind": kind, "angle": angle, "shear": shear, "radius": radius, "sd": kernel.sd}
    return _trial(kernel, random.standard_normal(2), key, 1.0, problem, tail=False)
