"""`jbea ergodicity`."""

from jbea.cli import options as o
from jbea.cli.output import answer
from jbea.results.errors import InputError
from jbea.results.result import Result


def ergodicity(
    algorithm: o.Algorithm,
    function: o.Function = None,
    target: o.Target = None,
    dim: o.Dim = None,
    constants: o.Set = None,
    start: o.Start = None,
    sigma: o.Sigma = 1.0,
    optimum: o.Optimum = "0",
    seed: o.Seed = 0,
    as_json: o.Json = False,
    plot: o.Plot = None,
) -> None:
    """Gather evidence on whether a strategy or a sampler is geometrically ergodic."""

    def compute() -> Result:
        import jbea
        from jbea.analysis.problem import pose
        from jbea.cli import catalogue

        found = catalogue.find(algorithm, "algorithm", catalogue.STRATEGIES | catalogue.SAMPLERS)
        if not catalogue.is_strategy(found, algorithm, dim, constants):
            if function is not None:
                raise InputError(f"{algorithm} is no strategy, so it takes no --function")
            kernel, position = catalogue.sampler(found, algorithm, target, dim, constants, start)
            return jbea.ergodicity(kernel, position, key=seed)
        if target is not None:
            raise InputError(f"{algorithm} is a strategy, so it takes --function and no --target")
        given = catalogue.problem(found, algorithm, function, dim, constants, start, sigma, optimum)
        problem = pose(**given)
        return jbea.ergodicity(problem.kernel, problem.start, key=seed)

    answer(compute, as_json, plot)
