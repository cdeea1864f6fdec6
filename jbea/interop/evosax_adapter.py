"""What the adapters of both kinds of evosax's algorithms share: constants, floors and ceilings."""

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from jbea.core.adapters.naming import Described
from jbea.core.adapters.probing import Foreign, fields_of
from jbea.core.constants import FRACTION, Constant, Parametrized, constants_in
from jbea.core.pytree import Scalar, is_float, pytree, replace, static
from jbea.core.strategy import PeerStrategy
from jbea.results import Document, InputError, PyTree

STEPS = {"std": 1, "sigma": 1}  # the names of the step size, whose power of the scale is 1
FRACTIONS = ("c_std", "c_c", "c_1", "c_mu", "crossover_rate")
FIXED = ("std_init", "std_min", "mu_eff", "chi_n", "h_inv")  # tuned only if named


def class_names(algorithm: object) -> list[str]:
    return [kind.__name__ for kind in type(algorithm).__mro__]


def scaled(state: PyTree, powers: dict[str, int], factor: Scalar) -> PyTree:
    fields = fields_of(state)
    return state.replace(**{n: fields[n] * factor**p for n, p in powers.items() if n in fields})


@pytree
class Adapter(Parametrized, Described, PeerStrategy):
    name: str = static()
    dim: int = static()
    algorithm: Foreign
    params: PyTree
    capped: bool = static(default=True)

    @property
    def described(self) -> Document:
        sizes = {"dim": self.dim, "population": self.algorithm.population_size}
        return {"name": self.name, "built_in": False} | sizes | fields_of(self.params)

    @property
    def _params(self) -> PyTree:
        params = jax.tree.map(lambda x: jnp.asarray(x) if is_float(x) else x, self.params)
        lifted = not self.capped and "std_max" in fields_of(params)
        return params.replace(std_max=jnp.inf) if lifted else params

    def _solution(self, vector: Array) -> PyTree:
        shape = jax.tree.map(lambda x: jnp.asarray(x, vector.dtype), self.algorithm.solution)
        return ravel_pytree(shape)[1](vector)

    def _check(self, mean: Array) -> None:
        if mean.size != self.dim:
            raise InputError(f"start has {mean.size} numbers, but the solution has {self.dim}")

    def constants(self) -> dict[str, Constant]:
        found = {}
        for each in constants_in(self.params, ("params",)):
            name = each.path[-1]
            if name in FRACTIONS and np.all((each.value > 0) & (each.value <= 1)):
                each = each._replace(domain=FRACTION)
            if is_float(each.value) and (name != "std_max" or self.capped):
                found[name] = each._replace(own=each.own and name not in FIXED)
        return found

    def _own_scales(self) -> list[str]:
        """Returns each further reason why the algorithm has a scale of its own, in words."""
        return []

    def obstacles(self) -> str:
        causes, floor = self._own_scales(), fields_of(self.params).get("std_min", 0)
        if "std_schedule" in vars(self.algorithm.wrapped):
            causes.insert(0, "its step size follows a schedule")
        if floor > 0:
            causes.append(f"its step size has the floor std_min = {floor:g}, which can be set to 0")
        return f"`{self.name}` has a scale of its own: {'; '.join(causes)}." if causes else ""

    def converging(self) -> Self:
        new: Self = replace(self, capped=False)
        return new

    def unaltered(self) -> Self:
        new: Self = replace(self, capped=True)
        return new

    def _clamps(self) -> list[str]:
        """Returns each further bound that a rate leaves out, in words."""
        return []

    def clamps(self) -> str:
        found = self._clamps()
        if (upper_bound := fields_of(self.params).get("std_max", np.inf)) < np.inf:
            found.append(f"a ceiling on its step size, std_max = {upper_bound:g}")
        listed = ", and ".join(found)
        return f"`{self.name}` has {listed}; a rate leaves that out." if found else ""
