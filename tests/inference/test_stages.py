"""The stages of a fit, each alone: on surfaces in NumPy, and on clones that are made by hand."""

from types import SimpleNamespace

import numpy as np
import pytest

from jbea import bea
from jbea.inference.fitting import optimum, scan, search
from jbea.inference.fitting.covariance import Clones, Cloning, from_clones, from_curvature
from jbea.inference.fitting.judgement import Judgement, Solution, about_search, judge
from jbea.inference.fitting.polish import Candidates, polish
from jbea.inference.surface import Rounding, Surface
from jbea.results import Status

ROUNDING = Rounding(1e-14, 1e-4)
BOUNDED, OPEN = (
    bea.regression(lambda p, x: p["a"] * x + p["b"], [0, 1, 2], [1, 2, 4], bounds)
    for bounds in ({"a": (-9, 9), "b": (-9, 9)}, {"a": (0, None), "b": (-9, 9)})
)


class InNumPy(Surface):
    """A function of two coordinates in the box from -9 to 9, with derivatives by differences."""

    def __init__(self, function, model=BOUNDED):
        self.function, self.model, self.evaluations = function, model, 0
        self.low, self.high = np.full(2, -9.0), np.full(2, 9.0)

    def __call__(self, x, batch=0):
        return self.function(*x.T)

    def derivatives(self, x, bases=None):
        def slopes(function, x):
            return (
                np.stack([function(x + h) - function(x - h) for h in 1e-5 * np.eye(2)], -1) / 2e-5
            )

        return slopes(self, x), -slopes(lambda x: slopes(self, x), x)

    def unit_power(self, value):
        return 1.0

    def rounding_error(self, value, spacing):
        return ROUNDING.error

    def rounding(self, point):
        return ROUNDING


VALLEY = InNumPy(lambda a, b: -100 * (b - a**2) ** 2 - (1 - a) ** 2)
BOWL = InNumPy(lambda a, b: -(a**2 + a * b + b**2))
STARTS = np.array([[-1.2, 1], [3, -4], [0, 0]])


def test_the_polish_follows_a_bent_valley_from_each_start():
    ends = polish(VALLEY, STARTS)
    assert ends.converged.all() and ends.x == pytest.approx(np.ones((3, 2)), abs=1e-6)


def test_the_polish_stops_at_a_bound_and_leaves_pinned_coordinates():
    beyond = InNumPy(lambda a, b: -((a - 12) ** 2) - (b - a / 3) ** 2)
    assert polish(beyond, STARTS).x == pytest.approx(np.tile([9, 3], (3, 1)))
    ends = polish(VALLEY, STARTS[:1], pinned=np.array([[True, False]]))
    assert ends.x[0] == pytest.approx([-1.2, 1.44])


def knots(surface):
    return scan.knots_of(np.linspace(surface.low, surface.high, 99), surface)


def test_a_scan_counts_every_peak_and_finds_the_highest(monkeypatch):
    rugged = InNumPy(lambda a, b: np.cos(40 * np.pi * (a - 0.005)) - (a - 3) ** 2 - b**2)
    found = scan.scan(rugged, np.array([0.005, 0]), knots(rugged), 1e-8)
    assert found.peaks.tolist() == [359, 0] and found.resolved.all()
    assert found.x[0] == pytest.approx([3, 0], abs=0.1) and found.rugged.tolist() == [True, False]
    monkeypatch.setattr(scan, "_WORK", 1)
    assert scan.scan(rugged, np.zeros(2), knots(rugged), 1e-8).resolved.tolist() == [False, True]


def test_a_scan_of_a_vast_range_reaches_down_to_every_decade():
    vast = SimpleNamespace(low=np.array([0.0]), high=np.array([1e20]))
    (ends,) = knots(vast)
    assert ends[0] == 0 and ends[1] < 1e-10 and (ends[2:] / ends[1:-1]).max() < 17


def candidates(surface, x):
    x = np.array(x, float)
    return Candidates(x, surface(x), np.ones(len(x), bool))


def found_by(surface=BOWL, x=((0, 0),), exhausted=True, peaks=(0, 0), **fields):
    last = scan.Scan(np.zeros((0, 2)), np.array(peaks), np.array([exhausted, True]))
    scans = search.Scans(candidates(surface, x), ROUNDING, last, exhausted)
    fields = {"agreeing": 4, "tried": 4, "evaluations": 0} | fields
    return search.Search(surface=surface, scans=scans, **fields)


TWO_PEAKS = InNumPy(lambda a, b: np.maximum(-((a + 3) ** 2) - 1, -900 * (a - 3) ** 2) - b**2)


def test_a_scan_improves_on_populations_and_overrules_descents_that_agree():
    agreed = candidates(TWO_PEAKS, [[-3, 0]] * 4)
    assert search.refine_descents(search.Descents(TWO_PEAKS, STARTS * 3, agreed), 0) is None
    populations = SimpleNamespace(
        surface=TWO_PEAKS,
        candidates=agreed,
        knots=knots(TWO_PEAKS),
        agreeing=4,
        tried=4,
        evaluations=0,
    )
    found = search.refine_populations(populations, None, 0, polished=True)
    assert found.improved and found.candidates.best == pytest.approx([3, 0], abs=1e-6)
    assert found.candidates.x[search.distinct_modes(found), 0] == pytest.approx([3, -3])
    message = about_search(found, search.distinct_modes(found), ["a", "b"])
    assert "1 more nearly as good" in message and "all 4 populations had missed" in message


def test_agreement_is_qualified_only_if_other_optima_were_met():
    assert about_search(found_by(), [0], ["a", "b"]) == ""
    rugged = found_by(exhausted=False, peaks=(1200, 2), tried=8, populations=True)
    assert about_search(rugged, [0], ["a", "b"]).startswith(
        "4 of 8 populations reached this optimum. Along a lie 1,200 other local optima, more than"
    )


def test_the_curvature_gives_a_covariance_only_at_a_smooth_peak_inside_the_box():
    root = from_curvature(BOWL, np.zeros(2), ROUNDING).root
    np.testing.assert_allclose(root.T @ root, np.linalg.inv([[2, 1], [1, 2]]), 1e-6)
    kinked = InNumPy(lambda a, b: -np.abs(a) - b**2)
    assert from_curvature(kinked, np.zeros(2), ROUNDING) is None
    assert from_curvature(BOWL, np.array([9.0, 0]), ROUNDING) is None


WHITE = np.array([[1.0, 1], [1, -1], [-1, 1], [-1, -1]])


def cloning(later=((1, 0), (0, 1)), steady=True):
    """Power times covariance is first the identity, and then `later.T @ later`."""
    return Cloning(Clones(WHITE / 10, 100, steady), Clones(WHITE @ later / 100, 1e4, steady))


def test_the_clones_covariance_stands_unless_it_confirms_the_curvature():
    near = from_clones(cloning(), BOWL, np.zeros(2), Status.OK, curved=True)
    assert not near.cloned and np.sum(near.root**2, 0) == pytest.approx([2 / 3, 2 / 3])
    far = from_clones(cloning(3 * np.eye(2)), BOWL, np.zeros(2), Status.OK, curved=True)
    assert far.cloned and np.sum(far.root**2, 0) == pytest.approx([9, 9])
    loose = cloning(np.diag([1, 10]))
    ridge = from_clones(loose, BOWL, np.zeros(2), Status.UNIDENTIFIABLE, curved=True)
    assert ridge.determined.tolist() == [True, False]


def cliff(a, b):
    return np.where(a > 0, -np.inf, a - b**2)


def judged(jacobian=1.0, polished=True, **changes):
    solution = Solution(found_by(), cloning(), np.zeros(2), 0.0, ["a", "b"])._replace(**changes)
    return judge(solution, jacobian * np.eye(2), polished=polished)


@pytest.mark.parametrize(
    ("changes", "status", "words"),
    [
        ({}, "ok", ""),
        ({"jacobian": 1e-9}, "ok", ""),
        ({"search": found_by(improved=True, exhausted=False)}, "unconverged", "try them all"),
        ({"search": found_by(agreeing=1)}, "unconverged", "Only one of 4"),
        ({"search": found_by(lacks_bounds=True, tried=8)}, "unconverged", "Give bounds"),
        ({"search": found_by(lacks_bounds=True, tried=8, descended=4)}, "ok", ""),
        ({"search": found_by(InNumPy(cliff))}, "irregular", "as soon as a is raised"),
        ({"gain": 1.0}, "unconverged", "still improving"),
        ({"cloning": cloning(steady=False)}, "unconverged", "did not settle"),
        ({"cloning": cloning([[7, -7], [0.7, 0.7]])}, "unidentifiable", "a by 1, b by -1"),
        ({"x": np.array([8.99, 0])}, "on_bound", "a = 9"),
        ({"gain": 1.0, "jacobian": 1e-9}, "on_bound", "edge of the support"),
        ({"cloning": cloning(np.eye(2) / 10)}, "irregular", "a kink"),
        ({"cloning": cloning(np.eye(2) / 10), "polished": False}, "irregular", "with the polish"),
    ],
)
def test_each_check_gives_its_status(changes, status, words):
    judgement = judged(**changes)
    assert judgement.status == status and words in judgement.message


@pytest.mark.parametrize(("truth", "status"), [(1e8, "ok"), (np.inf, "unbounded")])
def test_an_open_range_is_widened_while_the_optimum_is_at_its_end(monkeypatch, truth, status):
    def within_ranges(model, options):
        x = np.array([min(truth, model.prior.parts["a"].high), 0])
        found = found_by(InNumPy(np.add))
        found.surface.like = {"a": np.zeros(()), "b": np.zeros(())}
        covariance = from_curvature(BOWL, np.zeros(2), ROUNDING)
        chart = optimum.chart_of(model)
        return optimum.Optimum(model, chart, found, [0], x, covariance, Judgement(Status.OK))

    monkeypatch.setattr(optimum, "_within_ranges", within_ranges)
    best = optimum.find_optimum(OPEN, None)
    assert best.status == status and best.covariance.determined.all() == (status == "ok")
    assert best.x[0] == min(truth, 4e15)  # 1,000 times the largest response, widened twice
