"""`jbea tune`."""

from typing import Annotated

import jbea
from jbea.cli.output import answering
from jbea.cli.parsing import options as o
from jbea.results import Result


@answering
def tune(
    algorithm: o.Algorithm,
    study: o.Study,
    simplifying: o.Simplifying,
    measuring: o.Measuring,
    wrt: o.Wrt = None,
    iterations: Annotated[int, o.flag("iterations", "N", "Steps of the ascent.")] = 48,
) -> Result:
    """Find the constants that maximize a rate, or a sampler's mean."""
    from jbea.cli.parsing import algorithms

    (made, given), wrt = algorithms.studied(algorithm, study), wrt and wrt.replace("-", "_")
    given |= simplifying.given(given)
    return jbea.tune(made, wrt=wrt, iterations=iterations, **given, **vars(measuring))
