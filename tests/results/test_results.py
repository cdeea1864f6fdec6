import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from jbea.numerics.moments import Moments
from jbea.results import Estimate, mean_of, with_error
from jbea.results.result import plain


def test_the_interval_is_students():
    samples = [1.0, 2.0, 4.0]
    expected = stats.ttest_1samp(samples, 0).confidence_interval()
    assert mean_of(samples).interval == pytest.approx(tuple(expected))


def test_an_estimate_prints_to_the_digits_that_it_has():
    estimate = Estimate(0.13304812, 2.9e-5, (0.132991, 0.133105))
    assert str(estimate) == "0.133048 +- 2.9e-05 (95%: 0.132991 to 0.133105)"


@given(st.lists(st.floats(-1e3, 1e3), min_size=2, max_size=20), st.data())
def test_moments_of_two_stretches_are_those_of_the_whole(values, data):
    def moments(x):
        x = np.array([x])
        return Moments(x.size, x.mean(1), x.var(1) * x.size, x[:, -1])

    cut = data.draw(st.integers(1, len(values) - 1))
    whole = moments(values[:cut]).then(moments(values[cut:]))
    assert whole.mean[0] == pytest.approx(np.mean(values), abs=1e-9)
    assert whole.variance == pytest.approx(np.var(values), abs=1e-6)


def test_documents_are_strict_json():
    document = plain({"a": np.array([1, np.nan]), "b": mean_of([1.0])})
    assert json.loads(json.dumps(document, allow_nan=False)) == {
        "a": [1, None],
        "b": {"value": 1, "stderr": None, "interval": [None, None]},
    }


@pytest.mark.parametrize("freedom", [3, 249, 250, 4095, float("inf")])
def test_an_interval_is_students(freedom):
    expected = stats.t.interval(0.95, freedom)
    assert with_error(0, 1, freedom).interval == pytest.approx(expected, 1e-11)
