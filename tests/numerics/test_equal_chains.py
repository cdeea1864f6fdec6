"""The tests of convergence, on a quantity that is the same in all chains."""

import numpy as np

from jbea.numerics.convergence import settled


def test_many_equal_means_have_settled_whatever_their_sum_rounds_to():
    means = np.full((4096, 2), 6.705631094)
    assert means.std(0).max() > 1e-14 * 6.7  # by the rounding of their mean
    assert settled(means, means, "float64")
