"""The two stationary averages that studies are made of: a convergence rate, and an expectation."""

import inspect
from typing import Any

import jax.numpy as jnp
import numpy as np

from jbea.analysis import descent, growth
from jbea.analysis.descent import Fault
from jbea.analysis.problem import Problem, pose
from jbea.analysis.rate import premises
from jbea.analysis.subject import as_homogeneous
from jbea.engine.functions import blame
from jbea.engine.kernel import field_of, position_of
from jbea.engine.pytree import PyTree, as_pytree, describe, name_of, pytree, replace, static
from jbea.engine.starts import Starts, as_starts
from jbea.engine.varying import Grid
from jbea.engine.window import Window
from jbea.es._objectives import sphere
from jbea.results.errors import InputError, one_of


class RateOf:
    """CR = -E[ln eta], for the normalized chain of a problem."""

    name, watch = "rate", None

    def __init__(self, problem: Problem) -> None:
        self.problem, self.kernel = problem, problem.kernel
        self.evaluations, self.patience = problem.evaluations, 256 * problem.dim

    def settings(self) -> dict[str, Any]:
        return self.problem.settings()

    def starts(self, chains: int) -> Starts:
        return as_starts(self.problem.start, None, chains)

    def samples(self, window: Window) -> np.ndarray:
        return -window.moments["log_eta"].mean

    def premises(self, grid: Grid) -> list[Fault | None]:
        """A constant seldom bears on invariance, so the ends of the grid speak for the rest."""

        def at(point: int) -> Fault | None:
            return premises(replace(self.problem, kernel=grid.kernel_at(self.kernel, point)))[0]

        doubted = any(at(point) for point in {0, grid.size - 1})
        return [at(point) if doubted else None for point in range(grid.size)]

    def screen(self, grid: Grid, key: Any) -> list[Fault | None]:
        """Which points fail on a linear function."""
        own = [index for index, path in enumerate(grid.paths) if path[0] == "strategy"]
        part = Grid(tuple(grid.paths[i] for i in own), tuple(grid.columns[i] for i in own))
        slope = growth.slope(self.kernel.strategy)
        found = growth.linear_growth(slope, self.problem.dim, part, key=key)
        exempt = all(map(growth.passes, found)) or growth.pinned(self.problem, key)
        faults = [
            None if exempt or growth.passes(each) else Fault("unstable", growth.explain(each))
            for each in found
        ]
        return faults if own else faults * grid.size

    def remark(self, key: Any) -> str:
        return growth.noise_remark(self.problem, key)

    def ready(self, window: Window, rows: slice) -> bool:
        return True

    def hopeless(self, earlier: Window, later: Window, rows: slice) -> bool:
        return descent.hopeless(self.problem, earlier, later, rows)

    def fault(self, window: Window, dtype: str, rows: slice, *, final: bool) -> Fault | None:
        return descent.fault_in(self.problem, window, dtype, rows)

    def unsettled(self, steps: int, earlier: Window, later: Window, rows: slice) -> Fault:
        return descent.unsettled(steps, earlier, later, rows)


@pytree
class Watch:
    """The observable, and the position, which must settle too."""

    function: Any
    field: str | None = static()
    single: bool = static()

    def __call__(self, state: Any) -> dict[str, PyTree]:
        value = self._value(state)
        if not isinstance(value, int | float) and not hasattr(value, "dtype"):
            raise InputError(f"the observable must give an array, got {type(value).__name__}")
        if self.single and jnp.size(value) != 1:
            raise InputError(f"the observable must give one number, got shape {jnp.shape(value)}")
        value = jnp.reshape(value, ()) if jnp.size(value) == 1 else value
        return {"value": value, "position": position_of(state)}

    def _value(self, state: Any) -> Any:
        if self.field == "position":
            return position_of(state)
        if self.field is not None:
            known = state if isinstance(state, dict) else getattr(state, "_fields", None)
            known = getattr(state, "__dataclass_fields__", ["position"]) if known is None else known
            return field_of(state, one_of("field of the state", self.field, known), None)
        with blame(f"the observable `{name_of(self.function)}`"):
            try:
                return self.function(position_of(state))
            except (AttributeError, KeyError, TypeError) as error:
                try:
                    return self.function(state)
                except Exception:
                    if isinstance(error, AttributeError):
                        raise
                    raise error from None


class MeanOf:
    """The stationary mean of an observable, for a time-homogeneous kernel."""

    name, evaluations, patience = "mean", 1, 0

    def __init__(
        self, kernel: Any, start: PyTree, observable: Any, starts: Any, *, single: bool = True
    ) -> None:
        if not (callable(observable) or isinstance(observable, str)):
            raise InputError(
                "observable must be a function, or the name of a field of the state such as "
                f"'accepted' or 'squared_jump'; got {observable!r:.40}"
            )
        self.kernel, self._start, self._starts = as_homogeneous(kernel), start, starts
        name = observable if isinstance(observable, str) else None
        self.watch = Watch(as_pytree(observable) if name is None else None, name, single)

    def settings(self) -> dict[str, Any]:
        return {
            "kernel": describe(self.kernel),
            "start": describe(self.starts(1).point),
            "observable": self.watch.field or describe(self.watch.function),
        }

    def starts(self, chains: int) -> Starts:
        return as_starts(self._start, self._starts, None, self.kernel).repeated(chains)

    def samples(self, window: Window) -> np.ndarray:
        return window.moments["value"].mean

    def premises(self, grid: Grid) -> list[Fault | None]:
        return [None] * grid.size

    def screen(self, grid: Grid, key: Any) -> list[Fault | None]:
        return [None] * grid.size

    def remark(self, key: Any) -> str:
        return ""

    def ready(self, window: Window, rows: slice) -> bool:
        return bool(window.moves[rows].all())

    def hopeless(self, earlier: Window, later: Window, rows: slice) -> bool:
        return (
            not np.isfinite(self.samples(later)[rows]).all() and later.moments["value"].steps > 256
        )

    def fault(self, window: Window, dtype: str, rows: slice, *, final: bool) -> Fault | None:
        means, steps = self.samples(window)[rows], window.moments["value"].steps
        if not np.isfinite(means).all():
            return Fault("not_finite", "The observable is NaN or infinite where the chains go.")
        if window.health["undone"][rows].any():
            return Fault("unstable", "The step gave NaN or overflowed. Check the kernel.")
        if "rounding" in window.health and window.health["rounding"][rows].mean() > steps / 100:
            return Fault("imprecise", f"Rounding decides what is accepted, in {dtype}.")
        squares = (means - means.mean(0)) ** 2
        carried = squares.sum(0) ** 2 < min(len(means) / 16, 10) * np.sum(squares**2, 0)
        if final and carried.any():
            return Fault(
                "heavy_tailed",
                "A few chains carry the whole spread of the observable, so no error can be given. "
                "It has heavy tails or is a rare event: use more steps, or a bounded observable.",
            )
        return None

    def unsettled(self, steps: int, earlier: Window, later: Window, rows: slice) -> Fault:
        if (frozen := np.mean(later.moves[rows] == 0)) > 0:
            seen = f"{frozen:.1%} of the chains did not move in the last {steps // 2:,} steps"
            return Fault("stuck", f"{seen}. Check the start and the step size.")
        return Fault(
            "unconverged",
            f"After {steps:,} steps the chains had not forgotten where they had been. They are "
            "slow, trapped in different modes, or have no stationary distribution. Raise "
            "max_burn_in, or change the step size.",
        )


Quantity = RateOf | MeanOf


def _rate(
    strategy: Any,
    f: Any = sphere,
    *,
    start: PyTree = None,
    sigma: float = 1.0,
    optimum: PyTree = 0.0,
    dim: int | None = None,
) -> RateOf:
    return RateOf(pose(strategy, f, start, sigma, optimum, dim))


def _mean(kernel: Any, start: Any = None, observable: Any = None, *, starts: Any = None) -> MeanOf:
    return MeanOf(kernel, start, observable, starts)


def quantity_of(algorithm: Any, *problem: Any, **options: Any) -> Quantity:
    """From the leading arguments of `convergence_rate`, or from those of `expectation`."""
    make: Any = _rate if hasattr(algorithm, "ask") else _mean
    if make is _mean and not hasattr(algorithm, "step"):
        raise InputError(
            f"`{name_of(algorithm)}` is no strategy and no kernel: pass one such as es.xnes(10)"
        )
    try:
        inspect.signature(make).bind(algorithm, *problem, **options)
    except TypeError as error:
        names = ", ".join(inspect.signature(make).parameters)
        raise InputError(f"{error}; the problem is given by {names}") from None
    return make(algorithm, *problem, **options)
