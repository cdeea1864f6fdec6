"""`jbea gradient`."""

from jbea.cli import options as o
from jbea.cli.output import answer
from jbea.results.result import Result


def gradient(
    algorithm: o.Algorithm,
    wrt: o.Wrt = None,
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
    precision: o.Precision = None,
    max_burn_in: o.MaxBurnIn = None,
    dtype: o.Dtype = None,
    checkpoint: o.Checkpoint = None,
    seed: o.Seed = 0,
    as_json: o.Json = False,
    plot: o.Plot = None,
) -> None:
    """Measure the derivative of a rate, or of a sampler's mean, in the algorithm's constants."""
    flags = dict(locals())

    def compute() -> Result:
        import jbea
        from jbea.cli.subjects import study

        made, given = study(flags)
        measure = jbea.rate_gradient if "f" in given else jbea.expectation_gradient
        return measure(made, wrt=wrt and wrt.replace("-", "_"), precision=precision, **given)

    answer(compute, as_json, plot)
