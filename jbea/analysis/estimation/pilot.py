"""A first look at a time-homogeneous kernel, with its positions as flat vectors."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from jbea.analysis.estimation.controller import Controller
from jbea.analysis.estimation.estimand import Estimand
from jbea.analysis.estimation.mean import as_homogeneous
from jbea.analysis.estimation.sample_size import LEAST_PATIENCE, Doubling
from jbea.analysis.estimation.settling import settled
from jbea.core.adapters.functions import ScalarFunction, scalar_function
from jbea.core.adapters.kernels import ForeignKernel
from jbea.core.adapters.naming import describe
from jbea.core.draws import Key, branch, fold, key_words, seed_of, wrap
from jbea.core.kernel import FreeDensity, Transition
from jbea.core.precision import working_in
from jbea.core.pytree import Bound, is_float
from jbea.core.tracing import dependence
from jbea.core.vectors import flat, shaped
from jbea.engine.backend import local_backend
from jbea.engine.batching.once import probe
from jbea.engine.batching.plan import begin, planned
from jbea.engine.ensemble import Ensemble
from jbea.engine.starts import Starts, as_starts
from jbea.engine.window import Window
from jbea.mcmc.constrained import Constrained
from jbea.results import Document, Fault, Function, PyTree, Status

PILOT = 512  # chains that find out where a kernel goes
COPIES = 4096  # steps from one point, which give a probability to 0.01
_BATCH = 1024  # points in one call of a probe
_LEAST_WAIT = 256  # steps of burn-in, however dear they are
_FIRST = 16  # steps in its first stretch
_GONE = 1e100  # a coordinate past this is on its way to overflow
_NORMAL_MAD = 1.48  # a normal's standard deviation, in median absolute deviations
_FROZEN = Fault(Status.STUCK, "No chain moved. Check the start and the step size.")


def _vector(kernel: Transition, state: PyTree) -> Array:
    return ravel_pytree(kernel.position(state))[0]


@probe
def _starts_at(kernel: Transition, positions: PyTree) -> PyTree:
    """The starts, and whether the kernel can be in the state that each gives.

    An infinity that every first state has, such as a best value so far, says nothing of that.
    """

    def first(start: PyTree) -> PyTree:
        return begin(kernel, start, jax.random.key(0))

    def one(position: PyTree) -> PyTree:
        state = first(start := kernel.start_at(position))
        leaves = zip(jax.tree.leaves(state), dependence(jax.make_jaxpr(first)(start)), strict=True)
        flags = [~jnp.isfinite(x).all() for x, reads in leaves if reads.any() and is_float(x)]
        return start, ~jnp.array([*flags, *kernel.refusals(state).values()], bool).any()

    return jax.vmap(one)(positions)


@probe
def _stepped(kernel: Transition, position: PyTree, words: Array) -> Array:
    def one(key: Array) -> Array:
        first, second = jax.random.split(key)
        state = begin(kernel, kernel.start_at(position), first)
        return _vector(kernel, kernel.step(state, second))

    return jax.vmap(one)(jax.random.split(wrap(words), COPIES))


@probe
def _evaluate(function: Function, positions: PyTree) -> Array:
    return jnp.asarray(jax.vmap(function)(positions))


def _log_density(kernel: Transition, position: PyTree) -> Array:
    return scalar_function(kernel.log_density, "log density")(position)


def _charted(given: tuple[Function, FreeDensity], free: PyTree) -> PyTree:
    return given[0](given[1].natural(free))


def _gone(window: Window) -> np.ndarray:
    """Which chains have run off. The engine holds one at the last place that was finite."""
    sizes = np.abs(window.moments.last).max(1)
    return np.asarray(sizes > np.where(window.health["undone"] > 0, _GONE**0.1, _GONE))


class _Whereabouts(Estimand):
    """The position. The pilot needs no number of it, only chains that have settled."""

    first: Window | None = None

    def samples(self, window: Window) -> np.ndarray:
        return np.asarray(window.moments.mean)

    def settled(self, earlier: Window, later: Window) -> bool:
        return settled(earlier, later) and bool(later.moves.all())

    def hopeless(self, earlier: Window, later: Window) -> bool:
        self.first = self.first or earlier
        return bool(2 * later.moments.steps >= LEAST_PATIENCE or _gone(later).any())

    def fault(self, window: Window, dtype: str, *, final: bool = False) -> Fault | None:
        if _gone(window).any():
            return Fault(Status.UNSTABLE, "Chains ran off until they overflowed.")
        return None if window.moves.any() else _FROZEN

    def unsettled(self, steps: int, earlier: Window, later: Window) -> Fault:
        if not later.moves.any():
            return _FROZEN
        if frozen := np.mean(later.moves == 0):
            seen = f"{frozen:.1%} of the chains did not move in the last {steps // 2:,} steps"
            return Fault(Status.STUCK, f"{seen}. Check the start and the step size.")
        return Fault(Status.UNCONVERGED, f"The chains had not settled after {steps:,} steps.")


class Pilot:
    """All its ensembles share one compilation, in float64, since probes go far out.

    Attributes:
        chart: If the kernel has free coordinates, in which the pilot then works.
        like: One position, for its shape and type.
        first: The position that the first chain starts at, as a vector.
    """

    def __init__(self, kernel: object, start: PyTree, starts: PyTree, key: Key) -> None:
        self.kernel, self.seed = as_homogeneous(kernel), seed_of(key)
        self._given = self._starts = as_starts(start, starts, None, self.kernel)
        self.chart: FreeDensity | None = None
        if isinstance(shown := self.kernel, Constrained):
            self.kernel, self.chart, self._starts = (
                shown.kernel,
                shown.chart,
                shown.freed(self._given),
            )
        if isinstance(self.kernel, ForeignKernel):
            plan = planned(
                self.kernel, self.starts(1), _vector, "float64", local_backend("float64")
            )[0]
            with working_in("float64"):
                self.kernel = self.kernel.restartable(plan.position, plan.state, plan.start_leaves)
        self.chains = self.ensemble(self.starts(PILOT), 0)
        self.like = jax.tree.map(lambda x: x[0], self.kernel.position(self.chains.state))
        self.first = flat(self.like)
        self.dim, self._whereabouts = self.first.size, _Whereabouts()
        self.discrete = not all(map(is_float, jax.tree.leaves(self.like)))

    def starts(self, chains: int) -> Starts:
        """The user's starts, repeated if need be."""
        return self._starts.repeated(chains)

    @property
    def density(self) -> Function | None:
        """The log density as a pytree, if the kernel has one."""
        return Bound(_log_density, self.kernel) if self.kernel.log_density else None

    def heights(self, x: np.ndarray) -> np.ndarray:
        """The log density at each vector."""
        return self.evaluate(Bound(_log_density, self.kernel), x)

    def users(self, function: ScalarFunction, x: np.ndarray) -> np.ndarray:
        """`evaluate`, for a user's function of the position that the kernel shows."""
        return self.evaluate(Bound(_charted, (function, self.chart)) if self.chart else function, x)

    def stepped(self, x: np.ndarray, part: int) -> np.ndarray:
        """Where `COPIES` chains are after one step from each row, outside any ensemble."""
        words = fold(key_words(branch(self.seed, part)), np.arange(len(x))).T
        return np.array(
            [_stepped(self.kernel, self.positions(a), b) for a, b in zip(x, words, strict=True)]
        )

    def settings(self) -> Document:
        start = describe(self._given.point)
        return {"kernel": describe(self.kernel), "dim": self.dim, "start": start, "seed": self.seed}

    def random(self, part: int) -> np.random.Generator:
        return np.random.default_rng(branch(self.seed, part))

    def ensemble(self, starts: Starts, part: int, streams: np.ndarray | None = None) -> Ensemble:
        key = branch(self.seed, part)
        return Ensemble(
            self.kernel, starts, key=key, dtype="float64", observe=_vector, streams=streams
        )

    def positions(self, x: np.ndarray) -> PyTree:
        return jax.tree.map(lambda a, b: a.astype(b.dtype), shaped(x, self.like), self.like)

    def in_batches(self, function: Function, first: PyTree, x: np.ndarray) -> PyTree:
        """In batches of one size, so that nothing compiles twice."""
        rows = x.reshape(-1, self.dim)
        padded = np.resize(rows, (-(-len(rows) // _BATCH), _BATCH, self.dim))
        parts = [function(first, self.positions(part)) for part in padded]
        joined = jax.tree.map(lambda *p: np.concatenate(p)[: len(rows)], *parts)
        return jax.tree.map(lambda y: y.reshape(x.shape[:-1] + y.shape[1:]), joined)

    def evaluate(self, function: Function, x: np.ndarray) -> np.ndarray:
        """A function of a position at each vector. NaN becomes -inf."""
        values = self.in_batches(_evaluate, function, x)
        return np.where(np.isnan(values), -np.inf, values)

    def allowed(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(self.in_batches(_starts_at, self.kernel, x)[1])

    def inside(self, x: np.ndarray) -> np.ndarray:
        """Whether each vector is `allowed`, and in the support."""
        return np.asarray(self.allowed(x) & (not self.density or np.isfinite(self.heights(x))))

    def walked(self, x: np.ndarray, copies: int, steps: int, part: int) -> Window:
        """So many chains from each row, in turn. The k-th of all rows share their draws."""
        streams = np.tile(np.arange(copies), len(x))
        return self.at(np.repeat(x, copies, 0), part, streams).advance(steps, label="probing")

    def at(self, x: np.ndarray, part: int, streams: np.ndarray | None = None) -> Ensemble:
        """One chain at each row, all of which must be `allowed`."""
        points = self.in_batches(_starts_at, self.kernel, x)[0]
        return self.ensemble(Starts(None, points, None, len(x)), part, streams)

    @functools.cached_property
    def _burn_in(self) -> Controller:
        controller = Controller(self.chains, self._whereabouts)
        controller.settle([0], Doubling(_FIRST, max(self.chains.budget.over(PILOT), _LEAST_WAIT)))
        return controller

    @property
    def settled(self) -> bool:
        return not self._burn_in.readings

    @property
    def escaped(self) -> bool:
        """Whether some of the pilot chains ran off toward infinity."""
        return not self.settled and bool(_gone(self._burn_in.last).any())

    @property
    def moving(self) -> float:
        """The share of their steps that moved them."""
        return float(self._burn_in.last.moves.mean() / self._burn_in.last.moments.steps)

    @property
    def fault(self) -> Fault | None:
        """Why they have not settled."""
        return None if self.settled else self._burn_in.readings[0].fault

    @property
    def frozen(self) -> Fault | None:
        """If no chain moves from the start. One that does soon spares the burn-in."""
        moves = self.ensemble(self.starts(PILOT), 0).advance(_FIRST, label="probing").moves
        return None if moves.any() or self.moving else self.fault

    @property
    def cloud(self) -> np.ndarray:
        """Where the pilot chains are: a sample of the stationary distribution, if they settled.

        If they escaped, it is where they were early on, and the start for those already gone.
        """
        if self.escaped and (early := self._whereabouts.first):
            return np.where(_gone(early)[:, None], self.first, early.moments.last)
        return np.asarray(self._burn_in.last.moments.last)

    @functools.cached_property
    def centre(self) -> np.ndarray:
        return np.median(self.cloud, 0)

    @functools.cached_property
    def spread(self) -> np.ndarray:
        """Of each coordinate, by a measure that heavy tails do not upset."""
        spread = _NORMAL_MAD * np.median(np.abs(self.cloud - self.centre), 0)
        return np.asarray(
            np.where(spread > 0, spread, np.maximum(self.cloud.std(0), spread.max() or 1))
        )

    def dispersed(self, size: int, widest: float, part: int) -> np.ndarray:
        """Allowed points, up to `widest` times as spread out as the pilot chains."""
        random = self.random(part)
        near = random.choice(self.cloud, size)
        factors = widest ** random.uniform(0, 1, (size, 1))
        far = self.centre + factors * self.spread * random.standard_normal(near.shape)
        if self.discrete:
            return near
        return np.where(self.inside(far)[:, None], far, near)
