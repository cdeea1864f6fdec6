"""A population on a thin support: it varies in free coordinates, and its state holds parameters."""

import jax
from jax import Array

from jbea.core.pytree import pytree
from jbea.models.supports import Chart
from jbea.results import Function, PyTree
from jbea.smc.population import Canonical, Population


@pytree
class Charted(Canonical):
    """Its `model` is the freed one."""

    chart: Chart | None = None

    def draw_start(self, key: Array) -> PyTree:
        assert self.chart
        return self.chart.natural(super().draw_start(key))

    def init(self, position: PyTree, key: Array) -> Population:
        assert self.chart
        return _mapped(self.chart.natural, super().init(self.chart.free(position), key))

    def step(self, state: Population, key: Array) -> Population:
        assert self.chart
        return _mapped(self.chart.natural, super().step(_mapped(self.chart.free, state), key))


def _mapped(function: Function, state: Population) -> Population:
    everyone = jax.vmap(function)(state.population)
    return state._replace(position=function(state.position), population=everyone)
