"""`jbea ergodicity`."""

from jbea.cli import options as o
from jbea.cli.output import answer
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
    checkpoint: o.Checkpoint = None,
    seed: o.Seed = 0,
    as_json: o.Json = False,
    plot: o.Plot = None,
) -> None:
    """Gather evidence on whether a strategy or a sampler is geometrically ergodic."""
    flags = dict(locals())

    def compute() -> Result:
        import jbea
        from jbea.analysis.problem import pose
        from jbea.cli.subjects import subject

        given = subject(flags)
        if "kernel" in given:
            return jbea.ergodicity(**given, key=seed, checkpoint=checkpoint)
        problem = pose(**given)
        return jbea.ergodicity(problem.kernel, problem.start, key=seed, checkpoint=checkpoint)

    answer(compute, as_json, plot)
