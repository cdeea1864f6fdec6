"""`jbea gradient`."""

from collections.abc import Callable

import jbea
from jbea.cli.output import answering
from jbea.cli.parsing import options as o
from jbea.results import Result


@answering
def gradient(
    algorithm: o.Algorithm,
    study: o.Study,
    simplifying: o.Simplifying,
    measuring: o.Measuring,
    wrt: o.Wrt = None,
    precision: o.Precision = None,
) -> Result:
    """Measure the derivative of a rate, or of a sampler's mean, in the algorithm's constants."""
    from jbea.cli.parsing import algorithms

    made, given = algorithms.studied(algorithm, study)
    given |= simplifying.given(given)
    measure: Callable[..., Result] = (
        jbea.rate_gradient if "f" in given else jbea.expectation_gradient
    )
    wrt = wrt and wrt.replace("-", "_")
    return measure(made, wrt=wrt, precision=precision, **given, **vars(measuring))
