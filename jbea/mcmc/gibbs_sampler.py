"""The Gibbs sampler: a cycle of a user's draws from conditional distributions."""

from jax import Array

from jbea.core.adapters.adoption import adopt
from jbea.core.adapters.kernels import kernel as function_kernel
from jbea.core.adapters.naming import Described, name_of
from jbea.core.adapters.probing import as_pytree
from jbea.core.kernel import FreeDensity, Kernel, Transition
from jbea.core.pytree import pytree
from jbea.mcmc.combined import Cycle, combine
from jbea.mcmc.metropolis import as_log_density
from jbea.results import Function, InputError, PyTree


@pytree
class Gibbs(Cycle):
    name = "gibbs"


@pytree
class _Update(Described):
    function: Function

    @property
    def name(self) -> str:
        return name_of(self.function)

    @property
    def described(self) -> Function:
        return self.function

    def __call__(self, position: PyTree, key: Array) -> PyTree:
        new = self.function(dict(position) if isinstance(position, dict) else position, key)
        return position | new if isinstance(position, dict) and isinstance(new, dict) else new


def gibbs(*updates: Function | Kernel, log_density: Function | None = None) -> Transition:
    """Makes a kernel that draws each block from its conditional distribution, in turn.

    Args:
        updates: Each is `update(position, key) -> position`, or a kernel. For a position that is a
            dict, an update need only return the entries that it has drawn.
        log_density: Of the joint distribution. `ergodicity` can say more with it.

    >>> import jax, jbea
    >>> def draw(name, other):
    ...     return lambda p, key: {name: 0.6 * p[other] + 0.8 * jax.random.normal(key)}
    >>> kernel = gibbs(draw("x", "y"), draw("y", "x"))
    >>> round(float(jbea.run(kernel, {"x": 0.0, "y": 0.0}, key=0).variance["position"]["x"]), 1)
    1.0
    """

    def as_step(update: PyTree) -> object:
        if adopt(update) is not None:
            return update
        return function_kernel(_Update(as_pytree(function_kernel(update).transition)))

    target = None if log_density is None else as_log_density(log_density)
    if target and isinstance(target.function, FreeDensity):
        raise InputError(
            "the log_density of gibbs must take the position that the updates take, and that of "
            "this model is in unconstrained coordinates: leave it out"
        )
    return combine(Gibbs, list(map(as_step, updates)), target)
