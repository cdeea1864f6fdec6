"""A slice of `benchmarks/trials.py`: the first trial of each family."""

import pytest

pytest.importorskip("numpyro")
import trials
from problems.trial import Trial, against

from jbea.results import with_error

# The kernels of these have tests of their own, which would only compile them again.
ELSEWHERE = {f.__name__ for f in trials.GROWTH_AND_TIMES} - {"blocks", "absorption", "rescaled"}
TURNS = reversed(list(enumerate(trials.TURNS)))
FIRST = {family.__name__: number for number, family in TURNS if family.__name__ not in ELSEWHERE}
QUICK = ("autoregression", "finite", "bowl")


@pytest.mark.parametrize(
    "family", [pytest.param(name, marks=[pytest.mark.slow] * (name not in QUICK)) for name in FIRST]
)
def test_a_random_problem_gets_its_answer_if_it_has_one(family):
    found = trials.trial(FIRST[family])
    assert found["outcome"] == ("right" if found["answerable"] else "refused"), found


def test_a_truth_far_from_its_estimate_counts_as_false():
    near, far = (against(with_error(0.0, 1.0), truth) for truth in (3.0, 6.0))
    assert near == [(-3.0, False)]
    assert [Trial("", "", "ok", "", checks).false for checks in (near, far)] == [False, True]
