"""`jbea mixing`."""

from typing import Annotated

import jbea
from jbea.cli.output import answering
from jbea.cli.parsing import options as o
from jbea.results import Result


@answering
def mixing(
    algorithm: o.Sampler,
    placing: o.Placing,
    run: o.Run,
    target: o.Target = None,
    threshold: Annotated[
        float, o.flag("threshold", "D", "The distance that counts as mixed.")
    ] = 0.01,
    distance: Annotated[
        str | None, o.flag("distance", "NAME", "total-variation or wasserstein, to insist on one.")
    ] = None,
    lag: Annotated[
        int | None, o.flag("lag", "N", "Of the coupling; by default from the data.")
    ] = None,
    chains: o.Chains = None,
    steps: Annotated[int | None, o.flag("steps", "N", "After which to give up on a pair.")] = None,
    dtype: o.Dtype = "float64",
) -> Result:
    """Bound a sampler's distance from its target at each step, and find when it has mixed."""
    from jbea.cli.parsing import algorithms

    given = algorithms.sampler(algorithm, target, placing) | vars(run)
    return jbea.mixing(
        **given,
        threshold=threshold,
        distance=distance,
        lag=lag,
        chains=chains,
        steps=steps,
        dtype=dtype,
    )
