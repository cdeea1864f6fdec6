"""The constants that maximize a rate or an expectation, by stochastic gradient ascent."""

import itertools
from collections.abc import Sequence
from dataclasses import field
from pathlib import Path
from typing import Protocol, runtime_checkable

import numpy as np

from jbea.analysis.density.bias import Bias
from jbea.analysis.driver.driver import Reading
from jbea.analysis.driver.sample_size import (
    PRECISION,
    SampleSize,
    as_sample_size,
    refuse_tracing,
    within,
)
from jbea.analysis.driver.survey import Average, survey
from jbea.analysis.rate.estimand import RateOf
from jbea.analysis.sensitivity.arguments import estimand_of
from jbea.analysis.sensitivity.differences import STEP, Chosen, choose
from jbea.core import limits
from jbea.core.adapters.functions import attributing_errors
from jbea.core.adapters.probing import unwrapped
from jbea.core.draws import Key, seed_of
from jbea.core.kernel import Kernel
from jbea.core.precision import DType, float_type
from jbea.core.strategy import Strategy
from jbea.core.streams import round_of
from jbea.engine.questions import question
from jbea.es.chains import Chain
from jbea.numerics.bijectors import IntervalBijector
from jbea.numerics.convergence import DRIFTING
from jbea.results import (
    UNSAVED,
    Estimate,
    Fault,
    InputError,
    Result,
    Status,
    count,
    mean_of,
    result,
)
from jbea.results.aliases import Document, Function, PyTree

CHAINS = 128
_LONGEST = 0.5  # step in any coordinate
_ROUGH = 0.003  # the precision of a value on the way: a thirtieth of a step's effect
_RISING = 0.1  # a relative slope that a 10% change of a constant would turn into 1%
_DISTANT = 1.5  # how far to look from an unstable start: a factor of 4.5
_WORSE = 0.01  # the share by which a side without a value counts as worse than any


@runtime_checkable
class Optimizer(Protocol):
    """As in optax."""

    @property
    def init(self) -> Function: ...

    @property
    def update(self) -> Function: ...


@result
class Tuning(Result):
    """Tuned constants, measured on fresh chains so that the choice does not flatter them.

    Attributes:
        constants: By name; None unless the status is `ok`.
        algorithm: The strategy or kernel with them.
        rate, mean: What was maximized, at those constants; the other is None.
        initial: The same at the constants given; None if they have no such number.
        gain: The difference of the two.
        history: The `constants` and a rough `value` at each iteration.
        bias: Of a sampler that is biased by design, at the tuned constants.
    """

    question = "tune"

    constants: Document | None = None
    algorithm: PyTree = field(default=None, metadata=UNSAVED)
    rate: Estimate | None = None
    mean: Estimate | None = None
    initial: Estimate | None = None
    gain: Estimate | None = None
    history: list[Document] = field(default_factory=list)
    bias: Bias | None = None


@question("tune", reduce=False)
def tune(
    algorithm: Strategy | Kernel,
    *problem: PyTree,
    key: Key,
    wrt: str | Sequence[str] | None = None,
    optimizer: Optimizer | None = None,
    iterations: int = 48,
    chains: int | None = None,
    steps: int | None = None,
    reduce: bool | None = None,
    max_burn_in: int | None = None,
    dtype: DType = None,
    checkpoint: str | Path | None = None,
    progress: bool | None = None,
    **options: PyTree,
) -> Tuning:
    """Maximizes `tune(strategy, f, ...)` or `tune(kernel, start, observable, ...)`.

    The observable `"ess_per_gradient"` aims at a sampler's efficiency, and `"mixing_time"` at the
    shortest such time. `"lyapunov_exponent"` aims at the least exponent, or with `moment=p` at
    the least of that moment, and `until=` at the shortest `hitting_time`.

    The optimizer works on the logarithms of positive constants and the logits of bounded ones,
    and is given the gradient relative to the value. A step that ends unstable is taken back.

    Args:
        wrt: As in `rate_gradient`, but a temperature is tuned only if it is named.
        optimizer: Any optax optimizer that needs only gradients; by default Adam, with a step
            that falls from 0.3 to 0.
        iterations: Of the optimizer. The result is the average of the last quarter.
        chains, steps: For each perturbed value in each iteration; by default 128 chains, for as
            long as a precision of 0.003 needs.
        reduce, options: The rest of the problem, as in `convergence_rate` or `expectation`.
    """
    import optax

    refuse_tracing("tune", "differentiable_rate", algorithm, problem, key)
    sample_size = as_sample_size(chains, steps, None, max_burn_in)
    iterations = count("iterations", iterations, most=limits.ITERATIONS)
    estimand = estimand_of(algorithm, *problem, reduce=reduce, **options)
    chosen, given = choose(estimand.kernel, wrt, skip="temperature")
    sample_size = estimand.filled(sample_size, CHAINS, dtype, 1 + 2 * given.size)
    settings = (
        estimand.settings()
        | sample_size._asdict()
        | {"seed": seed_of(key), "dtype": dtype and float_type(dtype)}
    )
    settings |= {"wrt": list(chosen.names), "iterations": iterations}
    settings["optimizer"] = "default" if optimizer is None else {"name": "the user's optimizer"}
    if optimizer is None:
        optimizer = optax.adam(optax.cosine_decay_schedule(0.3, iterations), b1=0.6, b2=0.9)
    if not isinstance(optimizer, Optimizer):
        raise InputError("optimizer must be an optax optimizer, such as optax.adam(0.1)")

    ascent = _Ascent(estimand, chosen, sample_size, key, dtype)
    u = ascent.footing(ascent.free(given))
    if not isinstance(u, np.ndarray):
        return Tuning(**u._asdict(), settings=settings)
    path, slopes = ascent.climb(u, optimizer, iterations)
    late = len(path) * 3 // 4
    final = SampleSize(estimand.chains or 1024, None, None, sample_size.max_burn_in)
    for u in (np.mean(path[late:], 0), *path[:-4:-1]):  # the average may be unstable
        x = ascent.bound(u)
        tuned, initial = ascent.read(np.array([x, given]), final, PRECISION, 1, reported=2)
        if not tuned.fault:
            break
    remarks = [estimand.remark(key)]
    known: Document = {"history": ascent.history, "settings": settings}
    if tuned.fault:
        return Tuning(**tuned.fault._asdict(), **known)

    if not initial.fault:
        if mean_of(estimand.sense * (tuned.samples - initial.samples)).interval[1] < 0:
            remarks.append("Tuning found nothing better than the constants given.")
            x, tuned = given, initial
        known.update(
            initial=mean_of(initial.samples), gain=mean_of(tuned.samples - initial.samples)
        )
    slope = mean_of(slopes[late:])
    rising = chosen.each(chosen.names)[
        np.abs(slope.value) > np.maximum(DRIFTING * slope.stderr, _RISING)
    ]
    if rising.size:
        remarks.append(
            f"The {estimand.name} still improves along {', '.join(dict.fromkeys(rising))}: the "
            "best lies further on, or at the edge of stability. Raise iterations."
        )
    kernel = chosen.grid(x[None]).kernel_at(estimand.kernel, 0)
    known[estimand.name] = mean_of(tuned.samples)
    return Tuning(
        constants=chosen.named(x),
        algorithm=unwrapped(
            kernel.strategy
            if isinstance(estimand, RateOf) and isinstance(kernel, Chain)
            else kernel.given()
        ),
        bias=tuned.bias,
        message=" ".join(filter(None, [*remarks, tuned.remark])),
        **known,
    )


class _Ascent:
    """Works in coordinates u that range over all real numbers."""

    def __init__(
        self, estimand: Average, chosen: Chosen, sample_size: SampleSize, key: Key, dtype: DType
    ) -> None:
        self.estimand, self.chosen = estimand, chosen
        self.sample_size, self.dtype = sample_size, dtype
        self.keys = (round_of(key, number) for number in itertools.count())
        self.bijector = IntervalBijector(*chosen.bounds, sinh=True)
        self.history: list[Document] = []

    def free(self, x: np.ndarray) -> np.ndarray:
        """A closed end would be infinitely far away, so a constant on one is moved inside."""
        low, high = self.chosen.bounds
        margin = np.where(np.isfinite(high - low), high - low, 0.1) / 10
        return np.asarray(self.bijector.unconstrain(x, margin))

    def bound(self, u: np.ndarray) -> np.ndarray:
        return np.asarray(self.bijector.constrain(np.clip(u, -30, 30)))

    def read(
        self,
        x: np.ndarray,
        sample_size: SampleSize,
        share: float,
        patience: float,
        reported: int = 0,
    ) -> list[Reading]:
        grid, key = self.chosen.grid(x), next(self.keys)
        return survey(
            self.estimand,
            grid,
            sample_size,
            within(share),
            key=key,
            dtype=self.dtype,
            patience=patience,
            reported=reported,
        )

    def around(self, u: np.ndarray, reach: float, patience: float) -> tuple[np.ndarray, np.ndarray]:
        """The centre, the points above it and those below it; NaN where there is no value."""
        points = u + reach * np.vstack([0 * u, np.eye(u.size), -np.eye(u.size)])
        readings = self.read(self.bound(points), self.sample_size, _ROUGH, patience)
        return points, self.estimand.sense * np.array(
            [np.nan if r.fault else r.samples.mean() for r in readings]
        )

    def footing(self, u: np.ndarray) -> np.ndarray | Fault:
        """The start if it has a value, else the best of some distant points, else the fault."""
        (reading,) = self.read(self.bound(u[None]), self.sample_size, 1, 1 / 4, reported=1)
        if not reading.fault:
            return u
        if reading.fault.status == Status.WRONG_TARGET:
            return reading.fault
        points, values = self.around(u, _DISTANT, 1 / 4)
        return reading.fault if np.isnan(values).all() else points[np.nanargmax(values)]

    def climb(
        self, u: np.ndarray, optimizer: Optimizer, iterations: int
    ) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """The stable points that were visited, and the relative slope at each."""
        with attributing_errors("the optimizer"):
            state = optimizer.init(u)
        path: list[np.ndarray] = []
        slopes: list[np.ndarray] = []
        safe, size = u, 1e-300
        for _ in range(iterations):
            values = self.around(u, STEP, 1 / 4 if not path else 1 / 32)[1]
            if np.isnan(values[0]):
                u = (u + safe) / 2
                continue
            constants, sense = self.chosen.named(self.bound(u)), self.estimand.sense
            self.history.append({"constants": constants, "value": sense * values[0]})
            size = max(size * (sense > 0), np.nanmax(np.abs(values)))  # a cost falls from its worst
            values = np.nan_to_num(values, nan=np.nanmin(values) - _WORSE * size)
            slope = np.subtract(*values[1:].reshape(2, -1)) / (2 * STEP * size)
            safe, path, slopes = u, [*path, u], [*slopes, slope]
            with attributing_errors("the optimizer"):
                update, state = optimizer.update(-slope, state, u)
            u = u + np.clip(np.nan_to_num(np.asarray(update, float)), -_LONGEST, _LONGEST)
        return path or [safe], slopes or [0 * safe]
