"""Does the step size grow on a linear function? Far from an optimum, every smooth one is."""

import jax
import jax.numpy as jnp
import numpy as np

from jbea.analysis.driver.driver import Driver
from jbea.analysis.driver.estimand import Estimand
from jbea.analysis.driver.sample_size import Doubling
from jbea.analysis.rate.invariance import counterexamples_of
from jbea.analysis.rate.problem import Problem, dim_of
from jbea.core.adapters.adoption import as_strategy
from jbea.core.adapters.functions import noise_of
from jbea.core.adapters.naming import describe, name_of
from jbea.core.draws import Key, seed_of
from jbea.core.pytree import pytree
from jbea.core.strategy import Strategy
from jbea.core.tracing import public
from jbea.engine.ahead_of_time import compile_ahead
from jbea.engine.ensemble import Ensemble
from jbea.engine.starts import Starts, as_starts
from jbea.engine.varying import Grid
from jbea.engine.window import Window
from jbea.es.chains import ChainState, as_objective
from jbea.es.normalization import normalized
from jbea.es.normalized_chain import Normalized
from jbea.es.objectives import linear, noisy
from jbea.es.rescaled_chain import Rescaled, RescaledSlope
from jbea.es.scaling.counterexamples import explain_field
from jbea.numerics.bisection import bisect
from jbea.numerics.convergence import CALM
from jbea.numerics.effective_size import kish_ess
from jbea.results import Estimate, Fault, Result, Status, count, mean_of, result, score, with_error
from jbea.results.aliases import Function, PyTree

THRESHOLD = 4  # standard errors by which E[ln eta] must exceed 0
_CHAINS, _SHORTEST, _LONGEST = 256, 32, 4096
_LONGEST_EACH = 4  # generations for each dimension, if that is more: ln eta falls like 1 / n
_SERIES = 512  # generations from which the exponent is measured
PINNED = 1e-10  # a variance of ln|Z| this small is rounding
_INDEPENDENT = 0.03  # the correlation of successive products of eta that is taken for none
_LEAST_KISH_ESS = 300  # draws that must share a mean of exponentials, for it to be trusted
FROM_NEARBY = "Its spread does not grow on a linear function, so from a far start it stalls."
_BROKEN = (
    "On a linear function the step gave NaN or overflowed. A covariance degenerates there, unless "
    "the strategy has a method `isotropic` that makes it round."
)


@pytree
class Slope(Normalized):
    """A strategy on a linear function. The mean returns to 0, so that it never loses digits."""

    sloping = True

    def step(self, state: ChainState, key: jax.Array) -> ChainState:
        if remembered := state.remembered:
            state = state._replace(remembered=remembered.moved(lambda x: x - state.position[None]))
        if rounded := self.rule.isotropic:
            state = state._replace(search=rounded(state.search))
        return super().step(state._replace(position=jnp.zeros_like(state.position)), key)

    def observe(self, state: ChainState) -> PyTree:
        return state.log_eta


def slope(strategy: object, f: Function = linear, *, reduced: bool = False) -> Slope:
    return Slope(as_strategy(strategy).given(), as_objective(f), 1.0, 0.0, 1.0, reduced)


def slope_of(kernel: Normalized, f: Function = linear) -> Normalized:
    """Returns the chain of the same strategy on `f`, which is linear or pure noise."""
    if not isinstance(kernel, Rescaled):
        return slope(kernel.strategy, f, reduced=kernel.reduced)
    degree = None if kernel.degrees.ranks else float(f is linear)
    parts = kernel.strategy, as_objective(f), 1.0, 0.0, 1.0
    return RescaledSlope(*parts, degrees=kernel.degrees, value_degree=degree)


def passes(growth: Estimate) -> bool:
    return bool(growth.value > THRESHOLD * growth.stderr)


class _Growing(Estimand):
    """ln eta on a slope, which has settled once it has stopped rising.

    A covariance or a path may change for ever there, since no optimum holds it.
    """

    whole_state = False

    def samples(self, window: Window) -> PyTree:
        return window.moments.mean

    def settled(self, earlier: Window, later: Window) -> bool:
        return not score(self.samples(later) - self.samples(earlier)) > CALM

    def unsettled(self, steps: int, earlier: Window, later: Window) -> Fault:
        return Fault(Status.UNCONVERGED, f"ln eta was still undecided after {steps:,} generations.")


class _GrowthSign(_Growing):
    """The same, followed only until the sign of its mean is beyond doubt."""

    def settled(self, earlier: Window, later: Window) -> bool:
        growth = score(self.samples(later))
        rising = score(self.samples(later) - self.samples(earlier)) > 2
        return growth > 2 * THRESHOLD or not (growth >= -2 * THRESHOLD or rising)


def linear_growth(
    problem: Problem, grid: Grid, f: Function = linear, *, key: Key, batching: str | None = None
) -> list[Estimate]:
    """E[ln eta] at each point, over the last stretch that its sign needed or was allowed."""
    chains = _CHAINS if grid.size == 1 else _CHAINS // 4
    kernel, starts, dtype = _on_a_slope(problem, f, chains)
    ensemble = grid.ensemble(
        kernel, starts, None, key=key, dtype=dtype, batching=batching, brief=True
    )
    longest = max(_LONGEST, _LONGEST_EACH * problem.size) * _CHAINS // chains
    driver, points = Driver(ensemble, _GrowthSign(), grid.size), list(range(grid.size))
    driver.settle(points, Doubling(_SHORTEST, 2 * longest))
    return [mean_of(driver.last[point].moments.mean) for point in points]


def _on_a_slope(problem: Problem, f: Function, chains: int) -> tuple[Normalized, Starts, str]:
    starts = as_starts(np.zeros(problem.dim), None, chains)
    return slope_of(problem.kernel, f), starts, problem.dtype or "float32"


def prepare_linear_growth(problem: Problem, batching: str | None) -> None:
    """Begins to compile what `linear_growth` will run for this one problem."""
    kernel, starts, dtype = _on_a_slope(problem, linear, _CHAINS)
    compile_ahead(*Grid().varied(kernel, starts, None), dtype=dtype, batching=batching, brief=True)


def _pure_noise(x: jax.Array, key: jax.Array) -> jax.Array:
    return jax.random.uniform(key)


def noise_remark(problem: Problem, key: Key) -> str:
    """Far enough out, multiplicative noise hides the slope, and sigma must grow all the same."""
    if not (noise := noise_of(problem.kernel.objective)):
        return ""
    blind = noisy(_pure_noise, reevaluate=noise.reevaluate)
    if passes(linear_growth(problem, Grid(), blind, key=key)[0]):
        return ""
    return (
        "Under pure noise the step size does not grow, so a chain whose sigma ever falls below the "
        "noise need not come back. A rate here is that of chains to which this has not happened."
    )


def pinned(problem: Problem, key: Key) -> bool:
    """Whether a strategy holds |Z| constant. It then knows the optimum, and needs no growth."""
    starts = as_starts(problem.start, None, _CHAINS)
    ensemble = Ensemble(problem.kernel, starts, key=key, dtype=problem.dtype)
    ensemble.advance(1, label="burn-in")
    window = ensemble.advance(255, label="burn-in")
    return bool(window.moments["log_norm"].variance < PINNED and window.moves.any())


def explain(growth: Estimate) -> str:
    seen = f"E[ln eta] = {growth.value:.3g} +- {growth.stderr:.2g}"
    if growth.value < -THRESHOLD * growth.stderr:
        return (
            f"The step size shrinks on a linear function ({seen}), so the strategy stalls on any "
            "slope and its normalized chain is unstable. Try another step-size rule."
        )
    return (
        f"The step size does not measurably grow on a linear function ({seen}). On this stability "
        "boundary a chain can look settled for 10,000 generations and is not. Try a larger "
        "population."
    )


@result
class Growth(Result):
    """The step size on a linear function. `value` and `stderr` are those of `log_eta`.

    Attributes:
        log_eta: E[ln eta], once a path or a covariance has settled; None unless the status is `ok`.
            For a state without a mean and a sigma, eta is the growth of the candidates' spread.
        holds: Whether that is over 4 standard errors above 0.
        generations: m, over which eta is multiplied, so that successive products are independent.
        largest_exponent: The a > 0 at which E[eta^-a] returns to 1; V = 1 + |z|^a has drift for
            any smaller one. None if there is none, or if it rests on draws too rare to be seen.
        passing_exponent: The largest a that was seen to pass; 0 if none does.
    """

    question = "step_size_growth"

    log_eta: Estimate | None = None
    holds: bool = False
    generations: int = 1
    largest_exponent: Estimate | None = None
    passing_exponent: float = 0.0

    @property
    def value(self) -> float:
        return float(self.log_eta.value if self.log_eta else np.nan)

    @property
    def stderr(self) -> float:
        return float(self.log_eta.stderr if self.log_eta else np.nan)


@public
def step_size_growth(
    strategy: Strategy, *, key: Key, dim: int | None = None, chains: int = 2048
) -> Growth:
    """Measures E[ln eta] on a linear function, and the largest exponent with E[eta^-a] < 1.

    >>> from jbea import es
    >>> round(step_size_growth(es.self_adaptive(10), key=0).value, 2)
    0.15
    """
    dim, chains = dim_of(as_strategy(strategy), dim), count("chains", chains, least=64)
    starts = as_starts(np.zeros(dim), None, chains)
    settings = {"strategy": describe(strategy), "seed": seed_of(key), "chains": chains}
    kernel = slope_of(normalized(strategy, linear, dim=dim))
    rescaled = isinstance(kernel, Rescaled)
    if isinstance(kernel, Rescaled):
        for name, example in counterexamples_of(kernel, dim).items():
            if name != "translation":
                message = explain_field(name_of(strategy), name, example)
                return Growth(status=Status.NOT_INVARIANT, message=message, settings=settings)
    ensemble = Ensemble(
        kernel, starts, key=key, dtype="float64" if rescaled else "float32", traced=True
    )
    Driver(ensemble, _Growing()).settle([0], Doubling(_SHORTEST, _LONGEST))
    window = ensemble.advance(_SERIES, thin=1, label="linear function")
    if window.health["undone"].any():
        return Growth(status=Status.UNSTABLE, message=_BROKEN, settings=settings)
    series = window.trace.astype(float)
    log_eta = mean_of(series.mean(1))
    span, largest, passing = 1, None, 0.0
    if passes(log_eta):
        while span < _SERIES // 4 and _correlation(_sums(series, span)) > _INDEPENDENT:
            span *= 2
        largest, passing = _exponent(_sums(series, span))
    return Growth(
        log_eta=log_eta,
        holds=passes(log_eta),
        generations=span,
        largest_exponent=largest,
        passing_exponent=passing,
        message="" if passes(log_eta) else explain(log_eta),
        settings=settings,
    )


def _sums(series: np.ndarray, span: int) -> np.ndarray:
    return np.asarray(series.reshape(len(series), -1, span).sum(-1))


def _correlation(series: np.ndarray) -> float:
    centred = series - series.mean()
    return float(abs(np.mean(centred[:, 1:] * centred[:, :-1])) / (centred.var() + 1e-300))


def _exponent(sums: np.ndarray) -> tuple[Estimate | None, float]:
    """Bisects for the first a at which the mean of exp(-a sums) is 1, or rests on few draws."""

    above_least = sums - sums.min()

    def terms(a: float) -> np.ndarray:
        return np.asarray(np.exp(np.clip(-a * sums, -100, 100)))

    def passes(log_a: float) -> bool:
        a = np.exp(log_a)
        return bool(
            terms(a).mean() < 1 and kish_ess(np.exp(-a * above_least).ravel()) > _LEAST_KISH_ESS
        )

    low, high = np.exp(bisect(passes, np.log(1e-6), np.log(1e6), 24)).tolist()
    values = terms(high)
    if values.mean() < 1:
        return None, low
    stderr = mean_of(values.mean(1)).stderr / abs(np.mean(sums * values))
    return with_error(low, stderr, len(sums) - 1), low
