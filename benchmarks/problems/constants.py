"""Algorithms with constants of any value and number, whose derivatives and optima are known."""

import math
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np

import jbea
from jbea import es
from problems.trial import against, decades, of, pick

_OFFSPRING, _HIDDEN = 10, 24
_WEIGHTS = np.maximum(math.log(5.5) - np.log(np.arange(1, _OFFSPRING + 1)), 0)
_WEIGHTS /= _WEIGHTS.sum()


def acceptance(log_scale):
    """Of a normal random walk on the standard normal."""
    return 2 / math.pi * jnp.arctan(2 * jnp.exp(-log_scale))


class _Walk:
    """That walk. Its accept step jumps, so no derivative along its paths is right."""

    def init(self, position, key):
        return {"position": position, "accepted": jnp.zeros(())}

    def step(self, state, key):
        x, (move, first, second) = state["position"], jax.random.normal(key, (3,))
        y = x + jnp.exp(self.log_scale()) * move
        accepted = y**2 - x**2 < first**2 + second**2
        return {"position": jnp.where(accepted, y, x), "accepted": accepted.astype(float)}


@jbea.pytree
class Walk(_Walk):
    """Its log scale is `base` + (c - centre) / unit, for a c that is declared in no domain."""

    c: float
    base: float = 0.0
    centre: float = 0.0
    unit: float = 1.0

    def log_scale(self):
        return self.base + (self.c - self.centre) / self.unit


@jbea.pytree
class ShareWalk(Walk):
    domains: ClassVar = {"c": (0, 1, ("low", "high"))}

    def log_scale(self):
        return jnp.where((self.c < 0) | (self.c > 1), jnp.nan, super().log_scale())


def network(weights, inputs):
    return jnp.tanh(inputs @ weights["in"] + weights["bias"]) @ weights["out"] + weights["last"]


@jbea.pytree
class NetworkWalk(_Walk):
    weights: dict

    def log_scale(self):
        return network(self.weights, jnp.array([0.5, -1.0]))


def random_network(hidden, random):
    """With 4 `hidden` + 1 weights."""
    return {
        "in": random.normal(size=(2, hidden)),
        "bias": np.zeros(hidden),
        "out": random.normal(size=hidden) / hidden**0.5,
        "last": 0.5,
    }


@jbea.pytree
class NeuralRule:
    """An ES whose step size follows a network of the selected steps' lengths and of their sum's."""

    dim: int = jbea.static()
    weights: dict = None

    def init(self, mean, sigma):
        return es.xnes(self.dim).init(mean, sigma)

    def ask(self, state, key):
        draws = jax.random.normal(key, (_OFFSPRING, self.dim))
        return state.mean[None] + state.sigma * draws, state._replace(draws=draws)

    def tell(self, state, values):
        weights, draws = jnp.asarray(_WEIGHTS)[es.ranks(values)], state.draws
        shift = weights @ draws
        seen = jnp.array([weights @ jnp.sum(draws**2, 1), shift @ shift / (_WEIGHTS @ _WEIGHTS)])
        sigma = state.sigma * jnp.exp(network(self.weights, seen / self.dim - 1))
        return state._replace(mean=state.mean + state.sigma * shift, sigma=sigma, draws=None)


def slow_rule(dim=10):
    """With 97 weights, which make it about xNES with c_sigma = 0.2."""
    first = np.random.default_rng(0).normal(size=(2, _HIDDEN))
    weights = {"in": first, "bias": np.zeros(_HIDDEN), "out": np.zeros(_HIDDEN), "last": 0.0}
    weights["in"][:, 0], weights["out"][0] = (1, 0), 0.1
    return NeuralRule(dim, weights)


def leading_ones(bits):
    return jnp.argmin(jnp.append(bits, False))


@jbea.pytree
class Mutating:
    """The (1+1)-EA on LeadingOnes."""

    size: int = jbea.static()
    rate: float = 0.01

    def draw_start(self, key):
        return jax.random.bernoulli(key, shape=(self.size,))

    def init(self, position, key):
        return position

    def step(self, bits, key):
        child = bits ^ (jax.random.uniform(key, bits.shape, "float32") < self.rate)
        return jnp.where(leading_ones(child) >= leading_ones(bits), child, bits)


def leading_ones_time(size, rate):
    """From uniform bits (Boettcher, Doerr and Neumann, 2010)."""
    return ((1 - rate) ** (1 - size) - (1 - rate)) / (2 * rate**2)


def anywhere(random, key):
    """A constant at 0, at 1e-8, below 0, far out or at the edge of its domain, on any scale."""
    kind, base = pick(random, "0", "1e-8", "below 0", "far", "edge"), random.uniform(-1, 2)
    unit = pick(random, -1, 1) * pick(random, 1.0, decades(random, 1e-4, 1e3))
    c = {"0": 0.0, "1e-8": 1e-8, "below 0": -decades(random, 1e-3, 1e2) * abs(unit)}.get(kind)
    if kind == "edge":
        c, unit = pick(random, 0.0, 1.0, 1e-8), pick(random, -1, 1) * decades(random, 0.01, 2)
    c = decades(random, 10, 1e3) * abs(unit) if c is None else c
    kernel = (ShareWalk if kind == "edge" else Walk)(c, base, c, unit)
    sizes = {"chains": 128, "precision": 0.01}
    found = jbea.expectation_gradient(kernel, 0.0, "accepted", key=key, wrt="c", **sizes)
    truth = -2 / math.pi / (2 * math.exp(-base) + math.exp(base) / 2) / unit
    checks = against(found.gradient and found.gradient["c"], truth)
    return of(
        found, "expectation_gradient", {"kind": kind, "c": c, "unit": unit, "base": base}, checks
    )
