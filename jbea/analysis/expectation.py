"""The mean of an observable under a kernel's stationary distribution."""

from pathlib import Path

from jbea.analysis.density.bias import Bias
from jbea.analysis.driver.sample_size import (
    PRECISION,
    about_precision,
    as_sample_size,
    refuse_tracing,
    within,
)
from jbea.analysis.driver.survey import survey
from jbea.analysis.mean import Observable
from jbea.analysis.sensitivity.measures import measure_of
from jbea.core.draws import Key, seed_of
from jbea.core.kernel import Kernel
from jbea.core.precision import DType
from jbea.engine.progress import showing
from jbea.engine.questions import question
from jbea.engine.varying import Grid
from jbea.results import Estimate, PyTree, Result, mean_of, result

CHAINS = 1024


@result
class Expectation(Result):
    """A stationary mean. A mode that no chain reaches from its start cannot be seen.

    Attributes:
        mean: None unless the status is `ok`.
        burn_in: The steps that were discarded.
        bias: Of a sampler that is biased by design. The mean is that of its own distribution.
    """

    question = "expectation"

    mean: Estimate | None = None
    burn_in: int | None = None
    bias: Bias | None = None


@question("expectation")
def expectation(
    kernel: Kernel,
    start: PyTree = None,
    observable: Observable = "position",
    *,
    key: Key,
    chains: int | None = None,
    steps: int | None = None,
    precision: float | None = None,
    starts: PyTree = None,
    max_burn_in: int | None = None,
    dtype: DType = None,
    time_limit: float | None = None,
    checkpoint: str | Path | None = None,
    progress: bool | None = None,
) -> Expectation:
    """Averages an observable over chains that have settled.

    Args:
        kernel: Any time-homogeneous kernel.
        start, starts: As in `jbea.run`.
        observable: The name of a field of the state, such as `"accepted"` or `"squared_jump"`,
            or a function of the position. A function that a position will not do for, such as
            `lambda state: state.accepted`, is given the state. `"ess_per_gradient"` and
            `"mixing_time"` measure the kernel itself.
        chains: By default 1,024, or more on an accelerator.
        steps, precision, max_burn_in, dtype: As in `convergence_rate`.

    >>> from jbea import bea
    >>> walk = bea.random_walk(bea.normal_target, 2.0)
    >>> round(expectation(walk, 0.0, "accepted", key=0).mean.value, 2)
    0.5
    """
    refuse_tracing("expectation", "differentiable_expectation", kernel, start, observable, key)
    sample_size = as_sample_size(chains, steps, precision, max_burn_in)
    estimand = measure_of(kernel, start, observable, starts, single=False)
    sample_size = estimand.filled(sample_size, CHAINS, dtype)
    with showing(progress):
        goal = within(sample_size.precision or PRECISION)
        # A mean near 0 reaches no relative precision, so the default budget is small.
        (reading,) = survey(
            estimand, Grid(), sample_size, goal, key=key, dtype=dtype, patience=1 / 8
        )
    settings = estimand.settings() | sample_size._asdict() | {"seed": seed_of(key)}
    if reading.fault:
        return Expectation(**reading.fault._asdict(), settings=settings)
    missed = sample_size.precision and goal({0: reading.samples}) > 1
    return Expectation(
        mean=mean_of(reading.samples),
        burn_in=reading.burn_in,
        bias=reading.bias,
        message=f"{about_precision('steps') if missed else ''} {reading.remark}".strip(),
        settings=settings | {"steps": reading.steps, "dtype": reading.dtype},
    )
