"""A result as a tidy table, for a data frame or a CSV file. NaN stands where there is no number."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from jbea.analysis.runtime.expected import Expected
from jbea.report.layout import by_entry, entries
from jbea.report.questions.fields import COMMON
from jbea.results import Document, Estimate, Json, PyTree, Result
from jbea.results.revival import with_estimates

Rows = Iterator[Document]

_CURVES = ("course", "curve", "distribution", "history", "pairs")  # which only figures are made of
_ERRORS = ("stderr", "low", "high")


def columns(result: Result) -> dict[str, list[Json]]:
    rows = list(_ROWS.get(result.question, _quantities)(result))
    rows = rows or [{"quantity": result.question, **_estimate("value", None)}]
    rows = [row | {"status": str(row.get("status", result.status))} for row in rows]
    return {name: [row[name] for row in rows] for name in rows[0]}


def _estimate(name: str, estimate: Estimate | None, prefix: str = "") -> Document:
    found = (estimate.value, estimate.stderr, *estimate.interval) if estimate else [math.nan] * 4
    return dict(zip((name, *(prefix + each for each in _ERRORS)), found, strict=True))


def _number(value: Estimate | float | None) -> Document:
    if isinstance(value, Estimate) or value is None:
        return _estimate("value", value)
    return _estimate("value", None) | {"value": float(value)}


def _quantities(result: Result) -> Rows:
    """A row for each number of the result, under the path that leads to it."""
    for name, value in result.to_dict().items():
        if name not in (*COMMON, *_CURVES, "format"):
            for path, number in _numbers(name, with_estimates(value)):
                yield {"quantity": path, **_number(number)}


def _numbers(path: str, value: PyTree) -> Iterator[tuple[str, Estimate | float | None]]:
    if isinstance(value, Estimate):
        yield from entries(path, value).items()
    elif isinstance(value, dict):
        for name, entry in value.items():
            if name != "settings" or not isinstance(entry, dict):
                yield from _numbers(f"{path}.{name}", entry)
    elif isinstance(value, list):
        for index, entry in enumerate(value):
            yield from _numbers(f"{path}[{index}]", entry)
    elif not isinstance(value, str):
        yield path, value


def _target(value: float, target: Expected | None) -> Document:
    return {
        "target": value,
        **_estimate("success", target.success if target else None, "success_"),
        **_estimate("evaluations", target.evaluations if target else None),
        "at_least": target.at_least if target else math.nan,
    }


def _runtime(result: PyTree) -> Rows:
    return (_target(target.value, target) for target in result.targets)


def _benchmark(result: PyTree) -> Rows:
    for cell in result.cells:
        place = {"algorithm": cell.algorithm, "problem": cell.problem, "dim": cell.dim}
        for index, value in enumerate(result.settings["targets"]):
            target = cell.targets[index] if cell.targets else None
            yield place | _target(value, target) | {"status": cell.status}


def _comparison(result: PyTree) -> Rows:
    for entry in result.entries:
        found = _estimate(result.quantity, entry.rate or entry.mean or entry.runtime)
        if result.quantity == "runtime":
            found |= _estimate("success", entry.success, "success_")
        yield {"algorithm": entry.name, **found, "status": entry.status}


def _parameters(result: PyTree) -> Rows:
    """Of a fit, or of a posterior that was saved without its draws."""
    for name, estimate in (result.parameters or {}).items():
        for entry, found in (entries(name, estimate) if estimate else {name: None}).items():
            yield {"parameter": entry, **_estimate("value", found)}


def _gradient(result: PyTree) -> Rows:
    for name, estimate in (result.gradient or {}).items():
        values = by_entry(name, [np.asarray(result.constants[name])])
        for entry, found in entries(name, estimate).items():
            yield {"constant": entry, "value": values[entry][0], **_estimate("gradient", found)}


def _mixing(result: PyTree) -> Rows:
    for distance in ("total_variation", "wasserstein"):
        for step, bound in enumerate(vars(result)[distance]):
            yield {"distance": distance, "step": step, **_estimate("bound", bound)}


def _verdict(result: PyTree) -> Rows:
    for each in result.evidence:
        row = {"verdict": result.verdict, "condition": each.name, "held": each.held}
        yield row | _number(each.figure) | {"note": each.note}


_ROWS: dict[str, Callable[[PyTree], Rows]] = {
    "runtime": _runtime,
    "benchmark": _benchmark,
    "compare": _comparison,
    "fit": _parameters,
    "sample": _parameters,
    "gradient": _gradient,
    "mixing": _mixing,
    "ergodicity": _verdict,
}
