"""What the single chains on a model share."""

import jax.numpy as jnp
from jax import Array

from jbea.mcmc.metropolis import Metropolis, MetropolisState
from jbea.models.model import Model
from jbea.results import PyTree


class OnModel(Metropolis):
    target: Model

    @property
    def label(self) -> str:
        return f"the model `{self.target.name}`"

    def draw_start(self, key: Array) -> PyTree:
        return self.target.origin.sample(key)

    def refusals(self, state: MetropolisState) -> dict[str, Array]:
        """Allows a start of likelihood 0, which a draw from the prior may well have."""
        prior = self.target.prior.log_prob(state.position)
        return {
            f"{self.label} is NaN at the start": jnp.isnan(state.log_density),
            "the prior gives zero density at the start": prior == -jnp.inf,
        }
