"""`jbea geometric-rate`."""

import jbea
from jbea.cli.output import answering
from jbea.cli.parsing import options as o
from jbea.results import Result


@answering
def geometric_rate(
    algorithm: o.Sampler, placing: o.Placing, run: o.Run, target: o.Target = None
) -> Result:
    """Bracket the factor by which each step of a sampler shrinks its distance from the target."""
    from jbea.cli.parsing import algorithms

    return jbea.geometric_rate(**algorithms.sampler(algorithm, target, placing), **vars(run))
