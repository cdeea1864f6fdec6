"""`from_evosax`: the adapter for each kind of evosax's algorithms."""

import jax
import numpy as np

from jbea.core.adapters.peers import FROM_EVOSAX, is_evosax
from jbea.core.adapters.probing import Foreign, fields_of
from jbea.core.pytree import is_float
from jbea.interop.evosax_adapter import class_names
from jbea.interop.evosax_population import EvosaxPopulation
from jbea.interop.evosax_strategy import Evosax
from jbea.results import InputError, PyTree

_KINDS: dict[str, type[Evosax | EvosaxPopulation]] = {
    "DistributionBasedAlgorithm": Evosax,
    "PopulationBasedAlgorithm": EvosaxPopulation,
}


def from_evosax(algorithm: PyTree, params: PyTree = None) -> Evosax | EvosaxPopulation:
    """Makes a strategy of an algorithm of evosax.

    The first step size is the analysis's `sigma` times evosax's own. A first population is normal
    about `start`, with that `sigma`. An objective takes points in the shape of `start`, by default
    a vector.

    Args:
        algorithm: An instance, such as `CMA_ES(population_size=10, solution=jnp.zeros(10))`.
        params: By default `algorithm.default_params`. Its numbers are the strategy's constants.

    >>> import jax.numpy as jnp
    >>> from evosax.algorithms import SNES
    >>> strategy = from_evosax(SNES(population_size=10, solution=jnp.zeros(5)))
    >>> list(strategy.constants())
    ['std_init', 'weights', 'lr_std_init']
    """
    name = type(algorithm).__name__
    if isinstance(algorithm, type) or not is_evosax(algorithm):
        raise InputError(f"from_evosax takes an instance of an algorithm, as in {FROM_EVOSAX}")
    if not (kinds := _KINDS.keys() & class_names(algorithm)):
        raise InputError(f"`{name}` is neither distribution-based nor population-based")
    defaults = algorithm.default_params
    params = defaults if params is None else params
    if not fields_of(defaults).keys() <= fields_of(params).keys() or isinstance(params, dict):
        raise InputError(f"params must be those of `{name}`: algorithm.default_params.replace(...)")
    params = jax.tree.map(lambda x: np.asarray(x, float)[()] if is_float(x) else x, params)
    return _KINDS[kinds.pop()](name, algorithm.num_dims, Foreign(algorithm), params)
