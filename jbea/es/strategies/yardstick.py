"""The (1+1)-ES with sigma proportional to the distance: the most that its adaptation could gain."""

from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from jbea.core.constants import POSITIVE, Domain, constant
from jbea.core.pytree import Scalar, pytree
from jbea.es.elitist import Elitist
from jbea.es.recombining import State, dimension


@pytree
class Yardstick(Elitist):
    name = "yardstick"
    domains: ClassVar[dict[str, Domain]] = {"step": POSITIVE}

    step: Scalar

    def tell(self, state: State, values: Array) -> State:
        mean, _ = self.survivor(state, values)
        return State(mean, self.step * jnp.sqrt(jnp.sum(mean**2)) / self.dim)


def yardstick(dim: int, *, step: Scalar = 1.224) -> Yardstick:
    """Holds sigma at step |X| / n. It knows that the optimum is 0, so it is no real algorithm.

    On the sphere, n CR tends to 0.20246 at the default step, which is the best for large n.
    """
    return Yardstick(dimension(dim), constant("step", step))
