"""A time-homogeneous kernel under study, with its positions as flat vectors."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from jbea.analysis.settling import affordable, settled
from jbea.engine import chain
from jbea.engine.draws import branch, seed_of
from jbea.engine.ensemble import Ensemble
from jbea.engine.functions import scalar_function
from jbea.engine.kernel import as_kernel, position_of
from jbea.engine.machine import probe
from jbea.engine.pytree import PyTree, describe, is_float, name_of
from jbea.engine.starts import Starts, as_starts
from jbea.engine.vectors import flat, shaped
from jbea.engine.window import Window
from jbea.results.errors import InputError

PILOT = 512  # chains that find out where a kernel goes


def as_homogeneous(kernel: Any) -> Any:
    kernel = as_kernel(kernel)
    if not getattr(kernel, "homogeneous", True):
        raise InputError(
            f"`{name_of(kernel)}` has a schedule, so it has no stationary distribution. Freeze it: "
            "give bea.annealed numbers for its temperature and scale, or take one data size with "
            "bea.random_walk(model.posterior(power), scale)"
        )
    return kernel


def usable(kernel: Any, state: Any) -> Array:
    """Whether a first state is one that the kernel can be in."""
    flags = [~jnp.isfinite(x).all() for x in jax.tree.leaves(state) if is_float(x)]
    flags += kernel.refusals(state).values() if hasattr(kernel, "refusals") else ()
    return ~jnp.array(flags, bool).any()


def _vector(state: Any) -> Array:
    return ravel_pytree(position_of(state))[0]


@probe
def _starts_at(kernel: Any, positions: PyTree) -> Any:
    def one(position: PyTree) -> Any:
        start = kernel.start_at(position) if hasattr(kernel, "start_at") else position
        return start, usable(kernel, chain.begin(kernel, start, jax.random.key(0)))

    return jax.vmap(one)(positions)


@probe
def _evaluate(function: Any, positions: PyTree) -> Array:
    return jax.vmap(function)(positions)


def _log_density(kernel: Any, position: PyTree) -> Array:
    return scalar_function(kernel.log_density, "log density")(position)


class Subject:
    """All its ensembles share one compilation, in float64, since probes go far out.

    Attributes:
        like: One position, for its shape and type.
        first: The position that the first chain starts at, as a vector.
    """

    def __init__(self, kernel: Any, start: PyTree, starts: Any, key: Any) -> None:
        self.kernel, self.seed = as_homogeneous(kernel), seed_of(key)
        self._start, self._starts = start, starts
        self.pilot = self.ensemble(self.starts(PILOT), 0)
        self.like = jax.tree.map(lambda x: x[0], position_of(self.pilot.state))
        self.first = flat(self.like)
        self.dim, self.discrete = (
            self.first.size,
            not all(map(is_float, jax.tree.leaves(self.like))),
        )

    def starts(self, chains: int) -> Starts:
        """The user's starts, repeated if need be."""
        return as_starts(self._start, self._starts, None, self.kernel).repeated(chains)

    @property
    def kind(self) -> str:
        return getattr(getattr(self.kernel, "proposal", None), "kind", "other")

    @property
    def density(self) -> Any:
        """The log density as a pytree, or None if the kernel has none."""
        known = getattr(self.kernel, "log_density", None)
        return jax.tree_util.Partial(_log_density, self.kernel) if known else None

    def settings(self) -> dict[str, Any]:
        start = describe(self.starts(1).point)
        return {"kernel": describe(self.kernel), "dim": self.dim, "start": start, "seed": self.seed}

    def random(self, part: int) -> np.random.Generator:
        return np.random.default_rng(branch(self.seed, part))

    def ensemble(self, starts: Starts, part: int) -> Ensemble:
        key = branch(self.seed, part)
        return Ensemble(self.kernel, starts, key=key, dtype="float64", observe=_vector)

    def positions(self, x: np.ndarray) -> PyTree:
        return jax.tree.map(lambda a, b: a.astype(b.dtype), shaped(x, self.like), self.like)

    def _in_batches(self, function: Any, first: Any, x: np.ndarray) -> Any:
        """In batches of one size, so that nothing compiles twice."""
        rows = x.reshape(-1, self.dim)
        padded = np.resize(rows, (-(-len(rows) // 1024), 1024, self.dim))
        parts = [function(first, self.positions(part)) for part in padded]
        joined = jax.tree.map(lambda *p: np.concatenate(p)[: len(rows)], *parts)
        return jax.tree.map(lambda y: y.reshape(x.shape[:-1] + y.shape[1:]), joined)

    def evaluate(self, function: Any, x: np.ndarray) -> np.ndarray:
        """A function of a position at each vector. NaN becomes -inf."""
        values = self._in_batches(_evaluate, function, x)
        return np.where(np.isnan(values), -np.inf, values)

    def allowed(self, x: np.ndarray) -> np.ndarray:
        return self._in_batches(_starts_at, self.kernel, x)[1]

    def at(self, x: np.ndarray, part: int) -> Ensemble:
        """One chain at each row, all of which must be `allowed`."""
        points = self._in_batches(_starts_at, self.kernel, x)[0]
        return self.ensemble(Starts(None, points, None, len(x)), part)

    @functools.cached_property
    def settling(self) -> tuple[bool, Window]:
        """Whether the pilot chains settled within the budget, and their last stretch."""
        most = max(affordable(self.pilot.work, PILOT), 256)
        earlier = self.pilot.advance(16, label="settling")
        while True:
            later = self.pilot.advance(self.pilot.steps, label="settling")
            done = self.pilot.steps >= 64 and settled(earlier, later) and later.moves.all()
            frozen = self.pilot.steps >= 2**13 and not later.moves.any()
            if done or frozen or 2 * self.pilot.steps > most:
                return bool(done), later
            earlier = later

    @property
    def cloud(self) -> np.ndarray:
        """Where the pilot chains are: a sample of the stationary distribution, if they settled."""
        return self.settling[1].moments.last

    @functools.cached_property
    def centre(self) -> np.ndarray:
        return np.median(self.cloud, 0)

    @functools.cached_property
    def spread(self) -> np.ndarray:
        """Of each coordinate, by a measure that heavy tails do not upset."""
        spread = 1.48 * np.median(np.abs(self.cloud - self.centre), 0)
        return np.where(spread > 0, spread, np.maximum(self.cloud.std(0), spread.max() or 1))

    def dispersed(self, size: int, widest: float, part: int) -> np.ndarray:
        """Allowed points, up to `widest` times as spread out as the pilot chains."""
        random = self.random(part)
        near = random.choice(self.cloud, size)
        factors = widest ** random.uniform(0, 1, (size, 1))
        far = self.centre + factors * self.spread * random.standard_normal(near.shape)
        return near if self.discrete else np.where(self.allowed(far)[:, None], far, near)
