"""The result of a benchmark study."""

from dataclasses import dataclass, field
from pathlib import Path

from jbea.analysis.benchmark import coco
from jbea.analysis.benchmark.schedule import Place
from jbea.analysis.benchmark.summaries import Difference, Distribution
from jbea.analysis.runtime.expected import Expected
from jbea.analysis.runtime.restarts import Runs
from jbea.results import UNSAVED, Result, Status, result


@dataclass(frozen=True, kw_only=True)
class Cell:
    """One algorithm on one problem in one dimension.

    Attributes:
        status: With `ok` and `not_reached` it has `targets`.
        targets: Each has its `value` above the optimum, the share of `success`, and the expected
            `evaluations` (or None, and only `at_least`).
        restarts: How often a run began anew, in the mean.
    """

    algorithm: str
    problem: str
    dim: int
    status: Status = Status.OK
    message: str = ""
    targets: list[Expected] = field(default_factory=list)
    restarts: float = 0.0


@result
class Benchmark(Result):
    """A study. The status is `ok` if any run reached a target; each cell has its own.

    Attributes:
        cells: By algorithm, problem and dimension.
        distributions: For each algorithm and dimension: over all problems, and over each group.
        differences: Where one algorithm is better than another. All hold together, in 95% of
            studies.
        comparisons: How many were made to find those.
        runs: By `(algorithm, problem, dim)`, the single runs. Their `times` has a column for each
            of the `levels`. Not saved.
        levels: The heights above the optimum whose hits were kept: the targets, and COCO's.
    """

    question = "benchmark"

    cells: list[Cell]
    distributions: list[Distribution]
    differences: list[Difference]
    comparisons: int
    runs: dict[Place, Runs] = field(metadata=UNSAVED)
    levels: list[float] = field(metadata=UNSAVED)

    def to_coco(self, folder: str | Path) -> dict[str, Path]:
        """Writes what `cocopp` reads, and returns the new folder that each algorithm has in it."""
        return coco.export(self.runs, self.settings, Path(folder).expanduser())
