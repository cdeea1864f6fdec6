"""Walks and evolutionary algorithms on bits whose hitting times are known."""

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special, stats

import jbea
from problems.exponents import Plain
from problems.trial import FALSE, against, decades, of, pick


def one_max(bits):
    return bits.sum()


def leading_ones(bits):
    return jnp.cumprod(bits).sum()


@jbea.pytree
class OneBit(Plain):
    """Flips one bit, and keeps the result if it is no worse."""

    fitness: object = jbea.static(default=one_max)

    def step(self, bits, key):
        child = bits ^ (jnp.arange(len(bits)) == jax.random.randint(key, (), 0, len(bits)))
        return jnp.where(self.fitness(child) >= self.fitness(bits), child, bits)


@jbea.pytree
class EA(Plain):
    """The (1+1)-EA, which flips each of n bits with the chance `rate` / n."""

    rate: float = 1.0
    fitness: object = jbea.static(default=one_max)

    def step(self, bits, key):
        child = bits ^ jax.random.bernoulli(key, self.rate / len(bits), bits.shape)
        return jnp.where(self.fitness(child) >= self.fitness(bits), child, bits)


def one_max_times(n, rate):
    """The (1+1)-EA's mean time from each number of wrong bits, by recursion."""
    times = np.zeros(n + 1)
    for wrong in range(1, n + 1):
        mended, spoiled = (
            stats.binom.pmf(np.arange(k + 1), k, rate / n) for k in (wrong, n - wrong)
        )
        gains = np.convolve(mended, spoiled[::-1])[n - wrong + 1 :]  # of 1, 2, ... bits
        times[wrong] = (1 + gains @ times[:wrong][::-1]) / gains.sum()
    return times


def leading_ones_time(n, rate):
    """The (1+1)-EA's, from a uniform start."""
    return np.sum((1 - rate / n) ** -np.arange(n)) * n / (2 * rate)


@jbea.pytree
class Uniform:
    n: int = jbea.static()

    def __call__(self, key):
        return jax.random.bernoulli(key, 0.5, (self.n,))


@jbea.pytree
class Walk(Plain):
    """Steps up with the chance `up`, and else down. It goes no higher than `top`."""

    up: float
    top: float = np.inf

    def step(self, n, key):
        moved = n + jnp.where(jax.random.bernoulli(key, self.up), 1, -1)
        return jnp.where(moved > self.top, n, moved)


def at_0(n):
    return n == 0


@jbea.pytree
class Finite(Plain):
    matrix: np.ndarray

    def step(self, state, key):
        return jnp.sum(jax.random.uniform(key) > jnp.cumsum(self.matrix[state])[:-1])


@jbea.pytree
class Pareto(Plain):
    """Survives t steps with the chance (1 + t / scale)^-index. Its state is the time, or -1."""

    index: float
    scale: float

    def step(self, t, key):
        survival = ((self.scale + t) / (self.scale + t + 1)) ** self.index
        return jnp.where(jax.random.bernoulli(key, survival), t + 1, -1)


def _ended(t):
    return t < 0


def bit_strings(random, key):
    n, rate = pick(random, 12, 30), random.uniform(0.3, 2.5)
    if pick(random, True, False):
        wrong = int(random.integers(1, n + 1))
        found = jbea.hitting_time(
            EA(rate), np.arange(n) >= wrong, key=key, until=jnp.all, chains=4096
        )
        truth, problem = one_max_times(n, rate)[wrong], {"OneMax from": wrong}
    else:
        kernel, starts = EA(rate, leading_ones), Uniform(n)
        found = jbea.hitting_time(kernel, key=key, starts=starts, until=jnp.all, chains=2048)
        truth, problem = leading_ones_time(n, rate), {"LeadingOnes from": "uniform bits"}
    return of(found, "hitting_time", problem | {"n": n, "rate": rate}, against(found.steps, truth))


def absorption(random, key):
    """A chain on six states, with chances that differ by orders of magnitude."""
    matrix = random.dirichlet(np.full(6, decades(random, 0.3, 3)), 6) + 2e-3
    matrix /= matrix.sum(1, keepdims=True)
    found = jbea.hitting_time(Finite(matrix), 5, key=key, until=at_0)
    truth = np.linalg.solve(np.eye(5) - matrix[1:, 1:], np.ones(5))[-1]
    going, shares = np.eye(5)[-1], [0.0]
    while shares[-1] < 0.9:
        going = going @ matrix[1:, 1:]
        shares.append(1 - going.sum())
    # The interval of a quantile of whole numbers covers more often than it must.
    wrong = any(
        abs(each.value - np.searchsorted(shares, float(level))) > FALSE * each.stderr
        for level, each in found.quantiles.items()
    )
    return of(found, "hitting_time", {"mean": truth}, against(found.steps, truth), wrong=wrong)


def descent_to_0(random, key):
    """A walk with a drift toward 0, or with none below a ceiling."""
    start = int(random.integers(1, 12))
    if pick(random, True, False):
        kernel = Walk(random.uniform(0.1, 0.47))
        truth = start / (1 - 2 * kernel.up)
    else:
        kernel = Walk(0.5, float(start + random.integers(0, 40)))
        truth = start * (2 * kernel.top + 1 - start)
    found = jbea.hitting_time(kernel, start, key=key, until=at_0)
    return of(found, "hitting_time", vars(kernel) | {"start": start}, against(found.steps, truth))


def escape(random, key):
    """A walk that may never return has no mean, and one with no drift has an infinite one."""
    kernel, start = Walk(pick(random, 0.5, random.uniform(0.55, 0.8))), int(random.integers(1, 4))
    options = {"chains": pick(random, 64, 1024), "max_steps": 2**17 if kernel.up == 0.5 else 2000}
    found = jbea.hitting_time(kernel, start, key=key, until=at_0, **options)
    return of(found, "hitting_time", vars(kernel) | options, answerable=False)


def power_tail(random, key):
    """Only an index over 2 leaves a finite variance, and only one over 1 a mean."""
    kernel = Pareto(
        pick(random, random.uniform(0.8, 2), random.uniform(3, 6)), random.uniform(1, 20)
    )
    found = jbea.hitting_time(kernel, 0, key=key, until=_ended, max_steps=2**18)
    checks = []
    if kernel.index > 1:
        truth = kernel.scale**kernel.index * special.zeta(kernel.index, kernel.scale)
        checks = against(found.steps, truth)
    return of(found, "hitting_time", vars(kernel), checks, answerable=kernel.index > 2)
