"""The incremental BEA (Algorithm 4.2): more data takes the place of a lower temperature."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbea.bea._on_model import OnModel
from jbea.core.constants import Domain, Numbers, constant, scales
from jbea.core.proposal import Proposal
from jbea.core.pytree import Scalar, as_floats, pytree, select, static
from jbea.mcmc.metropolis import MetropolisState, decide, metropolis_state
from jbea.mcmc.proposals import as_proposal
from jbea.models.model import Model, as_model
from jbea.results import Function, InputError, PyTree, count

_ACCEPTED = 10  # moves in a round, without which a chain cannot have converged


class Progress(NamedTuple):
    finished: Array  # how many sizes have their estimate
    size: Array  # the present data size
    estimates: PyTree  # the Bayes estimate (29) at each size, along the first axis
    step: Array  # within the present round
    averaging: Array  # whether the chain has converged, so that this round is averaged
    moves: Array
    level: Array  # the mean log likelihood of this round
    last_level: Array


@pytree
class Incremental(OnModel):
    name = "incremental"

    target: Model
    sizes: Array | np.ndarray
    proposal: Proposal
    scale: PyTree
    steps: int = static()

    @property
    def homogeneous(self) -> bool:
        return False

    def _rows(self, size: Array) -> Array:
        return jnp.minimum(size, self.target.rows).astype(np.int32)

    def init(self, position: PyTree, key: Array) -> MetropolisState:
        position, zero, none = as_floats(position), jnp.zeros(()), jnp.int32(0)
        estimates = jax.tree.map(lambda x: jnp.zeros((len(self.sizes), *x.shape)), position)
        size = jnp.asarray(self.sizes)[0]
        progress = Progress(none, size, estimates, none, none > 0, none, zero, zero - jnp.inf)
        return metropolis_state(position, self.target.total(position, self._rows(size)), progress)

    def step(self, state: MetropolisState, key: Array) -> MetropolisState:
        size = state.progress.size
        power = jnp.maximum(size / self.target.rows, 1)  # past the last row, replication (34)
        scale = jax.tree.map(lambda part: part * jnp.sqrt(self.target.rows / size), self.scale)
        proposed, other, threshold = self.proposal.propose(state.position, key, scale)
        log_prior = self.target.prior.log_prob
        other += log_prior(proposed) - log_prior(state.position)
        value = self.target.total(proposed, self._rows(size))
        state = decide(state, proposed, value, power, other, threshold)

        progress = self._advanced(state, power)
        grown = self._rows(progress.size) > self._rows(size)
        renewed = self.target.total(state.position, jnp.where(grown, self._rows(progress.size), 0))
        renewed = jnp.where(jnp.isnan(renewed), -jnp.inf, renewed)
        return state._replace(
            log_density=jnp.where(grown, renewed, state.log_density), progress=progress
        )

    def _advanced(self, state: MetropolisState, power: Array) -> PyTree:
        """Returns the progress after a step. At the end of a round it judges convergence."""
        now: Progress = state.progress
        slot = (jnp.arange(len(self.sizes)) == now.finished) & now.averaging

        def average(estimates: Array, x: Array) -> Array:
            moved = estimates + (x[None] - estimates) / (now.step + 1)
            return jnp.where(slot.reshape(-1, *[1] * x.ndim), moved, estimates)

        level = now.level + jnp.maximum(power * state.log_density, -1e30) / self.steps
        now = now._replace(
            estimates=jax.tree.map(average, now.estimates, state.position),
            step=now.step + 1,
            moves=now.moves + state.accepted,
            level=level,
        )
        # In equilibrium the log likelihood has about the variance dim / 2.
        dim = sum(leaf.size for leaf in jax.tree.leaves(state.position))
        converged = (now.moves >= _ACCEPTED) & (level < now.last_level + (dim / 2) ** 0.5)
        finished = jnp.minimum(now.finished + now.averaging, len(self.sizes))
        following = now._replace(
            finished=finished,
            size=jnp.asarray(self.sizes)[jnp.minimum(finished, len(self.sizes) - 1)],
            step=0 * now.step,
            averaging=converged & ~now.averaging,
            moves=0 * now.moves,
            level=0 * level,
            last_level=jnp.where(now.averaging, -jnp.inf, level),
        )
        return select(now.step == self.steps, following, now)


def incremental(
    model: Model,
    sizes: Numbers | None = None,
    *,
    steps: int = 200,
    proposal: str | Function = "prior",
    scale: PyTree = 1.0,
    df: Scalar = 5.0,
    shuffle: int | None = 0,
) -> Incremental:
    """Runs to convergence at each data size, notes the Bayes estimate, and grows the data.

    A chain works in rounds. Once its log likelihood has stopped rising from one round to the
    next, and it is still moving, it averages one more round and goes on to the next size. The
    state's `progress.estimates[i]` holds that average if `i < progress.finished`.

    Args:
        sizes: Increasing numbers of rows. A size past the last row replicates the data. By
            default they double, from about 16 rows to 64 copies of all.
        steps: In one round. A size takes at least three rounds.
        proposal: As in `annealed`.
        scale: Of a local proposal when all rows count once. It shrinks as 1 / sqrt(size).
        shuffle: The seed that orders the rows, or None to keep their order.
    """
    model = as_model(model)
    if sizes is None:
        sizes = np.ceil(model.rows * 2.0 ** np.arange(-max(int(np.log2(model.rows / 16)), 0), 7))
    sizes = np.atleast_1d(constant("sizes", sizes, Domain(1, closed=("low",)), array=True))
    if sizes.ndim != 1 or (np.diff(sizes) <= 0).any():
        raise InputError("sizes must be a list of increasing numbers")
    return Incremental(
        model if shuffle is None else model.shuffled(count("shuffle", shuffle, least=0)),
        sizes,
        as_proposal(proposal, df, model.origin),
        scales("scale", scale),
        count("steps", steps, least=2 * _ACCEPTED),
    )
