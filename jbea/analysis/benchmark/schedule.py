"""The work of a study: each cell that no checkpoint holds, spread over the cores and devices."""

import contextvars
import functools
import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

from jbea.analysis.benchmark.algorithms import Algorithm
from jbea.analysis.benchmark.cells import Cells, Design, Task
from jbea.analysis.benchmark.problems import Problem
from jbea.analysis.runtime.restarts import Runs
from jbea.engine import deadline, progress
from jbea.engine.backend import cores, local_backend
from jbea.engine.questions import Parts
from jbea.results import Fault, InputError, Status, first_line
from jbea.results.memory import refusing_exhaustion

T = TypeVar("T")
Place = tuple[str, str, int]  # the algorithm, the problem and the dimension of a cell


class Done(NamedTuple):
    """The cells that have ended. An interrupted study lacks the others.

    Attributes:
        doubled: The algorithms whose population doubled at each restart.
    """

    cells: dict[Place, Runs | Fault]
    doubled: set[str]
    interrupted: bool


class _Stopped(KeyboardInterrupt):
    """Ends a cell on another thread."""


class Schedule:
    def __init__(
        self,
        design: Design,
        algorithms: list[Algorithm],
        problems: dict[str, Problem],
        parts: Parts,
    ) -> None:
        self._design, self._algorithms, self._problems = design, algorithms, problems
        self._parts, self._stop = parts, threading.Event()
        self._cells, self._doubled = dict[Place, Runs | Fault](), set[str]()
        self._reported = Counter[Place]()

    def run(self) -> Done:
        design = self._design
        cells = len(self._algorithms) * len(self._problems)
        whole = cells * design.runs * sum(design.budgets.values())
        self._bar = progress.whole("benchmark", whole)
        try:
            for dim in design.budgets:  # one at a time, so that its programs can be dropped
                self._spread(self._tasks(dim))
        except KeyboardInterrupt:
            return Done(self._cells, self._doubled, interrupted=True)
        return Done(self._cells, self._doubled, interrupted=False)

    def _tasks(self, dim: int) -> dict[Place, Task]:
        """Returns the cells that are left to compute, and takes in all others."""
        cells, tasks = Cells(self._design, dim), {}
        for name, problem in self._problems.items():
            deadline.check()
            for algorithm in self._algorithms:
                place = algorithm.name, name, dim
                task = _attempt(
                    functools.partial(cells.task, algorithm, name, problem, self._parts)
                )
                if isinstance(task, Task) and task.doubles:
                    self._doubled.add(algorithm.name)
                if isinstance(task, Fault):
                    self._cells[place] = task
                elif stored := self._parts.load(place, task.digest):
                    self._cells[place] = Runs(**stored)
                else:
                    tasks[place] = task
                    continue
                self._bar.drop(self._design.runs * self._design.budgets[dim])
        return tasks

    def _spread(self, tasks: dict[Place, Task]) -> None:
        """A function on the host is called on this thread alone, as it may not be safe for more."""
        backend = local_backend("float64")
        devices = len(backend.devices)
        workers = devices if backend.is_accelerator else max(cores(), devices)
        compiled = iter([each for each in tasks.items() if not each[1].on_host])

        def serve(device: int) -> None:
            try:
                for place, task in compiled:
                    self._compute(place, task, device)
            except BaseException:
                self._stop.set()
                raise

        with ThreadPoolExecutor(workers) as pool:
            try:
                contexts = [contextvars.copy_context() for _ in range(workers)]
                helpers = [pool.submit(c.run, serve, n % devices) for n, c in enumerate(contexts)]
                for place, task in tasks.items():
                    if task.on_host:
                        self._compute(place, task, 0)
                for helper in helpers:
                    helper.result()
            except BaseException:
                self._stop.set()
                raise

    def _compute(self, place: Place, task: Task, device: int) -> None:
        def report(evaluations: int) -> None:
            if self._stop.is_set():
                raise _Stopped
            self._reported[place] += evaluations
            self._bar.advance(evaluations)

        found = _attempt(lambda: task.run(device, report))
        if isinstance(found, Runs):
            self._parts.save(place, task.digest, vars(found))
        self._cells[place] = found
        allowed = self._design.runs * self._design.budgets[place[2]]
        self._bar.advance(allowed - self._reported.pop(place, 0))


def _attempt(work: Callable[[], T]) -> T | Fault:
    """Whatever goes wrong in one cell must not cost the others."""
    try:
        with refusing_exhaustion():
            return work()
    except Exception as error:
        cause = str(error) if isinstance(error, InputError) else first_line(error)
        return Fault(
            Status.FAILED, f"{cause[:1].upper()}{cause[1:]}" + ("" if cause[-1:] in ".?" else ".")
        )
