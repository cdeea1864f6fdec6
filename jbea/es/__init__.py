"""Evolution strategies, the kernels that they make on an objective, and test functions."""

from jbea.core.adapters.naming import exported
from jbea.core.strategy import Strategy
from jbea.es.chains import chain
from jbea.es.normalization import normalized
from jbea.es.objectives import (
    ellipsoid,
    linear,
    noisy,
    p_norm,
    rastrigin,
    rosenbrock,
    sphere,
    star,
    transformed,
)
from jbea.es.selection import ranks

# isort: off
# One line for each strategy. It makes the strategy public, and known to the command line.
from jbea.es.strategies.xnes import xnes as xnes
from jbea.es.strategies.csa import csa as csa
from jbea.es.strategies.cma import cma as cma
from jbea.es.strategies.sep_cma import sep_cma as sep_cma
from jbea.es.strategies.two_point import two_point as two_point
from jbea.es.strategies.median_success import median_success as median_success
from jbea.es.strategies.self_adaptive import self_adaptive as self_adaptive
from jbea.es.strategies.one_plus_one import one_plus_one as one_plus_one
from jbea.es.strategies.emna import emna as emna
from jbea.es.strategies.cross_entropy import cross_entropy as cross_entropy
from jbea.es.strategies.yardstick import yardstick as yardstick
from jbea.es.strategies.differential_evolution import (
    differential_evolution as differential_evolution,
)
from jbea.es.strategies.particle_swarm import particle_swarm as particle_swarm

__all__ = ["Strategy", "chain", "ellipsoid", "linear", "noisy", "normalized", "p_norm", "ranks"]
__all__ += ["rastrigin", "rosenbrock", "sphere", "star", "transformed"]
STRATEGIES = exported(globals(), "jbea.es.strategies")
__all__ += list(STRATEGIES)
