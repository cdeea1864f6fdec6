"""The commands that ask how a chain forgets its start, how it grows, and when it hits a set."""

from typing import Annotated

from typer import Option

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


@answering
def lyapunov_exponent(
    algorithm: o.AnyKernel,
    flags: o.Running,
    measuring: o.Measuring,
    moments: Annotated[
        str | None, o.flag("moments", "P,Q", "The orders of the moments to measure too.")
    ] = None,
    tail: Annotated[bool, Option("--tail/--no-tail", help="Search for the tail index.")] = True,
    starts: o.Starts = None,
    precision: o.Precision = None,
) -> Result:
    """Measure how fast the state of a kernel grows or shrinks, and how fast its moments do."""
    from jbea.cli.parsing import problems, values

    chain = problems.plain(algorithm, problems.away_from_0(flags, starts), measuring.key)
    chain = chain.started(flags, starts)
    orders = values.point(moments, "--moments")
    return jbea.lyapunov_exponent(
        chain.algorithm,
        moments=() if orders is None else orders,
        tail=tail,
        precision=precision,
        **chain.keywords() | vars(measuring),
    )


@answering
def hitting_time(
    algorithm: o.AnyKernel,
    until: Annotated[str, o.flag("until", "FILE.py:NAME", o.UNTIL)],
    flags: o.Running,
    run: o.Run,
    starts: o.Starts = None,
    max_steps: o.MaxSteps = None,
    chains: o.Chains = None,
    precision: o.Precision = None,
    dtype: o.Dtype = None,
) -> Result:
    """Count the steps that a kernel takes until a condition first holds."""
    from jbea.cli.parsing import problems

    chain = problems.plain(algorithm, flags, run.key).started(flags, starts)
    return jbea.hitting_time(
        chain.algorithm,
        until=problems.condition(until),
        max_steps=max_steps,
        chains=chains,
        precision=precision,
        dtype=dtype,
        **chain.keywords() | vars(run),
    )
