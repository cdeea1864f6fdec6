"""Strategies as users write them: states of any kind, with no `mean`, `sigma` or `normalize`."""

import math

import jax
import jax.numpy as jnp
import numpy as np

import jbea


def weights_of(population):
    weights = np.maximum(math.log((population + 1) / 2) - np.log(np.arange(1, population + 1)), 0)
    return weights / weights.sum()


@jbea.pytree
class Natural:
    """xNES in a dict, with the logarithm of its step size, and draws that only `ask` adds."""

    dim: int = jbea.static()
    population: int = jbea.static(default=10)
    learning_rate: float = 1.0
    least: float = 0.0

    def init(self, start, size):
        return {"centre": start, "log_step": jnp.log(size), "age": 0}

    def ask(self, state, key):
        z = jax.random.normal(key, (self.population, self.dim))
        step = jnp.maximum(jnp.exp(state["log_step"]), self.least)
        return state["centre"][None] + step * z, state | {"z": z, "log_step": jnp.log(step)}

    def tell(self, state, values):
        weights = jnp.asarray(weights_of(self.population))[jbea.es.ranks(values)]
        excess = weights @ jnp.sum(state["z"] ** 2, 1) / self.dim - 1
        return state | {
            "centre": state["centre"] + jnp.exp(state["log_step"]) * (weights @ state["z"]),
            "log_step": state["log_step"] + self.learning_rate / 2 * excess,
            "age": state["age"] + 1,
        }


@jbea.pytree
class OneFifth:
    """The (1+1)-ES in a tuple, with one candidate, its variance, and its parent's value."""

    dim: int = jbea.static()
    kappa: float = 1 / 3

    def init(self, start, size):
        return start, size**2, jnp.inf, start

    def ask(self, state, key):
        child = state[0] + jnp.sqrt(state[1]) * jax.random.normal(key, (self.dim,))
        return child[None], (*state[:3], child)

    def tell(self, state, values):
        parent, variance, value, child = state
        success = values[0] <= value
        variance *= jnp.exp(self.kappa * jnp.where(success, 2, -1 / 2))
        return jnp.where(success, child, parent), variance, jnp.minimum(values[0], value), child


class Covariance:
    """CMA-ES as its tutorial has it, so that the scale drifts from the step size into C."""

    def __init__(self, built_in):
        self.dim, self.like = built_in.dim, built_in

    def init(self, start, size):
        zeros = jnp.zeros(self.dim)
        return {"m": start, "s": size, "C": jnp.eye(self.dim), "ps": zeros, "pc": zeros, "z": None}

    def ask(self, state, key):
        z = jax.random.normal(key, (self.like.population, self.dim))
        return state["m"][None] + state["s"] * z @ jnp.linalg.cholesky(state["C"]).T, state | {
            "z": z
        }

    def tell(self, state, values):
        n, like, weights = self.dim, self.like, weights_of(self.like.population)
        parents, chi = 1 / (weights @ weights), 2**0.5 * math.gamma((n + 1) / 2) / math.gamma(n / 2)
        weights, z = jnp.asarray(weights)[jbea.es.ranks(values)], state["z"]
        y, c, feed = z @ jnp.linalg.cholesky(state["C"]).T, like.c_sigma, like.c_c * (2 - like.c_c)
        ps = (1 - c) * state["ps"] + (c * (2 - c) * parents) ** 0.5 * (weights @ z)
        short = jnp.linalg.norm(ps) < (1.4 + 2 / (n + 1)) * chi
        pc = (1 - like.c_c) * state["pc"] + short * (feed * parents) ** 0.5 * (weights @ y)
        shape = (1 - like.c_1 - like.c_mu + like.c_1 * feed * ~short) * state["C"]
        shape += like.c_1 * jnp.outer(pc, pc) + like.c_mu * (weights[None] * y.T) @ y
        size = state["s"] * jnp.exp(c / like.damping * (jnp.linalg.norm(ps) / chi - 1))
        mean = state["m"] + state["s"] * (weights @ y)
        return {"m": mean, "s": size, "C": shape, "ps": ps, "pc": pc, "z": None}


class Differential:
    """DE/rand/1/bin with 20 members, in one table whose last column holds their values."""

    dim, population = 3, 20

    def first(self, start, size, key):
        return start[None] + size * jax.random.normal(key, (self.population, self.dim))

    def mutated(self, state, base, difference):
        return base + 0.9 * difference

    def init(self, start, size, key):
        points = self.first(start, size, key)
        return {
            "table": jnp.column_stack([points, jnp.full(len(points), jnp.inf)]),
            "trials": points,
        }

    def ask(self, state, key):
        points, size, keys = state["table"][:, :-1], self.population, jax.random.split(key, 3)
        order = jax.random.permutation(keys[0], size)  # the next three in a random cycle
        a, b, c = (points[order[(jnp.argsort(order) + k) % size]] for k in (1, 2, 3))
        taken = jax.random.uniform(keys[1], points.shape) < 0.9
        taken |= jnp.arange(self.dim)[None] == jax.random.randint(keys[2], (size, 1), 0, self.dim)
        trials = jnp.where(taken, self.mutated(state, a, b - c), points)
        return trials, state | {"trials": trials}

    def tell(self, state, values):
        better = values <= state["table"][:, -1]
        rows = jnp.column_stack([state["trials"], values])
        return state | {"table": jnp.where(better[:, None], rows, state["table"])}
