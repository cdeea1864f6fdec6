"""Samplers: proposals and couplings around the one Metropolis test."""

from jbea.core.border.naming import exported

# isort: off
# One line for each sampler. It makes the sampler public, and known to the command line.
from jbea.mcmc.samplers.random_walk import random_walk as random_walk

SAMPLERS = exported(globals(), "jbea.mcmc.samplers")
__all__ = list(SAMPLERS)
