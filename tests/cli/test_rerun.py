"""A result from Python is turned back into its call. The questions are stubs."""

import json
from pathlib import Path

import pytest
from support import refused

from jbea import bea, es, mcmc
from jbea.cli.rerun import rerun
from jbea.core.adapters.naming import describe
from jbea.results.result import plain

SAVED = Path(__file__).parents[1] / "saved/format-1"
WALK = mcmc.random_walk(bea.student_t_target(3), 2.0)


def saved(name, **settings):
    document = json.loads((SAVED / f"{name}.json").read_text())
    return document | {"settings": document["settings"] | settings}


@pytest.mark.parametrize(
    ("name", "question", "expected"),
    [
        ("rate", "convergence_rate", {"key": 0, "chains": 64, "steps": 256, "reduce": False}),
        ("runtime", "runtime", {"budget": 500, "sigma": 2, "f": es.rastrigin}),
        ("gradient", "rate_gradient", {"wrt": ["c_m", "c_sigma"], "f": es.sphere}),
        ("mixing", "mixing", {"lag": 110, "start": 10, "threshold": 0.01}),
        ("geometric_rate", "geometric_rate", {"start": 0}),
        ("ergodicity-sampler", "ergodicity", {"start": 0}),
        ("minimize", "minimize", {"f": es.rosenbrock, "bounds": None, "restarts": 9}),
        ("sweep", "sweep", {"f": es.sphere, "dim": 3, "per": "generation"}),
        ("tune", "tune", {"observable": "squared_jump", "iterations": 12}),
    ],
)
def test_the_settings_become_the_arguments(stub, name, question, expected):
    asked = stub(question, name)
    rerun(saved(name))
    assert {name: asked[name] for name in expected} == expected
    assert not asked.keys() & {"precision", "optimizer"}


def test_a_strategy_is_judged_by_its_normalized_chain_and_a_kernel_by_a_mean(stub):
    asked = stub("ergodicity", "ergodicity")
    rerun(saved("ergodicity"))
    assert (asked["kernel"].name, asked["kernel"].strategy.name) == ("normalized", "xnes")
    asked = stub("expectation_gradient", "gradient")
    rerun(saved("tune") | {"question": "gradient"})
    assert (asked["kernel"].scale, asked["wrt"]) == (2, ["scale"])


def test_bounds_are_a_pair_and_a_sweep_of_dimensions_has_one_number_for_its_start(stub):
    asked = stub("minimize", "minimize")
    rerun(saved("minimize", bounds=[[0, 0], [1, None]]))
    assert asked["bounds"] == ([0, 0], [1, None])
    asked = stub("sweep", "sweep")
    rerun(saved("sweep", over={"dim": [3, 5]}))
    assert asked["start"] == 1 and "dim" not in asked


def test_compared_algorithms_come_in_the_order_given_and_not_by_rank(stub):
    asked = stub("compare", "compare")
    rerun(saved("compare"))
    steps = [(name, kernel.step_size) for name, kernel in asked["algorithms"].items()]
    assert steps == [("mala (1)", 0.5), ("mala (2)", 1)]


@pytest.mark.parametrize(
    "kernel",
    [
        WALK,
        mcmc.mixture([WALK, mcmc.mala(WALK.target, 0.5)], [0.25, 0.75]),
        es.chain(es.csa(3, population=8, parents=2), es.transformed(es.sphere, "sqrt")),
    ],
)
def test_a_built_in_is_made_again_from_its_description(stub, kernel):
    asked = stub("run", "run")
    rerun(saved("run", kernel=plain(describe(kernel))))
    assert plain(describe(asked["kernel"])) == plain(describe(kernel))


def sphere(x):
    return abs(x).sum()


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (saved("drift"), "do not hold all that a drift needs"),
        (saved("run", start="array of shape (500,)"), r"array of shape \(500,\) was not saved"),
        (saved("rate", function=describe(sphere)), "`sphere` is not built in"),
        (saved("independence_rate") | {"question": "run"}, "model of `single_chain` was not saved"),
    ],
)
def test_what_the_settings_do_not_hold_is_named(document, cause):
    with refused(f"made in Python, and .*{cause}"):
        rerun(document)
