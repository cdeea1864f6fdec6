"""Each check fails on a window that breaks its premise, and on no other, traced or not."""

import jax
import numpy as np
import pytest
from windows import window_of

from jbea.analysis.checks import CHECKS, floats, spread
from jbea.analysis.rate import checks as rate
from jbea.core.precision import working_in
from jbea.engine.window import Window
from jbea.numerics.moments import Moments

RANDOM = np.random.default_rng(0)
NOISE = RANDOM.normal(size=(256, 200))
ONE = np.arange(256) == 0
IN_FLOAT32, IN_FLOAT64 = (rate.RanksResolved(t, 9, 0.0) for t in ("float32", "float64"))


def of_a_mean(x, dtype="float64", **health):
    return window_of({"value": x, "position": x}, dtype, **health)


def of_a_rate(log_norm=2 + NOISE, log_eta=NOISE, dtype="float64", **health):
    return window_of({"value": -log_eta, "log_eta": log_eta, "log_norm": log_norm}, dtype, **health)


def fails(check, window):
    return bool(check.fails(window, window.moments["value"].mean))


ALTERNATING = np.tile([1.0, -1.0], (256, 100))
CASES = {  # the check, a window that passes, one that fails, and then its status and cause
    "NaN": (floats.Finite(), of_a_mean(NOISE), of_a_mean(NOISE * np.nan), "not_finite", "NaN"),
    "an undone step": (
        floats.NoStepUndone(),
        of_a_mean(NOISE),
        of_a_mean(NOISE, undone=1 * ONE),
        "unstable",
        "in 0.4% of the chains",
    ),
    "a rounded test": (
        floats.AcceptanceResolved(),
        of_a_mean(NOISE, rounding=1 * ONE),
        of_a_mean(NOISE, "float32", rounding=np.full(256, 100)),
        "imprecise",
        "in float32",
    ),
    "a mean far from 0": (
        floats.MeanResolved(),
        of_a_mean(10 + NOISE, "float32"),
        of_a_mean(1e5 + NOISE, "float32"),
        "imprecise",
        "float64",
    ),
    "a rare event": (
        spread.SpreadShared(),
        of_a_mean(1.0 * (NOISE > 2)),
        of_a_mean(1.0 * (NOISE > 3.9)),
        "heavy_tailed",
        "few chains",
    ),
    "no variance": (
        spread.FiniteVariance(),
        of_a_mean(RANDOM.standard_t(5, (256, 200))),
        of_a_mean(RANDOM.standard_t(1.5, (256, 200))),
        "heavy_tailed",
        "variance may be infinite",
    ),
    "an event that is never met": (
        spread.ObservableVaries(),
        window_of({"value": 1.0 * (NOISE > 2), "position": NOISE}),
        window_of({"value": 1.0 * (NOISE > 9), "position": NOISE}),
        "heavy_tailed",
        "was 0 in all 200 steps",
    ),
    "one point": (
        spread.SpreadRemains(),
        of_a_mean(1e12 + NOISE),
        of_a_mean(1 + 1e-16 * NOISE),
        "stuck",
        "one point",
    ),
    "one path": (spread.PathsDiffer(), of_a_mean(NOISE), of_a_mean(ALTERNATING), "stuck", "period"),
    "a stall": (
        rate.StaysNear(23),
        of_a_rate(),
        of_a_rate(2 + NOISE + 30 * ONE[:, None], NOISE - 1),
        "unstable",
        "runs away in 0.391% of 256 runs (95%: 0.069% to 2.18%): ln sigma falls by",
    ),
    "a flight": (
        rate.StaysNear(23),
        of_a_rate(9 * NOISE),  # wide swings, from which chains return
        of_a_rate(30 + NOISE, NOISE + 1),
        "unstable",
        "diverges",
    ),
    "ties": (
        IN_FLOAT32,
        of_a_rate(dtype="float32", ties=1 * ONE),
        of_a_rate(dtype="float32", ties=np.full(256, 18)),
        "imprecise",
        "tie in 1.00%",
    ),
    "steps below the grain": (
        IN_FLOAT32,
        of_a_rate(15 + NOISE),
        of_a_rate(15 + NOISE, dtype="float32"),
        "imprecise",
        "float32 is too coarse",
    ),
    "a plateau": (IN_FLOAT64, of_a_rate(), of_a_rate(ties=np.full(256, 18)), "stuck", "flat"),
    "rounded sums": (
        rate.SumsResolved(),
        of_a_rate(dtype="float32"),
        of_a_rate(log_eta=ALTERNATING + 1e-5 * NOISE, dtype="float32"),
        "imprecise",
        "sums of ln eta",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_check_tells_a_broken_premise_and_names_it(name):
    check, sound, broken, status, cause = CASES[name]
    assert (fails(check, sound), fails(check, broken)) == (False, True)
    assert check.fault(broken).status == status and cause in check.fault(broken).message


def test_the_checks_give_the_same_answers_under_jit():
    def traced(check, window):
        def of_arrays(arrays, health):
            moments = {name: Moments(window.steps, *each) for name, each in arrays.items()}
            own = Window(moments, window.moves, health, window.dtype)
            return check.fails(own, moments["value"].mean)

        arrays = {name: (m.mean, m.squares, m.last) for name, m in window.moments.items()}
        return of_arrays(*jax.tree.map(jax.numpy.asarray, (arrays, window.health)))

    with working_in("float64"):
        found = jax.jit(lambda: [[traced(c, w) for w in ws[:2]] for c, *ws in CASES.values()])()
    assert np.array_equal(found, [[False, True]] * len(CASES))


def test_ties_last_unless_the_chains_are_on_their_way_in():
    far, nearer = of_a_rate(30 + NOISE), of_a_rate(20 + NOISE[::-1])
    assert not IN_FLOAT64.lasts(far, nearer) and IN_FLOAT64.lasts(nearer, far)


def test_every_average_has_the_shared_checks_with_the_deepest_cause_first():
    shared = [
        floats.Finite,
        floats.NoStepUndone,
        floats.AcceptanceResolved,
        spread.FiniteVariance,
        spread.SpreadShared,
    ]
    assert [type(check) for check in CHECKS if type(check) in shared] == shared
