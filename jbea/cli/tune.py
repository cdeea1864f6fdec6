"""`jbea tune`."""

from typing import Annotated

from jbea.cli import options as o
from jbea.cli.output import answer
from jbea.results.result import Result


def tune(
    algorithm: o.Algorithm,
    wrt: o.Wrt = None,
    iterations: Annotated[int, o.flag("iterations", "N", "Steps of the ascent.")] = 48,
    function: o.Function = None,
    target: o.Target = None,
    observable: o.Observable = None,
    dim: o.Dim = None,
    constants: o.Set = None,
    start: o.Start = None,
    sigma: o.Sigma = 1.0,
    optimum: o.Optimum = "0",
    chains: o.Chains = None,
    steps: o.Steps = None,
    max_burn_in: o.MaxBurnIn = None,
    dtype: o.Dtype = None,
    checkpoint: o.Checkpoint = None,
    seed: o.Seed = 0,
    as_json: o.Json = False,
    plot: o.Plot = None,
) -> None:
    """Find the constants that maximize a rate, or a sampler's mean."""
    flags = dict(locals())

    def compute() -> Result:
        import jbea
        from jbea.cli.subjects import study

        made, given = study(flags)
        return jbea.tune(made, wrt=wrt and wrt.replace("-", "_"), iterations=iterations, **given)

    answer(compute, as_json, plot)
