"""The runs of one algorithm on one problem in one dimension, which make a cell of the study."""

import functools
import threading
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from jbea.analysis.benchmark.algorithms import Algorithm
from jbea.analysis.benchmark.instances import Instances, traced
from jbea.analysis.benchmark.problems import OnTheHost, Problem
from jbea.analysis.runtime.host import OnHost, with_noise
from jbea.analysis.runtime.race import Race, evaluated_outside, per_generation
from jbea.analysis.runtime.restarts import Runs, run_legs
from jbea.analysis.runtime.stepping import Evaluate, Stepper, stepped_legs
from jbea.core.adapters.probing import as_pytree
from jbea.core.pytree import pytree, static
from jbea.core.strategy import Evolution
from jbea.core.streams import Stream, round_of, stream
from jbea.core.tracing import Trace
from jbea.engine.questions import Parts
from jbea.engine.starts import Starts
from jbea.es.chains import chain
from jbea.es.objectives import sphere
from jbea.results import Function, InputError, PyTree

_GROUP = 256  # runs whose instances are held at a time
_PROBES = 8  # points at which a function on the host is compared with a checkpoint's
_WIDTH = 4.0  # of the box about 0 that starts are drawn from, as is usual in COCO
_DECLARE = "give es.noisy(f, noise) with an f that has none, or use runtime with noise_free"


def uniform_start(key: Array, dim: int) -> Array:
    return jax.random.uniform(key, (dim,), minval=-_WIDTH, maxval=_WIDTH)


@pytree
class _Drawn:
    function: Function
    dim: int = static()

    def __call__(self, key: Array) -> Array:
        start = jax.numpy.asarray(self.function(key, self.dim))
        if start.shape != (self.dim,):
            raise InputError(f"starts must return {self.dim} numbers, got shape {start.shape}")
        return start


@dataclass(frozen=True)
class Design:
    """What all cells share.

    Attributes:
        budgets: The evaluations of a run, by the dimension.
        levels: The heights above the optimum whose hits are kept, in decreasing order.
    """

    runs: int
    budgets: dict[int, int]
    levels: np.ndarray
    start: float | None
    starts: Function
    sigma: float
    seed: int

    def seed_of(self, part: Stream, *names: object) -> int:
        """Returns a seed that depends on these names, and on nothing else in the study."""
        numbers = (zlib.crc32(str(name).encode(errors="replace")) // 2 for name in names)
        return functools.reduce(round_of, numbers, stream(self.seed, part))


class Task(NamedTuple):
    """A cell that is ready to run.

    Attributes:
        digest: Is equal for two cells only if they compute the same.
        run: Takes the number of a device, and a function to report evaluations to.
        doubles: Whether its population doubles at each restart.
    """

    digest: str
    run: Callable[[int, Callable[[int], None]], Runs]
    on_host: bool
    doubles: bool


class Cells:
    """The cells of one dimension. They share the programs of each algorithm and each problem."""

    def __init__(self, design: Design, dim: int) -> None:
        self._design, self._dim, self._group = design, dim, min(design.runs, _GROUP)
        self._start = np.full(dim, design.start or 0.0)
        drawn = None if design.start is not None else _Drawn(as_pytree(design.starts), dim)
        self._starts = Starts(None if drawn else self._start, None, drawn, self._group)
        self._lock, self._steppers = threading.RLock(), dict[PyTree, Stepper | None]()
        self._problems = dict[str, Trace | OnTheHost]()
        self._instances = functools.lru_cache(2 * jax.local_device_count() + 4)(self._compiled)

    def task(self, algorithm: Algorithm, name: str, problem: Problem, parts: Parts) -> Task:
        design, dim = self._design, self._dim
        if name not in self._problems:
            self._problems[name] = problem.on_host(dim) or traced(problem, dim)
        function = self._problems[name]
        first = self._stepper(algorithm, problem.reevaluates, 0, 0)
        assert first is not None, "only a larger population may be lacking"
        doubling = algorithm.restarts == "doubling"
        second = self._stepper(algorithm, problem.reevaluates, 1, 0) if doubling else None
        restarts = "independent" if doubling and not second else algorithm.restarts
        names = algorithm.name, name, dim

        def run(device: int, report: Callable[[int], None]) -> Runs:
            def steppers(doublings: int) -> Stepper:
                with self._lock:
                    found = self._stepper(algorithm, problem.reevaluates, doublings, device)
                    assert found is not None, "it has been doubled before"
                    found.compile()
                return found

            groups = []
            for at in range(0, design.runs, self._group):
                legs = stepped_legs(steppers, self._evaluate(names, at, device), report)
                size, seed = (
                    min(self._group, design.runs - at),
                    design.seed_of(Stream.RUNS, *names, at),
                )
                groups.append(vars(run_legs(legs, size, design.budgets[dim], restarts, seed)))
            return Runs(**{n: np.concatenate([each[n] for each in groups]) for n in groups[0]})

        steppers = [each for each in (first, second) if each]
        traces = [trace for each in steppers for trace in each.traces]
        numbers: list[PyTree] = [
            design.runs,
            str(design.seed),
            str(restarts),
            [each.numbers for each in steppers],
        ]
        if isinstance(function, Trace):
            digest = parts.digest(numbers, [*traces, function], (algorithm.given, problem.code))
        else:
            points = np.random.default_rng(0).uniform(-1, 1, (_PROBES, dim)) + self._start
            objective, minimum, noisy = function
            numbers.append(noisy and (noisy.noise, noisy.additive))
            code = (algorithm.given, problem.code)
            digest = parts.digest(
                [numbers, minimum], traces, code, lambda: list(map(objective.on_host, points))
            )
        return Task(digest, run, not isinstance(function, Trace), second is not None)

    def _stepper(
        self, algorithm: Algorithm, reevaluates: bool, doublings: int, device: int
    ) -> Stepper | None:
        key = algorithm.name, reevaluates, doublings, device
        if key not in self._steppers:
            rule: Evolution | None = algorithm.strategy(self._dim)
            if rule and doublings:
                usual = per_generation(self._race(rule, rule.elitist, False), self._start)
                rule = algorithm.larger(self._dim, 2**doublings, usual)
            if rule is None:
                self._steppers[key] = None
            else:
                remembers, restarting = rule.elitist and not reevaluates, bool(algorithm.restarts)
                race = self._race(rule, remembers, restarting)
                self._steppers[key] = Stepper(race, self._starts, self._start, "float64", device)
        return self._steppers[key]

    def _race(self, rule: Evolution, remembers: bool, restarting: bool) -> Race:
        kernel = chain(rule.given(), sphere, sigma=self._design.sigma)
        budget = np.array(self._design.budgets[self._dim], np.int32)
        race = Race(kernel, None, self._design.levels, budget, remembers, restarting)
        return evaluated_outside(race)

    def _compiled(self, name: str, device: int) -> Instances:
        trace = self._problems[name]
        assert isinstance(trace, Trace), "the host calls any other"
        return Instances(trace, self._dim, self._group, device)

    def _evaluate(self, names: tuple[str, str, int], first_run: int, device: int) -> Evaluate:
        """All algorithms meet the same instances, and each has noise of its own."""
        design, function = self._design, self._problems[names[1]]
        noise = design.seed_of(Stream.NOISE, *names, first_run)
        if isinstance(function, Trace):
            with self._lock:
                instances = self._instances(names[1], device)
            return instances.drawn(design.seed_of(Stream.INSTANCES, *names[1:], first_run), noise)
        on_host = with_noise(OnHost(function.objective, advice=_DECLARE), function.noisy, noise)

        def evaluate(runs: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            values, judged = on_host(runs, x)
            return values, judged - function.minimum

        return evaluate
