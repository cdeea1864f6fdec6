"""A time-homogeneous kernel as the object of probes, with its positions as flat vectors."""

from collections.abc import Iterator
from functools import cached_property, partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from jbea.analysis.modes import Modes, modes_of
from jbea.analysis.pilot import FIRST_STRETCH, Pilot
from jbea.core.adapters.adoption import as_homogeneous
from jbea.core.adapters.functions import ScalarFunction, scalar_function
from jbea.core.adapters.kernels import ForeignKernel
from jbea.core.adapters.naming import describe
from jbea.core.draws import Key, fold, key_words, seed_of, wrap
from jbea.core.kernel import FreeDensity, Transition
from jbea.core.precision import working_in
from jbea.core.pytree import Bound, is_float
from jbea.core.streams import Stream, stream
from jbea.core.tracing import dependence
from jbea.core.vectors import flat, shaped
from jbea.engine.ahead_of_time import compile_ahead
from jbea.engine.backend import local_backend, one_blas_thread
from jbea.engine.batching.once import probe
from jbea.engine.batching.plan import begin, planned
from jbea.engine.ensemble import Ensemble
from jbea.engine.questions import checked
from jbea.engine.starts import Starts, as_starts
from jbea.engine.window import Window
from jbea.inference.modes.search import MOST_COORDINATES
from jbea.mcmc.constrained import Constrained
from jbea.numerics.batches import in_batches
from jbea.results import Document, Fault, Function, PyTree

PILOT = 512  # chains that find out where a kernel goes
COPIES = 4096  # steps from one point, which give a probability to 0.01
_IN_MODES = 4  # one in so many dispersed points lies in a mode
_BATCH = 1024  # points in one call of a probe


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
        flags = [] if kernel.strategy_parts() else flags  # which may scale such an infinity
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


class Target:
    """A kernel with its starts, whose density and steps can be probed at any point.

    All its ensembles share one compilation, in float64, since probes go far out.

    Args:
        patience: Steps that the pilot's burn-in may take, whatever the budget.

    Attributes:
        chains: A few from the starts, which take no step until the `pilot` is asked for.
        chart: If the kernel has free coordinates, in which it is then probed.
        like: One position, for its shape and type.
        first: The position that the first chain starts at, as a vector.
    """

    def __init__(
        self, kernel: object, start: PyTree, starts: PyTree, key: Key, patience: int = 0
    ) -> None:
        self.kernel, self.seed, self._patience = as_homogeneous(kernel), seed_of(key), patience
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
        self.chains = self.ensemble(self.starts(PILOT), Stream.PRELIMINARY)
        self.like = jax.tree.map(lambda x: x[0], self.kernel.position(self.chains.state))
        self.first = flat(self.like)
        self.dim = self.first.size
        self._pilot: Pilot | None = None
        self.discrete = not all(map(is_float, jax.tree.leaves(self.like)))

    def starts(self, chains: int) -> Starts:
        """The user's starts, repeated if need be."""
        return self._starts.repeated(chains)

    @property
    def density(self) -> Function | None:
        """The log density as a pytree, if the kernel has one."""
        return Bound(_log_density, self.kernel) if self.kernel.log_density else None

    def log_densities(self, x: np.ndarray) -> np.ndarray:
        """The log density at each vector."""
        return self.evaluate(Bound(_log_density, self.kernel), x)

    def of_natural(self, function: ScalarFunction) -> Function:
        """A user's function of the position that the kernel shows, for the one that it steps."""
        return Bound(_charted, (function, self.chart)) if self.chart else function

    def stepped(self, x: np.ndarray, part: Stream) -> np.ndarray:
        """Where `COPIES` chains are after one step from each row, outside any ensemble."""
        return np.array(list(self.stepping(x, part)))

    def stepping(self, x: np.ndarray, part: Stream) -> Iterator[np.ndarray]:
        """The same, for one row after another."""
        words = fold(key_words(stream(self.seed, part)), np.arange(len(x))).T
        return (_stepped(self.kernel, self.positions(a), b) for a, b in zip(x, words, strict=True))

    def settings(self) -> Document:
        start = describe(self._given.point)
        return {"kernel": describe(self.kernel), "dim": self.dim, "start": start, "seed": self.seed}

    def random(self, part: Stream) -> np.random.Generator:
        return np.random.default_rng(stream(self.seed, part))

    def ensemble(self, starts: Starts, part: Stream, streams: np.ndarray | None = None) -> Ensemble:
        key = stream(self.seed, part)
        return Ensemble(
            self.kernel,
            starts,
            key=key,
            dtype="float64",
            observe=_vector,
            streams=streams,
            brief=True,
        )

    def positions(self, x: np.ndarray) -> PyTree:
        return jax.tree.map(lambda a, b: a.astype(b.dtype), shaped(x, self.like), self.like)

    def in_batches(self, function: Function, first: PyTree, x: np.ndarray) -> PyTree:
        """`function(first, positions)` at each vector, which lie along the last axis."""
        rows = x.reshape(-1, self.dim)
        joined = in_batches(lambda part: function(first, self.positions(part)), _BATCH, rows)
        return jax.tree.map(lambda y: y.reshape(x.shape[:-1] + y.shape[1:]), joined)

    def evaluate(self, function: Function, x: np.ndarray) -> np.ndarray:
        """A function of a position at each vector. NaN becomes -inf."""
        values = self.in_batches(_evaluate, function, x)
        return np.where(np.isnan(values), -np.inf, values)

    def allowed(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(self.in_batches(_starts_at, self.kernel, x)[1])

    def inside(self, x: np.ndarray) -> np.ndarray:
        """Whether each vector is `allowed`, and in the support."""
        return np.asarray(
            self.allowed(x) & (not self.density or np.isfinite(self.log_densities(x)))
        )

    def walked(self, x: np.ndarray, copies: int, steps: int, part: Stream) -> Window:
        """So many chains from each row, in turn. The k-th of all rows share their draws."""
        streams = np.tile(np.arange(copies), len(x))
        return self.at(np.repeat(x, copies, 0), part, streams).advance(steps, label="probing")

    def at(self, x: np.ndarray, part: Stream, streams: np.ndarray | None = None) -> Ensemble:
        """One chain at each row, all of which must be `allowed`."""
        return self.ensemble(self.starts_at(x), part, streams)

    def starts_at(self, x: np.ndarray) -> Starts:
        return Starts(None, self.in_batches(_starts_at, self.kernel, x)[0], None, len(x))

    def vectors(self, ensemble: Ensemble) -> np.ndarray:
        """Where the chains of one of this kernel's ensembles are."""
        return flat(self.kernel.position(ensemble.state), 1)

    def prepare_pilot(self) -> None:
        """Begins to compile what the `pilot` will run."""
        compile_ahead(self.kernel, self.starts(PILOT), dtype="float64", observe=_vector, brief=True)

    def pilot(self) -> Pilot:
        """Where `chains` go. The first call burns them in."""
        self._pilot = self._pilot or Pilot(self.chains, self.first, self._patience)
        return self._pilot

    def frozen(self) -> Fault | None:
        """The fault if no chain moves from the start. One that moves soon spares the burn-in."""
        chains = self.ensemble(self.starts(PILOT), Stream.PRELIMINARY)
        moves = chains.advance(FIRST_STRETCH, label="probing").moves
        return None if moves.any() or self.pilot().moving else self.pilot().fault

    @property
    def on_a_lattice(self) -> bool:
        """Whether some coordinate is held in integers, or takes only a few values in floats."""
        pilot = self.pilot()
        if self.discrete or not pilot.settled:
            return self.discrete
        distinct = np.array([len(np.unique(x)) for x in pilot.cloud.T])
        return bool(((distinct > 1) & (distinct < PILOT / 2)).any() and pilot.space.lattice.any())

    @cached_property
    def modes(self) -> Modes:
        """What a search of the density finds, if there is one and the chains fill its space."""
        pilot, density = self.pilot(), self.density
        if not (density and self._searchable):
            return Modes(np.empty((0, 0, self.dim)), 0.0)
        random = self.random(Stream.MODE_SEARCH)
        with one_blas_thread():
            found = checked(
                "modes", partial(modes_of, density, self.like, pilot, self.first, random)
            )
        return Modes(found["draws"], float(found["lacks"]))

    @property
    def _searchable(self) -> bool:
        pilot, small = self.pilot(), self.dim <= MOST_COORDINATES
        return small and not (pilot.escaped or pilot.collapsed or self.on_a_lattice)

    @property
    def unseen(self) -> str:
        """The sentence on modes that ends the message of a bound."""
        if self.density and self._searchable:
            return self.modes.remark or "The density was searched for other modes."
        return "A mode that no start reaches cannot be seen."

    def dispersed(self, size: int, widest: float, part: Stream) -> np.ndarray:
        """Allowed points, up to `widest` times as spread out as the pilot chains.

        A coordinate on a lattice takes any of its values, unless the others constrain it. If the
        density has several `modes`, some of the points lie in each.
        """
        pilot, random = self.pilot(), self.random(part)
        near = random.choice(pilot.cloud, size)
        factors = widest ** random.uniform(0, 1, (size, 1))
        far = pilot.centre + factors * pilot.spread * random.standard_normal(near.shape)
        if self.on_a_lattice:
            near = random.choice(pilot.space.draws, size)  # which has every phase of a period
            if pilot.space.constraints:
                return near
            for column, values in enumerate(pilot.space.values):
                if values is not None:
                    mixed = random.uniform(size=size) * np.log(widest) < np.log(factors[:, 0])
                    far[:, column] = np.where(mixed, random.choice(values, size), near[:, column])
        return self.with_modes(np.where(self.inside(far)[:, None], far, near))

    def with_modes(self, x: np.ndarray) -> np.ndarray:
        """The rows, with some of them moved into each mode if the density has several."""
        if not len(draws := self.modes.draws):
            return x
        moved = np.arange(len(x)) % _IN_MODES == 0
        found = np.resize(draws.swapaxes(0, 1), (moved.sum(), self.dim))[moved.cumsum() - 1]
        return np.where((moved & self.inside(found))[:, None], found, x)
