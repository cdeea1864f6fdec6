"""The single-chain BEA (Algorithm 3.1): an independence sampler that proposes from the prior."""

from jax import Array

from jbea.bea._annealed import AnnealedModel
from jbea.core.constants import constant
from jbea.core.pytree import Scalar, pytree
from jbea.mcmc.metropolis import MetropolisState
from jbea.mcmc.proposals import Independent
from jbea.models.model import Model, as_model
from jbea.results import InputError


@pytree
class SingleChain(AnnealedModel):
    name = "single_chain"

    def coupled_step(
        self, first: MetropolisState, second: MetropolisState, key: Array
    ) -> tuple[MetropolisState, MetropolisState]:
        """Offers both chains the same point. They meet when both accept it."""
        return self.step(first, key), self.step(second, key)


def single_chain(model: Model, *, temperature: Scalar = 1.0) -> SingleChain:
    """Draws from the prior, and accepts with the likelihood ratio to the power 1 / temperature.

    Its distance from the posterior shrinks by the factor 1 - evidence / maximum likelihood in
    each step. So it suits only a posterior that is not much narrower than the prior.
    """
    if not as_model(model).prior.proper:
        raise InputError("single_chain proposes from the prior, so the prior must be proper")
    temperature = constant("temperature", temperature)
    return SingleChain(model, temperature, Independent(model.prior), 1.0, "likelihood")
