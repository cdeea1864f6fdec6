"""The annealed BEA (Algorithm 4.1): Metropolis steps while the temperature falls."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jbea.bea._on_model import OnModel
from jbea.core.adapters.functions import scalar_function
from jbea.core.constants import REAL, Numbers, constant
from jbea.core.proposal import Proposal
from jbea.core.pytree import Scalar, as_floats, pytree, static
from jbea.mcmc.metropolis import Metropolis, MetropolisState, decide, metropolis_state
from jbea.mcmc.proposals import Increments, as_proposal, matrix
from jbea.models.model import Model
from jbea.results import Function, InputError, PyTree, one_of
from jbea.smc.schedules import Schedule, as_schedule, logarithmic, value_at

TEMPERS = ("likelihood", "posterior")


@pytree
class Energies:
    """The energy of each of the states 0, 1, ..."""

    name = "table"

    values: Array

    def __call__(self, state: Array) -> Array:
        inside = (state >= 0) & (state < len(self.values))
        return jnp.where(inside, self.values[state], jnp.inf)


@pytree
class Annealed(Metropolis):
    """Annealing of an energy function. The state's `progress` counts the steps."""

    name = "annealed"

    target: PyTree
    temperature: Schedule
    proposal: Proposal
    scale: Schedule

    @property
    def label(self) -> str:
        return str(self.target.label)

    @property
    def homogeneous(self) -> bool:
        return not (callable(self.temperature) or callable(self.scale))

    def value(self, position: PyTree) -> Array:
        """Returns the part of the log density that the temperature divides."""
        return jnp.asarray(-self.target(position))

    def log_prior(self, position: PyTree, power: Scalar) -> PyTree:
        """Returns the rest of the log density, which an energy function has not."""
        return 0.0

    def log_density(self, position: PyTree) -> Array:
        power = 1 / value_at(self.temperature, jnp.int32(0))
        rest = self.log_prior(position, power)
        return jnp.where(rest > -jnp.inf, rest + power * self.value(position), -jnp.inf)

    def at_start(self, state: MetropolisState) -> Array:
        return self.log_density(state.position)

    def init(self, position: PyTree, key: Array) -> MetropolisState:
        position = as_floats(position) if isinstance(self.proposal, Increments) else position
        return metropolis_state(position, self.value(position), jnp.int32(0))

    def step(self, state: MetropolisState, key: Array) -> MetropolisState:
        power = 1 / value_at(self.temperature, state.progress)
        scale = value_at(self.scale, state.progress)
        proposed, other, threshold = self.proposal.propose(state.position, key, scale)
        other += self.log_prior(proposed, power) - self.log_prior(state.position, power)
        state = decide(state, proposed, self.value(proposed), power, other, threshold)
        return state._replace(progress=state.progress + 1)


@pytree
class AnnealedModel(OnModel, Annealed):
    """Annealing of a model, whose energy is minus its log likelihood."""

    temper: str = static()

    def value(self, position: PyTree) -> Array:
        return jnp.asarray(self.target.total(position))

    def log_prior(self, position: PyTree, power: Scalar) -> PyTree:
        return self.target.prior.log_prob(position) * (power if self.temper == "posterior" else 1)


def annealed(
    target: Model | Function | Numbers,
    temperature: Schedule | None = None,
    *,
    proposal: str | Function | Numbers | None = None,
    scale: PyTree = 1.0,
    df: Scalar = 5.0,
    temper: str = "likelihood",
) -> Annealed:
    """Accepts a proposal with probability min(1, exp(-dE / T_t)).

    Args:
        target: A `Model`, whose energy is minus its log likelihood; an energy function; or a
            vector of energies, for the finite space 0, 1, ...
        temperature: A schedule, by default `logarithmic(1)`. A number makes the kernel
            time-homogeneous.
        proposal: `"prior"` (as published; the default for a model), a local one of
            `random_walk`, or a symmetric function `(position, key) -> position`. On a finite
            space, a matrix of probabilities; by default uniform.
        scale: Of a local proposal: a number, a schedule, or shaped like the position.
        temper: `"likelihood"` leads to the maximum likelihood. `"posterior"` tempers the prior
            too (equation 21), and leads to the MAP.
    """
    temperature = as_schedule("temperature", logarithmic() if temperature is None else temperature)
    scale, temper = as_schedule("scale", scale, array=True), one_of("temper", temper, TEMPERS)
    if isinstance(target, Model):
        chosen = as_proposal("prior" if proposal is None else proposal, df, target.origin)
        return AnnealedModel(target, temperature, chosen, scale, temper)
    if callable(target):
        chosen = as_proposal("normal" if proposal is None else proposal, df, None)
        return Annealed(scalar_function(target, "energy"), temperature, chosen, scale)
    values = constant("target", target, REAL, array=True)
    if np.ndim(values) != 1:
        raise InputError("target must be a Model, an energy function, or a vector of energies")
    size = len(values)
    proposal = np.full((size, size), 1 / size) if proposal is None else proposal
    chosen = as_proposal(proposal, df, None) if callable(proposal) else matrix(proposal, size)
    return Annealed(scalar_function(Energies(values), "energy"), temperature, chosen, scale)
