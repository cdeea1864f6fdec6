"""Whether two results of one question agree, in every number that they hold."""

from collections.abc import Iterator

from jbea.report.layout import show
from jbea.report.tolerances import Pair, is_record, within_chance, within_rounding
from jbea.results import Document, Json, Result, Status, result
from jbea.results.revival import is_estimate

_WORDING = ("message", "note", "versions", "format", "command", "table")  # which hold no finding


@result
class Reproduction(Result):
    """A rerun beside a saved result. The status is `ok` if they agree, and else `disagrees`.

    Attributes:
        identical: Whether every number is the same to the last digit.
        compared: How many entries were compared.
        differences: Those that differ by more than chance and rounding allow.
    """

    question = "reproduction"

    identical: bool
    compared: int
    differences: list[str]


def compare(saved: Document, rerun: Document) -> Reproduction:
    pairs = list(_pairs(Pair("", (), saved, rerun, saved, rerun)))
    changed = [pair for pair in pairs if pair.old != pair.new]
    records: list[Pair] = []
    if _took_the_same_path(saved, rerun, pairs):
        differing = [pair for pair in changed if not within_rounding(pair.old, pair.new)]
    else:
        records = list(filter(is_record, changed))
        answers = (pair for pair in changed if not is_record(pair))
        differing = [pair for pair in answers if not within_chance(pair, len(pairs))]
    differences = [f"{pair.name} was {_shown(pair.old, pair.new)}" for pair in differing]

    message = "The rerun agrees " + ("within the errors." if changed else "to the last digit.")
    if differences:
        message = f"The rerun disagrees: {'; '.join(differences[:5])}."
    elif records:
        names = dict.fromkeys(pair.name.partition(".")[0].partition("[")[0] for pair in records)
        message += f" Its chains took other paths, so their records differ: {', '.join(names)}."
    if changed and saved["versions"] != rerun["versions"]:
        message += f" The result was saved with {show(saved['versions']).strip('()')}."
    return Reproduction(
        status=Status.DISAGREES if differences else Status.OK,
        message=message,
        nature="estimate" if changed else "exact",
        identical=not changed,
        compared=len(pairs),
        differences=differences,
        settings={"question": saved["question"]},
    )


def _pairs(pair: Pair) -> Iterator[Pair]:
    """Every entry of the saved result, beside the rerun's. A later release may have more fields."""
    old, new = pair.old, pair.new
    if isinstance(old, dict) and isinstance(new, dict) and not is_estimate(old):
        if "question" in old:  # a result, or one that is a part of another
            pair = pair._replace(path=(), saved=old, rerun=new)
        for field in (field for field in old if _is_finding(pair, field)):
            yield from _pairs(pair.entry(field, old[field], new.get(field)))
    elif isinstance(old, list) and isinstance(new, list):
        if pair.path == ("entries",):  # which may be ranked otherwise, if they are close
            old, new = (sorted(each, key=lambda entry: entry["name"]) for each in (old, new))
        elif pair.path == ("ratios",) and pair.saved["question"] == "compare":
            new = [_same_ratio(ratio, new) for ratio in old]
        if len(old) != len(new):
            yield pair.entry("length", len(old), len(new))
        for index, entries in enumerate(zip(old, new, strict=False)):
            yield from _pairs(pair.entry(index, *entries))
    else:
        yield pair


def _is_finding(pair: Pair, field: str) -> bool:
    """Fields are left out only where jbea names them: a parameter may be called `note`."""
    ours = not pair.path or pair.path[0] in ("settings", "evidence", "points", "entries", "cells")
    if field == "settings" and not pair.name:  # a result from Python is rerun from them
        return "command" in pair.old["settings"]
    return not (ours and field in _WORDING and "constants" not in pair.path)


def _same_ratio(ratio: Document, others: list[Document]) -> Document | None:
    """Of the same two algorithms, inverted if they are ranked the other way round."""
    for other in others:
        if (other["first"], other["second"]) == (ratio["first"], ratio["second"]):
            return other
        if (other["second"], other["first"]) == (ratio["first"], ratio["second"]):
            swapped = other | {"first": other["second"], "second": other["first"]}
            return swapped | {"ratio": _inverse(other["ratio"])}
    return None


def _inverse(estimate: Json) -> Json:
    if not (estimate and estimate["value"] and estimate["stderr"] is not None):
        return estimate
    value, stderr = estimate["value"], estimate["stderr"]
    interval = [1 / end if end else None for end in reversed(estimate["interval"])]
    return {"value": 1 / value, "stderr": stderr / value**2, "interval": interval}


def _took_the_same_path(saved: Document, rerun: Document, pairs: list[Pair]) -> bool:
    """With the same versions and processor, and estimates that repeat to the last digit.

    Chance then explains no difference in any other number.
    """
    estimates = [pair for pair in pairs if is_estimate(pair.old) and not is_record(pair)]
    values = [(p.old["value"], p.new["value"] if is_estimate(p.new) else None) for p in estimates]
    values += [(pair.old, pair.new) for pair in pairs if pair.name == "value"]  # of a minimum
    repeated = bool(values) and all(old == new for old, new in values)
    return repeated and saved["versions"] == rerun["versions"]


def _shown(old: Json, new: Json) -> str:
    """With all their digits, if the usual ones do not show the difference."""
    form = show if show(old) != show(new) else repr
    return f"{form(old):.200} and is {form(new):.200}"
