"""`jbea ergodicity`."""

import jbea
from jbea.cli.output import answering
from jbea.cli.parsing import options as o
from jbea.results import Result


@answering
def ergodicity(algorithm: o.Algorithm, problem: o.Either, run: o.Run) -> Result:
    """Gather evidence on whether a strategy or a sampler is geometrically ergodic."""
    from jbea.analysis.rates.problem import pose
    from jbea.cli.parsing import algorithms

    if "kernel" in (given := algorithms.either(algorithm, problem)):
        return jbea.ergodicity(**given, **vars(run))
    posed = pose(**given)
    return jbea.ergodicity(posed.kernel, posed.start, **vars(run))
