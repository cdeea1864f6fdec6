"""What the text, the page and the figure say of each kind of result."""

import dataclasses
import json
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from jbea.report.display import text
from jbea.report.migrations import typed
from jbea.report.questions import view_of
from jbea.report.saved import Saved
from jbea.report.subjects import subject_of
from jbea.results import Estimate, Status, with_error

SAVED = Path(__file__).parents[1] / "saved/format-1"
ONE = with_error(1.0, 0.1)


def saved(name, **changes):
    """A typed result, with some fields changed."""
    return dataclasses.replace(typed(json.loads((SAVED / f"{name}.json").read_text())), **changes)


def with_settings(name, settings, **changes):
    return saved(name, settings=saved(name).settings | settings, **changes)


def words(result):
    return " ".join(text(result).split())


@pytest.mark.parametrize(
    ("name", "title", "headline"),
    [
        (
            "rate",
            "Convergence rate of xnes on ellipsoid(condition=5, rotated=no) in dimension 3",
            "0.2169 +- 0.0014 per generation",
        ),
        (
            "runtime",
            "Running time of csa on rastrigin in dimension 2",
            "1.60e+04 +- 5.6e+03 evaluations to 1e-08",
        ),
        ("minimize", "Minimization by cma on rosenbrock in dimension 2", "f = 7.210188674e-28"),
        ("run", "64 chains of random_walk, 256 steps", "mean accepted = 0.5004 +- 0.0048"),
        (
            "mixing",
            "Mixing of random_walk on normal_target in dimension 1",
            "Mixed within 27 steps",
        ),
        (
            "mixing-wasserstein",
            "Mixing of ula on normal_target in dimension 1",
            "Mixed within 6 steps",
        ),
        (
            "geometric_rate",
            "Geometric rate of random_walk on normal_target in dimension 1",
            "A rate of 0.649 to 0.756",
        ),
        (
            "gradient",
            "Derivatives of the rate of xnes on sphere in dimension 3",
            "d/d c_m = -0.0581 +- 0.0057",
        ),
        ("tune", "Tuning of random_walk on normal_target", "scale = 2.371"),
        ("compare", "Comparison on normal_target", "mala (2) is best"),
        (
            "sweep",
            "Sweep of csa on sphere in dimension 3",
            "Greatest at population = 12, damping = 0.5",
        ),
        ("fit", "Maximum likelihood fit of y = b1*(1 - exp(-b2*x))", "b1 = 237.5 +- 1.2"),
        ("sample-curve", "Posterior of y = b1*(1 - exp(-b2*x))", "b1 = 237.5 (sd 1.3)"),
        ("decay", "Decay (estimate)", "rate: 0.6802 +- 0.0045"),
    ],
)
def test_the_title_names_the_subject_and_the_answer_leads(name, title, headline):
    view = view_of(saved(name))
    assert (view.title(), view.answer().headline.partition("\n")[0]) == (title, headline)


def test_a_page_leads_with_its_answer_and_keeps_numbers_whole():
    verdict, rate = (saved(name)._repr_html_() for name in ("ergodicity", "rate"))
    assert verdict.index(">Geometric<") < verdict.index("<table")
    assert 'nowrap">0.2169 +- 0.0014</span>' in rate.partition("<table")[0]


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("rate", {"rate": None, "course": None}),
        ("mixing", {"mixing_time": None, "total_variation": []}),
        ("geometric_rate", {"at_least": None, "at_most": None, "limits": {}}),
        ("gradient", {"gradient": None}),
        ("tune", {"constants": None, "mean": None, "history": []}),
        ("sample", {"parameters": None, "sd": None, "quantiles": None}),
        ("fit-profile", {"parameters": {"b1": None, "b2": None}, "curve": None}),
    ],
)
def test_a_run_with_no_number_has_no_answer_and_nothing_to_draw(name, changes):
    result = saved(name, status=Status.UNCONVERGED, **changes)
    assert view_of(result).answer() is None and "status: unconverged" in text(result)
    assert not result.plot().axes


@pytest.mark.parametrize(
    ("noise", "phrase"),
    [
        ({"noise": 0.01, "reevaluate": True}, "with noise 0.01"),
        ({"noise": 0.5, "reevaluate": True, "additive": True}, "with additive noise 0.5"),
        ({"noise": None, "reevaluate": False}, "with noise of its own, kept by the parent"),
    ],
)
def test_a_noisy_function_is_named_with_its_noise(noise, phrase):
    function = {"name": "noisy", "function": {"name": "sphere"}} | noise
    subject = subject_of({"strategy": {"name": "csa"}, "function": function, "dim": 2})
    assert str(subject) == f"csa on sphere {phrase} in dimension 2"


@pytest.mark.parametrize(
    ("changes", "bracket"),
    [
        ({"at_most": Estimate(0.9, 0, (0.9, 0.9991203))}, "0.500004 to 0.999121"),
        ({"at_most": None}, "at least 0.500"),
        ({"at_most": None, "nature": "estimate"}, "about 0.600"),
    ],
)
def test_a_bracket_is_rounded_outward_and_a_verdict_repeats_it(changes, bracket):
    rate = saved("geometric_rate", at_least=Estimate(0.6, 0.05, (0.5000047, 0.7)), **changes)
    verdict = saved("ergodicity-sampler", parts={"geometric_rate": rate})
    assert view_of(verdict).answer().headline == f"Geometric, at a rate of {bracket}"
    assert f"geometric rate: {bracket}" in words(verdict)
    assert verdict.plot().axes[0].get_title() == f"the bracket: {bracket}"


def test_a_verdict_with_no_other_figure_draws_its_rate():
    verdict = saved("ergodicity", parts={"rate": saved("rate-unstable")})
    assert verdict.plot().axes[0].get_title() == "no rate: unstable"


def test_a_sweep_of_two_constants_is_a_map_that_names_where_there_is_no_rate():
    figure = saved("sweep").plot()
    assert (figure.axes[0].get_xlabel(), figure.axes[0].get_ylabel()) == ("population", "damping")
    assert [label.get_text() for label in figure.legends[0].texts] == ["no number: unstable"]


def test_a_sweep_of_dimensions_is_a_line_and_may_be_per_evaluation():
    failed, *_, last = saved("sweep").points
    points = [
        dataclasses.replace(failed, constants={"dim": 2}),
        dataclasses.replace(last, constants={"dim": 10}, rate=ONE, evaluations=4),
        dataclasses.replace(last, constants={"dim": 100}, rate=ONE, evaluations=10),
    ]
    settings = {"over": {"dim": [2, 10, 100]}, "per": "evaluation"}
    sweep = with_settings("sweep", settings, points=points)
    assert view_of(sweep).title() == "Sweep of csa on sphere"
    assert view_of(sweep).answer() == (
        "Greatest at dim = 10",
        "rate per evaluation: 0.250 +- 0.025",
    )
    (axes,) = sweep.plot().axes
    np.testing.assert_array_equal(axes.lines[0].get_ydata(), [np.nan, 0.25, 0.1])
    assert (axes.get_xscale(), axes.lines[1].get_xdata().tolist()) == ("log", [2])


def test_running_times_are_compared_with_their_success_and_ties_are_named():
    first, second = saved("compare").entries
    entries = [
        dataclasses.replace(first, mean=None, runtime=ONE, success=ONE),
        dataclasses.replace(second, mean=None, status=Status.NOT_REACHED),
    ]
    ratios = [dataclasses.replace(saved("compare").ratios[0], distinct=False)]
    race = with_settings(
        "compare", {"targets": [1, 0.1]}, quantity="runtime", entries=entries, ratios=ratios
    )
    assert "expected evaluations to 0.1 success status" in words(race)
    assert view_of(race).answer().headline == "mala (2), mala (1) cannot be told apart"
    assert race.plot().axes[0].get_yticklabels()[1].get_text() == "mala (1) (no number)"


def test_a_fit_shows_what_is_fixed_what_has_no_error_and_each_mode():
    fit = saved("fit-profile")
    model = {"name": "y = b1*x", "rows": 24, "family": {"name": "poisson"}, "fixed": {"c": 2.0}}
    unknown = Estimate(1.0, math.inf, (-math.inf, math.inf))
    shown = words(
        with_settings(
            "fit-profile",
            {"model": model},
            parameters={"b1": ONE, "b2": unknown},
            position={"b2": np.array(7.0), "b1": 1.0},
            saved_profile={"b1": (0.5, math.inf), "b2": (1.0, 9.0)},
            deviance=3.0,
            modes=[*fit.modes, {"position": {"b1": 4.0, "b2": 5.0}, "shortfall": 1.5}],
        )
    )
    assert "b1 1 0.1 0.80 to 1.20 0.50 to no end" in shown
    assert "b2 none (best point found: 7) 1.0 to 9.0 c 2 (fixed)" in shown
    assert "family poisson Pearson's chi-square" in shown and "deviance 3 on 22 degrees" in shown
    assert "2 1.50 4 5" in shown


def test_a_history_that_was_made_up_after_descents_is_not_drawn():
    assert saved("fit-profile").history is None and len(saved("fit-profile").plot().axes) == 2
    assert len(saved("fit").plot().axes) == 4


class Observed(NamedTuple):
    x: Estimate


@pytest.mark.parametrize(
    ("name", "changes", "expected"),
    [
        ("run", {"mean": Observed(with_error(np.ones(2), np.full(2, np.inf)))}, "mean x [1, 1] +-"),
        ("run", {"mean": ONE}, "mean observed 1.00 +- 0.1"),
        (
            "minimize",
            {"value": math.inf, "position": {"a": np.ones(1)}},
            "not finite position a=[1]",
        ),
        ("drift", {"overflow_radius": np.float32(8)}, "overflow radius 8"),
    ],
)
def test_a_new_result_with_arrays_and_infinities_reads_as_its_saved_copy(name, changes, expected):
    result = saved(name, **changes)
    assert expected in words(result)
    assert repr(result) == repr(Saved(json.loads(result.to_json())))
