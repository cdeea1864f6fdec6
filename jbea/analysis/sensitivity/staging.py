"""What the host does for a traced average: it checks the premises, and traces the ensembles."""

import jax
import numpy as np

from jbea.analysis.driver.survey import Average
from jbea.analysis.rate import growth
from jbea.analysis.rate.estimand import RateOf, premises
from jbea.analysis.rate.rescaled import RescaledRate
from jbea.analysis.rate.stalls import FewStall
from jbea.analysis.sensitivity.chosen import Chosen
from jbea.analysis.sensitivity.traced_average import TracedAverage
from jbea.core.constants import REAL, Domain
from jbea.core.precision import cast, working_in
from jbea.engine.starts import as_starts
from jbea.engine.traced import traced
from jbea.numerics.convergence import FEWEST
from jbea.results import InputError, PyTree

ONLY_CONSTANTS = (
    "only the key and the constants of the algorithm or its function may be traced: make any "
    "other traced value a field of a @jbea.pytree class, and do not close over it"
)


def is_traced(value: object) -> bool:
    return isinstance(value, jax.core.Tracer)


def stand_in(value: PyTree, domain: Domain) -> PyTree:
    """What the checks on the host take for a constant whose value is not known yet."""
    if not is_traced(value):
        value = np.asarray(value, float)
    elif np.isfinite(domain.high - domain.low):
        value = np.full(value.shape, (domain.low + domain.high) / 2)
    elif value.size > 1 and domain == REAL:  # such as the weights of a network
        value = 0.1 * np.random.default_rng(0).standard_normal(value.shape)
    else:
        value = np.full(value.shape, np.clip(1.0, domain.low + 1, domain.high - 1))
    return value if value.ndim else float(value)


def traced_average(
    estimand: Average,
    chosen: Chosen,
    values: PyTree,
    chains: int,
    steps: int,
    most: int,
    dtype: str,
    scattering: bool,
) -> TracedAverage:
    """For an estimand whose constants are `values`, or stand in for the traced ones."""
    if isinstance(estimand, RateOf):
        fault = premises(estimand)[0]
        # No host sees the states of a traced run, so the strategy is followed for as long now.
        if estimand.inspects and not fault:
            fault = estimand.departure_from_the_start(2 * steps)
        if fault:
            raise InputError(fault.message)
    with working_in(dtype):
        ensemble = traced(estimand.kernel, estimand.starts(chains), estimand.watch, dtype, values)
        if not set(range(len(values))) <= set(ensemble.slots):
            raise InputError(ONLY_CONSTANTS)
        on_slope, checks, rescaled = (
            None,
            tuple(estimand.checks()),
            isinstance(estimand, RescaledRate),
        )
        if isinstance(estimand, RateOf) and estimand.needs_growth:
            starts = as_starts(np.zeros(estimand.problem.dim), None, FEWEST)
            on_slope = traced(growth.slope_of(estimand.kernel), starts, None, dtype, values)
        checks += (FewStall(0.0),) if rescaled else ()  # no further steps can tell which are next
        observed = "fall" if rescaled else "log_eta" if isinstance(estimand, RateOf) else "value"
        varied = None
        if scattering:
            point = chosen.grid(np.concatenate([np.ravel(value) for value in values])[None])
            parts = point.varied(estimand.kernel, estimand.starts(ensemble.chains), estimand.watch)
            varied = traced(*parts, None, dtype, ())
        found: TracedAverage = cast(
            TracedAverage(ensemble, on_slope, varied, observed, checks, steps, most, chosen), dtype
        )
    return found
