"""`jbea rate`."""

import jbea
from jbea.cli.output import answering
from jbea.cli.parsing import options as o
from jbea.results import Result


@answering
def rate(
    algorithm: o.Strategy,
    problem: o.Problem,
    simplifying: o.Simplifying,
    measuring: o.Measuring,
    precision: o.Precision = None,
) -> Result:
    """Measure the convergence rate of an evolution strategy."""
    from jbea.cli.parsing import algorithms

    given = algorithms.strategy(algorithm, problem)
    given |= simplifying.given(given)
    return jbea.convergence_rate(**given, precision=precision, **vars(measuring))
