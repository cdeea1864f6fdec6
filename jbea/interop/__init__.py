"""Samplers and models of other libraries. None of those is imported until it is used."""

from jbea.interop.blackjax_sampler import from_blackjax
from jbea.interop.numpyro_model import from_numpyro

__all__ = ["from_blackjax", "from_numpyro"]
