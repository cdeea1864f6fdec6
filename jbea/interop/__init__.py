"""Strategies, samplers and models of other libraries. Each is imported only when it is used."""

from jbea.interop.blackjax_sampler import from_blackjax
from jbea.interop.evosax_algorithms import from_evosax
from jbea.interop.numpyro_model import from_numpyro

__all__ = ["from_blackjax", "from_evosax", "from_numpyro"]
