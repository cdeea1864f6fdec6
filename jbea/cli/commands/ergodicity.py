"""`jbea ergodicity`."""

import jbea
from jbea.cli.output import answering
from jbea.cli.parsing import options as o
from jbea.results import Result


@answering
def ergodicity(algorithm: o.Algorithm, problem: o.Either, run: o.Run) -> Result:
    """Gather evidence on whether a strategy or a sampler is geometrically ergodic."""
    from jbea.cli.parsing import algorithms

    return jbea.ergodicity(**algorithms.chain(algorithm, problem), **vars(run))
