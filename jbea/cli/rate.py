"""`jbea rate`."""

from jbea.cli import options as o
from jbea.cli.output import answer
from jbea.results.result import Result


def rate(
    algorithm: o.Strategy,
    function: o.Function = None,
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
    """Measure the convergence rate of an evolution strategy."""

    def compute() -> Result:
        from jbea.analysis.rate import convergence_rate
        from jbea.cli import catalogue

        found = catalogue.find(algorithm, "algorithm", catalogue.STRATEGIES)
        return convergence_rate(
            **catalogue.problem(found, algorithm, function, dim, constants, start, sigma, optimum),
            key=seed,
            chains=chains,
            steps=steps,
            precision=precision,
            max_burn_in=max_burn_in,
            dtype=dtype,
            checkpoint=checkpoint,
        )

    answer(compute, as_json, plot)
