"""A sampler that steps in unconstrained coordinates, and shows the parameters themselves."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from jbea.core.adapters.functions import ScalarFunction
from jbea.core.adapters.naming import Described, name_of
from jbea.core.adapters.probing import Route
from jbea.core.constants import Constant
from jbea.core.kernel import FreeDensity, Info, Transition
from jbea.core.pytree import Bound, as_floats, pytree, replace
from jbea.engine.batching.once import probe
from jbea.engine.starts import Starts
from jbea.results import Function, InputError, PyTree

_OUTSIDE = "a site starts outside the support of its prior, or on its edge"


class ConstrainedState(NamedTuple):
    position: PyTree
    accepted: Array
    squared_jump: Array  # in the free coordinates
    free: PyTree  # the sampler's own state

    @property
    def derived(self) -> PyTree:
        """The values that only follow from the others, such as NumPyro's deterministic sites."""
        return {name: x for name, x in self.position.items() if name not in self.free.position}


@pytree
class Constrained(Transition[ConstrainedState], Described):
    kernel: Transition
    chart: FreeDensity

    @property
    def name(self) -> str:
        return name_of(self.kernel)

    @property
    def described(self) -> Transition:
        return self.kernel

    def _with_parameters(self, state: PyTree) -> ConstrainedState:
        position = self.chart.natural(self.kernel.position(state))
        return ConstrainedState(position, state.accepted, state.squared_jump, state)

    def init(self, position: PyTree, key: Array) -> ConstrainedState:
        return self._with_parameters(self.kernel.init(self.chart.free(as_floats(position)), key))

    def step(self, state: ConstrainedState, key: Array) -> ConstrainedState:
        return self._with_parameters(self.kernel.step(state.free, key))

    def position(self, state: ConstrainedState) -> PyTree:
        return state.position

    def info(self, state: ConstrainedState) -> Info:
        return self.kernel.info(state.free)

    def observe(self, state: ConstrainedState) -> PyTree:
        return self.kernel.observe(state.free) | {"position": state.position}

    def refusals(self, state: ConstrainedState) -> dict[str, Array]:
        inside = jnp.isfinite(ravel_pytree(self.kernel.position(state.free))[0]).all()
        return self.kernel.refusals(state.free) | {_OUTSIDE: ~inside}

    @property
    def biased(self) -> bool:
        return self.kernel.biased

    def draw_start(self, key: Array) -> PyTree:
        return self.chart.natural(self.chart.draw_start(key))

    def draw_latent(self, key: Array) -> PyTree:
        """Returns a random start, without the values that follow from the others."""
        free = self.chart.draw_start(key)
        return {name: value for name, value in self.chart.natural(free).items() if name in free}

    def constants(self) -> dict[str, Constant]:
        return {name: each.under("kernel") for name, each in self.kernel.constants().items()}

    def with_constants(self, paths: Sequence[Route], values: Sequence[PyTree]) -> Self:
        new: Self = replace(self, kernel=self.kernel.with_constants([p[1:] for p in paths], values))
        return new

    def freed(self, starts: Starts) -> Starts:
        """Returns the same starts in free coordinates, for the sampler inside."""
        if starts.draw is not None:
            return starts._replace(draw=Bound(_free_draw, (self.chart, starts.draw)))
        if starts.points is not None:
            return starts._replace(points=_inside(_free_points(self.chart, starts.points)))
        return starts._replace(point=_inside(_free_point(self.chart, starts.point)))


def _inside(free: PyTree) -> PyTree:
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(free)):
        raise InputError(_OUTSIDE)
    return free


def _free_draw(given: tuple[FreeDensity, Function], key: Array) -> PyTree:
    return given[0].free(as_floats(given[1](key)))


@probe
def _free_point(chart: FreeDensity, point: PyTree) -> PyTree:
    return chart.free(as_floats(point))


@probe
def _free_points(chart: FreeDensity, points: PyTree) -> PyTree:
    return jax.vmap(chart.free)(as_floats(points))


def constrained(kernel: Transition, target: ScalarFunction) -> Transition:
    """Returns `kernel`, wrapped in `Constrained` if its target is in free coordinates."""
    chart = target.function
    return Constrained(kernel, chart) if isinstance(chart, FreeDensity) else kernel
