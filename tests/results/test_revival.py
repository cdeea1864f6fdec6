"""A document gives back the typed result that it was made of."""

import json
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from support import refused

from jbea.analysis.ergodicity.tails import Tails
from jbea.analysis.ergodicity.verdict import Ergodicity
from jbea.engine.run import Run
from jbea.results import UNSAVED, Estimate, PyTree, Result, Status
from jbea.results.result import plain
from jbea.results.revival import revived

SAVED = Path(__file__).parents[1] / "saved/format-1"
ONE = Estimate(1.0, 0.5, (0.0, 2.0))


class Ends(NamedTuple):
    low: float
    high: Estimate | None


@dataclass
class Everything:
    status: Status = Status.OK
    number: float = 1.0
    optional: float | None = None
    either: tuple[Estimate | float | None, ...] = ()
    pair: tuple[str, Ends] | None = None
    nested: dict[str, list[Ends]] = field(default_factory=dict)
    array: np.ndarray | None = None
    tree: PyTree = None
    large: np.ndarray | None = field(default=None, metadata=UNSAVED)


def again(value):
    return revived(type(value), json.loads(json.dumps(plain(value), allow_nan=False)))


def saved(name):
    return json.loads((SAVED / f"{name}.json").read_text())


def test_each_kind_of_field_comes_back_in_its_type():
    value = Everything(
        status=Status.STUCK,
        either=(ONE, 2.0, None),
        pair=("a", Ends(0.0, None)),
        nested={"a": [Ends(1.0, ONE)]},
        tree={"x": [ONE, 3], "y": None},
    )
    found = again(value)
    assert found == value and found.status is Status.STUCK
    assert found.nested["a"][0].high.interval == (0, 2)


def test_what_was_not_finite_is_nan_unless_the_field_may_be_none():
    unknown = Estimate(np.array([1.0, 2.0]), np.array([0.5, np.inf]), (np.zeros(2), np.ones(2)))
    found = again(
        Everything(number=math.inf, optional=math.inf, array=np.array([1, np.inf]), tree=unknown)
    )
    assert math.isnan(found.number) and found.optional is None
    np.testing.assert_array_equal(found.array, [1, np.nan], strict=True)
    np.testing.assert_array_equal(found.tree.stderr, [0.5, np.nan], strict=True)


def test_arrays_pass_through_and_an_unsaved_field_is_taken_if_it_is_there():
    array = np.arange(3, dtype=np.float32)
    estimate = {"value": array, "stderr": array, "interval": [array, array]}
    found = revived(Everything, {"array": array, "large": array, "tree": [estimate], "other": 1})
    assert found.array is found.large is found.tree[0].value is found.tree[0].interval[1] is array


def test_a_run_has_estimates_in_its_untyped_mean_and_none_for_its_states():
    document = saved("run")
    run = revived(Run, document)
    assert run.mean["accepted"].value == document["mean"]["accepted"]["value"]
    assert run.state is None and run.to_dict() == document


def test_the_parts_of_a_verdict_are_found_by_their_questions():
    document = saved("ergodicity-sampler")
    with refused("unknown question 'decay'"):
        revived(Result, document)
    del document["parts"]["decay"]
    verdict = revived(Result, document)
    assert type(verdict) is Ergodicity and type(verdict.parts["tails"]) is Tails
    assert verdict.evidence[0].held is True


def test_a_field_that_is_absent_and_has_no_default_is_named():
    with pytest.raises(TypeError, match="high"):
        revived(Ends, {"low": 0.0})
