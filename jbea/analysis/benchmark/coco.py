"""A study in the files of COCO's logger, which `cocopp` reads. jbea never imports that package.

An algorithm's folder has an index for each function, with three lines for each dimension. Those
name two tables, in which each run has a line for each evaluation that reached a new level.
"""

import itertools
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from jbea.analysis.benchmark.schedule import Place
from jbea.analysis.runtime.restarts import Runs
from jbea.results import Document, InputError

# COCO's levels, five to a decade. Every first evaluation reaches the largest number.
LEVELS = np.array([np.finfo(float).max, *(10.0 ** (power / 5) for power in range(60, -41, -1))])
_FIRST_INSTANCE = 1001  # far from the numbers of COCO's own instances, which these are not
_FIRST_OWN = 201  # the number of a user's first function, past those of COCO's suites
_LONGEST = 64  # characters in the name of a folder
_COLUMNS = "% f evaluations | g evaluations | best noise-free fitness - Fopt"


def folders(parent: Path, algorithms: Iterable[str]) -> dict[str, Path]:
    """Returns a folder for each algorithm, or refuses if one would overwrite anything."""
    if parent.exists() and not parent.is_dir():
        raise InputError(f"cannot write into {parent}: it is no folder")
    found: dict[str, Path] = {}
    for algorithm in algorithms:
        plain = re.sub(r"[^A-Za-z0-9+=_-]+", "_", algorithm)[:_LONGEST].strip("_-") or "algorithm"
        names = itertools.chain([plain], (f"{plain}-{number}" for number in itertools.count(2)))
        taken = {path.name.lower() for path in found.values()}
        found[algorithm] = parent / next(name for name in names if name.lower() not in taken)
    for path in filter(os.path.lexists, found.values()):
        raise InputError(f"{path} exists, and an export overwrites nothing: give another folder")
    return found


def export(runs: dict[Place, Runs], settings: Document, parent: Path) -> dict[str, Path]:
    """Each algorithm's folder appears whole or not at all."""
    if not runs:
        raise InputError("no cell of the study has runs to export")
    found = folders(parent, dict.fromkeys(algorithm for algorithm, _, _ in runs))
    parent.mkdir(parents=True, exist_ok=True)
    for algorithm, folder in found.items():
        draft = Path(tempfile.mkdtemp(prefix=".jbea-", dir=parent))
        try:
            cells = {place[1:]: each for place, each in runs.items() if place[0] == algorithm}
            for name, lines in _files(folder.name, cells, settings):
                (path := draft / folder.name / name).parent.mkdir(parents=True, exist_ok=True)
                with path.open("a", encoding="ascii") as file:
                    file.writelines(f"{line}\n" for line in lines)
            (draft / folder.name).rename(folder)
        finally:
            shutil.rmtree(draft)
    return found


def _files(
    algorithm: str, cells: dict[tuple[str, int], Runs], settings: Document
) -> Iterator[tuple[str, list[str]]]:
    """Yields lines to append to the file of each name."""
    problems, budgets = (
        settings["problems"],
        dict(zip(settings["dims"], settings["budgets"], strict=True)),
    )
    for (problem, dim), runs in cells.items():
        number = problems[problem].get("bbob") or _FIRST_OWN + list(problems).index(problem)
        table = f"data_f{number}/bbobexp_f{number}_DIM{dim}"
        lines, ends = [], []
        for index, (times, values) in enumerate(zip(runs.times, runs.reached, strict=True)):
            rows = {
                int(time): value for time, value in zip(times, values, strict=True) if time < np.inf
            }
            rows = (
                {1: np.inf} | rows | ({budgets[dim]: runs.best[index]} if np.inf in times else {})
            )
            lines += [
                _COLUMNS,
                *(f"{time} 0 {max(x, 0):+.16e}" for time, x in sorted(rows.items())),
            ]
            ends.append(f"{_FIRST_INSTANCE + index}:{max(rows)}|{max(rows[max(rows)], 0):.1e}")
        yield from ((f"{table}.{kind}", lines) for kind in ("dat", "tdat"))
        origin = f"the function {problem!a} of a user, and none of COCO's"
        if "bbob" in problems[problem]:
            origin = "instances drawn by bbobax, one for each run, and not COCO's numbered ones"
        header = (
            f"suite = 'bbob', funcId = {number}, DIM = {dim}, Precision = 1.000e-08, "
            f"algId = '{algorithm}', logger = 'bbob', data_format = 'bbob-new2'"
        )
        index_lines = [header, f"% Made by jbea on {origin}.", ", ".join([f"{table}.dat", *ends])]
        yield f"bbobexp_f{number}.info", index_lines
