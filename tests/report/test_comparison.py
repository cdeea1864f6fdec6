"""A rerun is compared with a saved result in every number."""

import copy
import json
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import jbea
from jbea import bea, es, mcmc
from jbea.report.comparison import compare

SAVED = Path(__file__).parents[1] / "saved/format-1"
RERUN = (
    "compare ergodicity ergodicity-sampler expectation fit-profile geometric_rate gradient "
    "minimize mixing mixing-wasserstein rate run runtime sample-curve sweep tune"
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


WALK = mcmc.random_walk(bea.normal_target, 2.0)
X = np.linspace(0, 3, 12)
LINE = {"x": X, "y": 1 + 2 * X + np.sin(7 * X) / 4}
FEW = {"chains": 256, "steps": 100}


def line():
    return jbea.formula_model("y = a + b*x", LINE, {"a": (-5, 5), "b": (0.1, 50)})


CALLS = {
    "run": partial(jbea.run, WALK, [0.0, 1.0], **FEW),
    "rate": partial(jbea.convergence_rate, es.xnes(2), **FEW),
    "runtime": partial(jbea.runtime, es.xnes(2), es.sphere, start=1.0, targets=[1e-3], budget=200),
    "gradient": partial(jbea.expectation_gradient, WALK, 0.0, "accepted", **FEW),
    "sweep": partial(jbea.sweep, WALK, 0.0, "accepted", over={"scale": [1, 2]}, **FEW),
    "tune": partial(jbea.tune, WALK, 0.0, "squared_jump", **FEW),
    "compare": partial(jbea.compare, {"a": es.xnes(2), "b": es.csa(2), "c": es.xnes(2, c_m=1.01)}),
    "mixing": partial(jbea.mixing, WALK, 4.0),
    "geometric_rate": partial(jbea.geometric_rate, WALK, 0.0),
    "ergodicity": partial(jbea.ergodicity, WALK, 0.0),
    "ergodicity of a strategy": partial(jbea.ergodicity, es.normalized(es.xnes(3), es.sphere)),
    "minimize": partial(jbea.minimize, es.rosenbrock, [-1.0, 1.0]),
    "fit": lambda key: jbea.fit(line(), key=key, profile=True),
    "sample": lambda key: jbea.sample(line(), key=key),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CALLS)
def test_other_random_numbers_agree_within_the_errors(name):
    """They part the chains at once, as rounding on another machine does after tens of steps."""
    first, second = (CALLS[name](key=key).to_dict() for key in (0, 1))
    found = compare(first, second | {"versions": {}})
    assert not found.differences and not found.identical
