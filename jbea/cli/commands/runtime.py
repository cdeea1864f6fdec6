"""`jbea runtime`."""

import jbea
from jbea.cli.output import answering
from jbea.cli.parsing import options as o
from jbea.results import Result


@answering
def runtime(
    algorithm: o.Strategy,
    problem: o.Objective,
    run: o.Run,
    targets: o.Targets = None,
    budget: o.Budget = None,
    noise_free: o.NoiseFree = None,
    chains: o.Chains = None,
    dtype: o.Dtype = None,
) -> Result:
    """Count the evaluations that a strategy needs to reach values of any function."""
    from jbea.cli.parsing import algorithms

    given = algorithms.strategy(algorithm, problem) | algorithms.racing(targets, budget, noise_free)
    return jbea.runtime(**given, chains=chains, dtype=dtype, **vars(run))
