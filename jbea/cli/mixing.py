"""`jbea mixing`."""

from typing import Annotated

from typer import Argument

from jbea.cli import options as o
from jbea.cli.output import answer
from jbea.results.result import Result


def mixing(
    algorithm: Annotated[
        str, Argument(metavar="ALGORITHM", help="random-walk, single-chain, or FILE.py:NAME.")
    ],
    target: o.Target = None,
    dim: o.Dim = None,
    constants: o.Set = None,
    start: o.Start = None,
    threshold: Annotated[
        float, o.flag("threshold", "TV", "The distance that counts as mixed.")
    ] = 0.01,
    lag: Annotated[
        int | None, o.flag("lag", "N", "Of the coupling; by default from the data.")
    ] = None,
    chains: o.Chains = None,
    steps: Annotated[int | None, o.flag("steps", "N", "After which to give up on a pair.")] = None,
    dtype: o.Dtype = "float64",
    checkpoint: o.Checkpoint = None,
    seed: o.Seed = 0,
    as_json: o.Json = False,
    plot: o.Plot = None,
) -> None:
    """Bound a sampler's distance from its target at each step, and find when it has mixed."""

    def compute() -> Result:
        import jbea
        from jbea.cli import catalogue

        found = catalogue.find(algorithm, "algorithm", catalogue.SAMPLERS)
        return jbea.mixing(
            *catalogue.sampler(found, algorithm, target, dim, constants, start),
            key=seed,
            threshold=threshold,
            lag=lag,
            chains=chains,
            steps=steps,
            dtype=dtype,
            checkpoint=checkpoint,
        )

    answer(compute, as_json, plot)
