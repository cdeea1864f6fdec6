"""The commands that ask how a chain forgets its start."""

from typing import Annotated

import jbea
from jbea.cli.output import answering
from jbea.cli.parsing import options as o
from jbea.results import Result


@answering
def ergodicity(algorithm: o.Algorithm, flags: o.Either, run: o.Run) -> Result:
    """Gather evidence on whether a strategy or a sampler is geometrically ergodic."""
    from jbea.cli.parsing import problems

    chain = problems.either(algorithm, flags, run.key).chain()
    return jbea.ergodicity(chain.algorithm, chain.start, **vars(run))


@answering
def geometric_rate(algorithm: o.Algorithm, flags: o.Either, run: o.Run) -> Result:
    """Bracket the factor by which each step shrinks a chain's distance from its stationary law."""
    from jbea.cli.parsing import problems

    chain = problems.either(algorithm, flags, run.key).chain()
    return jbea.geometric_rate(chain.algorithm, chain.start, **vars(run))


@answering
def check_target(algorithm: o.Sampler, flags: o.Sampling, run: o.Run) -> Result:
    """Test whether a sampler keeps its target, and measure its bias."""
    from jbea.cli.parsing import problems

    chain = problems.sampler(algorithm, flags, run.key)
    return jbea.check_target(chain.algorithm, chain.start, **vars(run))


@answering
def mixing(
    algorithm: o.Sampler,
    flags: o.Sampling,
    run: o.Run,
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
    from jbea.cli.parsing import problems

    chain = problems.sampler(algorithm, flags, run.key)
    return jbea.mixing(
        chain.algorithm,
        chain.start,
        threshold=threshold,
        distance=distance,
        lag=lag,
        chains=chains,
        steps=steps,
        dtype=dtype,
        **vars(run),
    )
