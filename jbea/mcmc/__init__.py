"""Samplers: proposals and couplings around the one Metropolis test."""

from jbea.core.adapters.naming import exported
from jbea.mcmc.combined import cycle, mixture
from jbea.mcmc.gibbs_sampler import gibbs
from jbea.mcmc.hastings import metropolis_hastings
from jbea.mcmc.warming.warm import warm_up

# isort: off
# One line for each sampler. It makes the sampler public, and known to the command line.
from jbea.mcmc.samplers.random_walk import random_walk as random_walk
from jbea.mcmc.samplers.mala import mala as mala
from jbea.mcmc.samplers.ula import ula as ula
from jbea.mcmc.samplers.barker import barker as barker
from jbea.mcmc.samplers.hmc import hmc as hmc

SAMPLERS = exported(globals(), "jbea.mcmc.samplers")
__all__ = ["cycle", "gibbs", "metropolis_hastings", "mixture", "warm_up"]
__all__ += SAMPLERS
