"""The expected evaluations to the lowest target, with restarts, as an estimand."""

from collections.abc import Sequence

import numpy as np

from jbea.analysis.driver.driver import Reading
from jbea.analysis.driver.sample_size import Excess, SampleSize
from jbea.analysis.driver.survey import SelfRead
from jbea.analysis.runtime.expected import pseudo_values, target_of
from jbea.analysis.runtime.race import Race
from jbea.analysis.runtime.runtime import TARGETS, runtime_problem
from jbea.core.adapters.probing import Route
from jbea.core.draws import Key
from jbea.core.precision import DType, float_type
from jbea.core.pytree import replace
from jbea.engine.starts import Starts
from jbea.engine.stopping import run_gathering
from jbea.engine.varying import Grid
from jbea.es.objectives import sphere
from jbea.results import Document, Fault, Function, InputError, PyTree, Status


class RunningTimeOf(SelfRead):
    """Its arguments are those of `runtime`."""

    name, sense, dtype = "runtime", -1, "float64"
    kernel: Race

    def __init__(
        self,
        strategy: object,
        f: Function = sphere,
        start: PyTree = None,
        *,
        targets: float | Sequence[float] = TARGETS,
        budget: int | None = None,
        starts: PyTree = None,
        sigma: float = 1.0,
        dim: int | None = None,
        noise_free: Function | None = None,
    ) -> None:
        where: Document = {"starts": starts, "sigma": sigma, "dim": dim, "noise_free": noise_free}
        self._problem = runtime_problem(strategy, f, start, targets=targets, budget=budget, **where)
        race, self.evaluations = self._problem.race, self._problem.evaluations
        self.kernel = replace(race, targets=race.targets.min(keepdims=True))

    def settings(self) -> Document:
        return self._problem.settings

    def starts(self, chains: int) -> Starts:
        return self._problem.starts.repeated(chains)

    def scatters(self, paths: Sequence[Route]) -> bool:
        return True

    def filled(
        self, sample_size: SampleSize, usual: int, dtype: DType, points: int = 1
    ) -> SampleSize:
        if sample_size.steps or sample_size.precision or sample_size.max_burn_in:
            raise InputError("runtimes take no steps, precision or max_burn_in: give chains")
        return self.evenly(super().filled(sample_size, usual, dtype, points), self._problem.starts)

    def read_all(
        self,
        grid: Grid,
        sample_size: SampleSize,
        excess: Excess,
        key: Key,
        dtype: DType,
        patience: float,
    ) -> list[Reading]:
        chains = self.evenly(sample_size, self._problem.starts).chains or 2
        dtype = float_type(dtype or self.dtype)
        ensemble = grid.ensemble(self.kernel, self.starts(chains), None, key=key, dtype=dtype)
        hits = run_gathering(ensemble, "runs").inner.hits.reshape(grid.size, chains)
        return [self._reading(np.where(row > 0, row, np.inf), dtype) for row in hits]

    def _reading(self, times: np.ndarray, dtype: str) -> Reading:
        value, budget = float(self.kernel.targets[0]), int(self.kernel.budget)
        target = target_of(value, times, budget)
        if not target.evaluations:
            message = f"No run reached {value:g} within {budget:,} evaluations."
            return Reading(Fault(Status.NOT_REACHED, message))
        missed = int(np.isinf(times).sum())
        remark = (
            f"{missed:,} of {len(times):,} runs failed, and count as restarts." if missed else ""
        )
        samples = pseudo_values(times, budget)
        return Reading(None, samples, dtype=dtype, remark=remark, estimate=target.evaluations)
