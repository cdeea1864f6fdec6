"""`jbea geometric-rate`."""

import jbea
from jbea.cli.output import answering
from jbea.cli.parsing import options as o
from jbea.results import Result


@answering
def geometric_rate(algorithm: o.Algorithm, problem: o.Either, run: o.Run) -> Result:
    """Bracket the factor by which each step shrinks a chain's distance from its stationary law."""
    from jbea.cli.parsing import algorithms

    return jbea.geometric_rate(**algorithms.chain(algorithm, problem), **vars(run))
