"""A rerun is compared with a saved result in every number."""

import copy
import json
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import jbea
from jbea.cli.rerun import rerun
from jbea.report.comparison import compare
from jbea.report.migrations import without_decay
from jbea.report.saved import Saved

SAVED = Path(__file__).parents[1] / "saved/format-1"
RERUN = (
    "compare ergodicity ergodicity-sampler expectation fit-profile geometric_rate gradient "
    "minimize mixing mixing-wasserstein rate run runtime sample-curve sweep tune"
)
RESEEDED = (
    "compare ergodicity ergodicity-sampler geometric_rate gradient minimize mixing rate run "
    "runtime sweep tune"
)


def saved(name):
    return json.loads((SAVED / f"{name}.json").read_text())


def places(value, path=()):
    """Of its numbers. In a list, those of the first and the last entry stand for all."""
    if isinstance(value, dict):
        for name in value.keys() - {"settings", "format"}:
            yield from places(value[name], (*path, name))
    elif isinstance(value, list):
        for index in {0, len(value) - 1} if value else ():
            yield from places(value[index], (*path, index))
    elif type(value) in (int, float):
        yield path


def edited(document, path, change):
    holder = document = copy.deepcopy(document)
    for step in path[:-1]:
        holder = holder[step]
    holder[path[-1]] = change(holder[path[-1]])
    return document


@pytest.mark.parametrize("name", RERUN.split())
def test_no_number_can_be_changed_unnoticed(name):
    document = saved(name) | {"a_new_field": 1.0}
    assert compare(document, document).identical
    for path in places(document):
        found = compare(edited(document, path, lambda x: 100 * x + 1000), document)
        assert found.status == "disagrees" and not found.identical, path


@pytest.mark.parametrize(
    ("name", "path", "change"),
    [
        ("minimize", ("position", 0), lambda x: x + 0.01),
        ("fit-profile", ("profile", "b1", 0), lambda x: x - 0.2),
        ("fit-profile", ("aic",), lambda x: x + 1),
        ("fit-profile", ("parameters", "b1", "stderr"), lambda x: x * 0.9),
        ("fit-profile", ("covariance", 0, 1), lambda x: x / 2),
        # This sample is small: its means are known to 0.09 sd, from four populations.
        ("sample-curve", ("quantiles", "b1", 2), lambda x: x + 2 * 1.3),
        ("sample-curve", ("sd", "b1"), lambda x: x * 2),
        ("sample-curve", ("log_evidence", "value"), lambda x: x + 2),
        ("sample-curve", ("parameters", "b1", "stderr"), lambda x: x / 100),
        ("rate", ("rate", "stderr"), lambda x: x / 100),
        ("rate", ("rate", "interval", 1), lambda x: x + 0.1),
        ("run", ("variance", "position"), lambda x: x * 2),
        ("tune", ("constants", "scale"), lambda x: x * 2),
    ],
)
def test_a_wrong_answer_is_seen_on_another_machine_too(name, path, change):
    elsewhere = saved(name) | {"versions": {"processor": "another"}}
    found = compare(edited(saved(name), path, change), elsewhere)
    assert found.status == "disagrees" and found.differences[0].startswith(path[0])


def test_there_the_record_of_a_path_may_differ_and_that_is_said():
    elsewhere = saved("minimize") | {"versions": {}, "evaluations": 5000}
    found = compare(saved("minimize"), elsewhere)
    assert (found.status, found.identical) == ("ok", False)
    assert "their records differ: evaluations" in found.message


def test_algorithms_that_are_close_may_change_their_ranks():
    document = saved("compare")
    (ratio,) = document["ratios"]
    value, stderr, (low, high) = ratio["ratio"].values()
    inverse = {"value": 1 / value, "stderr": stderr / value**2, "interval": [1 / high, 1 / low]}
    turned = ratio | {"first": ratio["second"], "second": ratio["first"], "ratio": inverse}
    swapped = document | {"entries": document["entries"][::-1], "ratios": [turned]}
    assert compare(document, swapped).status == "ok"
    assert compare(document, swapped | {"ratios": []}).status == "disagrees"


X = np.linspace(0, 3, 12)
LINE = {"x": X, "y": 1 + 2 * X + np.sin(7 * X) / 4}


def line():
    return jbea.formula_model("y = a + b*x", LINE, {"a": (-5, 5), "b": (0.1, 50)})


def agrees_with_other_random_numbers(document, again):
    """They part the chains at once, as rounding on another machine does after tens of steps."""
    elsewhere = again.to_dict() | {"versions": {}}
    found = compare(without_decay(document, elsewhere), elsewhere)
    assert not found.differences and not found.identical
    copied = Saved(json.loads(again.to_json()))
    assert (repr(again), again._repr_html_()) == (repr(copied), copied._repr_html_())
    assert len(again.plot().axes) == len(copied.plot().axes)


@pytest.mark.slow
@pytest.mark.parametrize("name", RESEEDED.split())
def test_a_saved_result_agrees_with_its_rerun_from_another_seed(name):
    document = saved(name)
    if name == "minimize":  # each restart, and each population, would compile anew
        document["settings"]["restarts"] = 0
    if name == "sweep":
        del document["points"][:-4], document["settings"]["over"]["population"][:-1]
    again = rerun(document | {"settings": document["settings"] | {"seed": 1}})
    agrees_with_other_random_numbers(document, again)


@pytest.mark.slow
@pytest.mark.parametrize("question", [partial(jbea.fit, profile=True), jbea.sample])
def test_a_fit_and_a_posterior_agree_with_those_from_another_seed(question):
    """A straight line would be solved for, and so have the same digits from any seed."""
    model = jbea.formula_model("y = a + exp(b)*x", LINE, {"a": (-5, 5), "b": (-2, 4)})
    agrees_with_other_random_numbers(question(model, key=0).to_dict(), question(model, key=1))
