"""`jbea.benchmark`: a whole COCO experiment in one call."""

import contextlib
import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from jbea.analysis.benchmark import coco, summaries
from jbea.analysis.benchmark.algorithms import Algorithm, as_algorithms
from jbea.analysis.benchmark.cells import Design, uniform_start
from jbea.analysis.benchmark.problems import Problem, as_problems, group_of
from jbea.analysis.benchmark.result import Benchmark, Cell
from jbea.analysis.benchmark.schedule import Done, Place, Schedule
from jbea.analysis.runtime.expected import as_targets, expected_of
from jbea.analysis.runtime.restarts import Runs
from jbea.core import limits
from jbea.core.adapters.functions import attributing_errors
from jbea.core.adapters.naming import describe
from jbea.core.constants import REAL, constant
from jbea.core.draws import Key, seed_of
from jbea.core.tracing import public
from jbea.engine.progress import showing
from jbea.engine.questions import in_parts, within
from jbea.results import Document, Fault, Function, InputError, Json, PyTree, Status, count
from jbea.results.memory import require_memory

TARGETS = tuple(coco.LEVELS[-51:].tolist())  # from 100 to 1e-8
_BYTES = 24  # for each level of each run, with the copies that the summaries take
_ROUNDING = 1e-8  # by which a value may lie below a stated minimum


@public
def benchmark(
    algorithms: Mapping[str, Function] | Sequence[Function],
    problems: str | Mapping[str, PyTree] = "bbob",
    *,
    key: Key,
    dims: int | Sequence[int] = (2, 5, 10),
    runs: int = 15,
    budget: int | Function = 1000,
    targets: float | Sequence[float] = TARGETS,
    restarts: str | Mapping[str, str | None] | None = None,
    start: float | None = None,
    starts: Function | None = None,
    sigma: float = 2.0,
    host: bool | None = None,
    time_limit: float | None = None,
    checkpoint: str | Path | None = None,
    progress: bool | None = None,
) -> Benchmark:
    """Measures the running times of each algorithm, on each problem, in each dimension.

    Args:
        algorithms: By name, functions that make a strategy from the dimension, as `es.cma` does.
        problems: `"bbob"`, a choice such as `"bbob:1,8,15-19"`, or a dict by name. Its entries are
            functions whose minimum is 0, or pairs `(function, minimum)`. A minimum may be a
            function of the dimension.
        runs: In each cell. On a BBOB function, each run has an instance of its own.
        budget: The evaluations of a run, **for each dimension**. A function of the dimension gives
            their whole number.
        targets: Heights above the optimum; by default COCO's 51, from 100 to 1e-8.
        restarts: `"independent"` or `"doubling"`, as in `runtime`, or a dict of those by the
            algorithm's name. A population is doubled through the argument `population` of the
            function that makes the strategy, or through the strategy's `constructor`.
        start: One number for all coordinates of every start.
        starts: In place of `start`, a function `(key, dim)` that draws one. By default each
            coordinate is uniform between -4 and 4.
        sigma: The first step size.
        host: As in `runtime`.
        time_limit: Seconds after which to return the cells that have ended.
        checkpoint: A folder that keeps each finished cell. A later study, also one with more
            algorithms, problems or dimensions, computes only the cells that it lacks.

    >>> from jbea import es
    >>> study = benchmark([es.xnes, es.csa], {"sphere": es.sphere}, key=0, dims=5)
    >>> {(each.better, each.worse) for each in study.differences}
    {('xnes', 'csa')}
    """
    known = as_problems(problems, host)
    least = 2 if any(each.number for each in known.values()) else 1
    sizes = sorted({count("a dimension", x, least, limits.DIMENSION) for x in np.ravel(dims)})
    count("the number of dimensions", len(sizes))
    entries, heights = as_algorithms(algorithms, restarts, sizes), as_targets(targets)
    count("the number of cells", len(entries) * len(known) * len(sizes), most=limits.CELLS)
    if heights.min() < 0:
        raise InputError(
            "targets are heights above the optimum, so none can be negative: give a function whose "
            "minimum is not 0 as the pair (function, minimum)"
        )
    if start is not None and starts is not None:
        raise InputError("give either start (one number) or starts (a function of a key and dim)")
    if starts is not None and not callable(starts):
        raise InputError("starts must be a function of a key and the dimension")
    design = Design(
        runs=count("runs", runs, least=2),
        budgets={dim: _budget(budget, dim) for dim in sizes},
        levels=np.unique([*coco.LEVELS[heights.min() < coco.LEVELS], *heights])[::-1],
        start=None if start is None else float(constant("start", start, REAL)),
        starts=starts or uniform_start,
        sigma=float(constant("sigma", sigma)),
        seed=seed_of(key),
    )
    kept = _BYTES * design.runs * len(design.levels) * len(entries) * len(known) * len(sizes)
    require_memory(kept, "the times of all runs", "use fewer runs")
    settings = {
        "algorithms": {each.name: _described(each, sizes) for each in entries},
        "problems": {name: each.described(sizes) for name, each in known.items()},
        "dims": sizes,
        "runs": design.runs,
        "budgets": list(design.budgets.values()),
        "targets": heights.tolist(),
        "restarts": {each.name: each.restarts for each in entries},
        "start": design.start,
        "starts": describe(starts),
        "sigma": design.sigma,
        "host": host,
        "seed": design.seed,
        "dtype": "float64",
    }

    def work() -> Benchmark:
        done = Schedule(design, entries, known, parts).run()
        return parts.finished(_summarized(done, design, known, settings))

    with showing(progress), in_parts(checkpoint) as parts:
        return within(time_limit, work)


def _budget(budget: int | Function, dim: int) -> int:
    with attributing_errors("budget"):
        whole = budget(dim) if callable(budget) else dim * count("budget", budget)
    return count(f"the budget in dimension {dim}", whole, most=limits.EVALUATIONS)


def _described(algorithm: Algorithm, dims: list[int]) -> list[Json]:
    """In each dimension. Where it cannot be made, its cells say why."""
    found: list[Json] = [None] * len(dims)
    for index, dim in enumerate(dims):
        with contextlib.suppress(InputError):
            found[index] = describe(algorithm.strategy(dim).given())
    return found


def _summarized(
    done: Done, design: Design, problems: dict[str, Problem], settings: Document
) -> Benchmark:
    heights = np.array(settings["targets"])
    places = list(itertools.product(settings["algorithms"], problems, design.budgets))
    columns = np.searchsorted(-design.levels, -heights)
    unfinished = Fault(Status.INCOMPLETE, "It was interrupted.")
    ends = {place: _checked(done.cells.get(place, unfinished), heights) for place in places}
    runs = {place: each for place, each in ends.items() if isinstance(each, Runs)}
    times = {place: each.times[:, columns] for place, each in runs.items()}
    cells = [_cell(place, ends[place], times, heights, design) for place in places]
    groups = {name: group_of(each.number) for name, each in problems.items() if each.number}
    differences, comparisons = summaries.differences(times, design.budgets, heights)
    asked = settings["restarts"]
    single = [n for n in dict.fromkeys(p[0] for p in runs) if asked[n] == "doubling"]
    single = [name for name in single if name not in done.doubled]
    status, message = _verdict(cells, single, done.interrupted)
    return Benchmark(
        status=status,
        message=message,
        cells=cells,
        distributions=list(summaries.distributions(times, design.budgets, groups)),
        differences=differences,
        comparisons=comparisons,
        runs=runs,
        levels=design.levels.tolist(),
        settings=settings,
    )


def _checked(end: Runs | Fault, heights: np.ndarray) -> Runs | Fault:
    """The targets rest on the stated minimum, which a lower value refutes."""
    if isinstance(end, Fault):
        return end
    if (lowest := end.best.min()) == np.inf:
        return Fault(Status.NOT_FINITE, "Every candidate, or its value, was NaN or infinite.")
    if lowest < -max(heights.min(), _ROUNDING):
        return Fault(
            Status.WRONG_OPTIMUM,
            f"A value was {-lowest:.3g} below the minimum that the targets are measured from. Give "
            "the problem as the pair (function, minimum), with its true minimum.",
        )
    return end


def _cell(
    place: Place, end: Runs | Fault, times: summaries.Times, heights: np.ndarray, design: Design
) -> Cell:
    where: Document = dict(zip(("algorithm", "problem", "dim"), place, strict=True))
    if isinstance(end, Fault):
        return Cell(**where, status=end.status, message=end.message)
    pairs = zip(heights.tolist(), times[place].T, strict=True)
    targets = [expected_of(value, column, design.budgets[place[2]]) for value, column in pairs]
    reached, remarks = any(each.evaluations for each in targets), []
    if not reached:
        remarks.append(f"The best value was {end.best.min():.3g} above the optimum.")
    if broken := int(end.broken.sum()):
        remarks.append(f"In {broken:,} runs that failed, the state overflowed or became NaN.")
    return Cell(
        **where,
        status=Status.OK if reached else Status.NOT_REACHED,
        message=" ".join(remarks),
        targets=targets,
        restarts=float(end.restarts.mean()),
    )


def _verdict(cells: list[Cell], single: list[str], interrupted: bool) -> tuple[Status, str]:
    """`single` are the algorithms whose population should have doubled, and could not."""
    status = next((cell.status for cell in cells if cell.status == Status.OK), cells[0].status)
    lacking = [cell for cell in cells if not cell.targets and cell.status != Status.INCOMPLETE]
    remarks = []
    if interrupted:
        ended = sum(cell.status != Status.INCOMPLETE for cell in cells)
        status = Status.INCOMPLETE
        remarks.append(f"Interrupted after {ended:,} of {len(cells):,} cells.")
    if lacking:
        first = lacking[0]
        remarks.append(
            f"{len(lacking):,} of {len(cells):,} cells have no numbers. The first is "
            f"`{first.algorithm}` on `{first.problem}` in dimension {first.dim}. {first.message}"
        )
    if status == Status.NOT_REACHED:
        remarks.append("No run reached a target within its budget.")
    if single:
        remarks.append(
            f"The population of {', '.join(f'`{name}`' for name in single)} cannot be doubled, so "
            "it stayed the same at each restart."
        )
    return status, " ".join(remarks)
