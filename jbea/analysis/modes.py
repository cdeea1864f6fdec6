"""The modes of a kernel's density, which its chains may never reach from their start."""

from typing import NamedTuple

import jax
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from jbea.analysis.pilot import Pilot
from jbea.core.pytree import Bound
from jbea.inference.modes.density import Density
from jbea.inference.modes.search import Known, find_modes
from jbea.numerics.preconditioning import covariance_root
from jbea.results import Arrays, Function, PyTree

_WIDE, _WIDEST = 2048, 30  # points about the start, up to so many times as spread as the chains
_NOTICED = 0.01  # of the mass
_DRAWS = 64  # of each mode


class Modes(NamedTuple):
    """`draws` has the axes (mode, draw, coordinate). With only one mode, it is empty."""

    draws: np.ndarray
    lacks: float  # about what share of the mass the chains from the start have not reached

    @property
    def remark(self) -> str:
        if self.lacks < _NOTICED:
            return ""
        return (
            f"A search of the density finds about {self.lacks:.0%} of its mass in modes that the "
            "chains from this start had not reached."
        )


def _of_vector(given: tuple[Function, PyTree], x: Array) -> Array:
    return jax.numpy.asarray(given[0](ravel_pytree(given[1])[1](x)))


def modes_of(
    log_density: Function,
    like: PyTree,
    pilot: Pilot,
    start: np.ndarray,
    random: np.random.Generator,
) -> Arrays:
    """Returns the fields of `Modes`, as a checkpoint stores them."""
    cloud, spread, dim = pilot.cloud, pilot.spread, len(start)
    none = {"draws": np.empty((0, _DRAWS, dim)), "lacks": np.zeros(())}
    density = Density(Bound(_of_vector, (log_density, like)), start, scale=spread)
    gradients = np.nan_to_num(density.with_gradient(cloud)[1], posinf=0, neginf=0)
    varied = (cloud != cloud[0]).mean(0).min() > 1 / 2
    root = covariance_root(cloud, gradients, dense=True) if varied else np.diag(spread)
    reach = np.hypot(spread, pilot.centre - start) * _WIDEST ** random.random((_WIDE, 1))
    wide = start + reach * random.standard_normal((_WIDE, dim))
    peaks = find_modes(density, Known(cloud, root, wide, start[None], None), random).peaks
    total = np.logaddexp.reduce([peak.log_mass for peak in peaks])
    lacks = sum(peak.lacking(cloud, total) for peak in peaks)
    if len(peaks) < 2 and not lacks:
        return none
    return {"draws": np.array([peak.draws[:_DRAWS] for peak in peaks]), "lacks": np.array(lacks)}
