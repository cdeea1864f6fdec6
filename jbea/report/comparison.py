"""Whether two results of one question agree."""

import math
from collections.abc import Iterator

import numpy as np

from jbea.report.layout import is_estimate, show
from jbea.results import Document, Json, Result, result

_ANSWERS = (
    "status verdict rate mean gradient parameters points total_variation mixing_time value "
    "residual_sum_of_squares wasserstein at_least at_most entries targets"
)
_LISTED = {  # what counts in each item of a list
    "points": ("status", "rate", "mean"),
    "entries": ("status", "rate", "mean", "runtime"),
    "targets": ("success", "evaluations"),
}
_SLACK = {"mixing_time": (0.1, 1), "value": (1e-6, 1e-9), "residual_sum_of_squares": (1e-6, 1e-20)}


@result
class Reproduction(Result):
    """A rerun beside a saved result. The status is `ok` if they agree, and else `disagrees`.

    Attributes:
        identical: Whether every answer is the same to the last digit.
        compared: How many answers there are.
        differences: Those that differ by more than chance and rounding allow.
    """

    question = "reproduction"

    identical: bool
    compared: int
    differences: list[str]


def _pairs(name: str, old: Json, new: Json) -> Iterator[tuple[str, Json, Json]]:
    if is_estimate(old) or type(old) is not type(new) or not isinstance(old, dict | list):
        yield name, old, new
    elif isinstance(old, list):
        if name == "entries":  # which may be ranked otherwise, if they cannot be told apart
            old, new = (sorted(each, key=lambda entry: entry["name"]) for each in (old, new))
        # Two bounds on a distance end where their own last pairs met.
        if len(old) != len(new) and name not in ("total_variation", "wasserstein"):
            yield f"the length of {name}", len(old), len(new)
        for index, pair in enumerate(zip(old, new, strict=False)):
            yield from _pairs(f"{name}[{index}]", *pair)
    else:
        for field in _LISTED.get(name.partition("[")[0], old | new):
            yield from _pairs(f"{name}.{field}", old.get(field), new.get(field))


def _close(name: str, old: Json, new: Json, stderrs: float) -> bool:
    if is_estimate(old) and is_estimate(new) and np.shape(old["value"]) == np.shape(new["value"]):
        (a, s), (b, t) = (np.array([x["value"], x["stderr"]], float) for x in (old, new))
        gap = np.abs(a - b)
        return bool(
            np.all((gap <= stderrs * np.hypot(s, t) + 1e-9 * abs(a)) | np.isnan(a) & np.isnan(b))
        )
    if name in _SLACK and all(isinstance(x, int | float) for x in (old, new)):
        return math.isclose(old, new, rel_tol=_SLACK[name][0], abs_tol=_SLACK[name][1])
    return bool(old == new)


def compare(saved: Document, rerun: Document) -> Reproduction:
    names = ["question", *(name for name in _ANSWERS.split() if name in saved)]
    pairs = [pair for name in names for pair in _pairs(name, saved.get(name), rerun.get(name))]
    # A fit's errors come from its data, which are the same, and not from its random numbers.
    stderrs = 0.05 if saved["question"] == "fit" else math.sqrt(16 + 2 * math.log(len(pairs)))
    differences = [
        f"{name} was {show(old)} and is {show(new)}"
        for name, old, new in pairs
        if not _close(name, old, new, stderrs)
    ]
    identical = all(old == new for _, old, new in pairs)
    message = "The rerun agrees " + ("to the last digit." if identical else "within the errors.")
    if differences:
        message = f"The rerun disagrees: {'; '.join(differences[:5])}."
    if not identical and saved["versions"] != rerun["versions"]:
        message += f" The result was saved with {show(saved['versions']).strip('()')}."
    return Reproduction(
        status="disagrees" if differences else "ok",
        message=message,
        nature="exact" if identical else "estimate",
        identical=identical,
        compared=len(pairs),
        differences=differences,
        settings={"question": saved["question"]},
    )
