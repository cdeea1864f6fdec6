"""Constants, positions and types as users give them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import refused

import jbea
from jbea.core.adapters.naming import describe
from jbea.core.constants import COUNT, FRACTION, REAL, constant, constants_in, switch
from jbea.core.precision import cast, float_type
from jbea.core.vectors import as_position, entry_names, flat, log_norm, shaped


def test_a_domain_holds_only_the_ends_that_it_closes():
    assert [FRACTION.contains(x) for x in (0, 0.5, 1, np.nan)] == [False, True, True, False]
    assert [COUNT.contains(x) for x in (0, 1, 1.5)] == [False, True, False]
    assert (str(FRACTION), str(COUNT)) == ("(0, 1]", "the whole numbers of [1, inf)")


def test_the_domain_of_a_users_constant_is_declared_or_else_the_whole_line():
    class Own:
        def __init__(self):
            self.share, self.size, self.shift, self.dim, self._cache = 0.5, 2.0, -1.0, 3, 1.0
            self.domains = {"share": (0, 1)}

    found = {each.path: each.domain for each in constants_in(Own())}
    assert found == {("share",): jbea.Domain(0, 1), ("size",): REAL, ("shift",): REAL}


def test_a_pytree_is_flattened_in_the_order_of_its_names_and_back():
    position = as_position({"b": [[1, 2]], "a": 3.0})
    assert flat(position).tolist() == [3, 1, 2]
    assert entry_names(position) == ["a", "b[0, 0]", "b[0, 1]"]
    assert shaped(np.arange(6).reshape(2, 3), position)["b"].tolist() == [[[1, 2]], [[4, 5]]]


@pytest.mark.parametrize("size", [1e-30, 1.0, 1e30])
def test_a_norm_survives_where_its_square_would_not(size):
    found = jax.jit(log_norm)(size * np.array([3, 4], "float32"))
    assert found == pytest.approx(np.log(5 * size), rel=1e-6)


def test_casting_changes_floats_and_leaves_integers_and_keys():
    key = jax.random.key(0)
    found = cast([jnp.ones(2), np.int8(1), key], "float64")
    assert (found[0].dtype, found[1].dtype) == (np.float64, np.int8) and found[2] is key
    assert (float_type(float), float_type(np.float32)) == ("float64", "float32")


def test_settings_list_a_small_array_and_mark_a_users_function():
    def sphere(x):
        return x

    assert describe({"small": np.ones(2), "large": np.ones(999), "f": sphere}) == {
        "small": [1, 1],
        "large": "array of shape (999,)",
        "f": {"name": "sphere", "built_in": False},
    }


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: constant("c", 10**400), "c is too large for a float"),
        (lambda: constant("c", "fast"), "c must be a number, got 'fast'"),
        (lambda: constant("c", [1, 2]), r"c must be one number, got shape \(2,\)"),
        (lambda: constant("c", [1, 0], array=True), r"c must lie in \(0, inf\), got \[1. 0.\]"),
        (lambda: switch("active", "yes"), "active must be true or false, got 'yes'"),
        (lambda: as_position([]), "start is empty"),
        (lambda: as_position([[1], [2, 3]]), "start must hold real numbers"),
        (lambda: jax.eval_shape(lambda x: cast(x, "float32"), 1.0), "an argument is traced"),
    ],
)
def test_bad_input_is_refused_in_one_line(call, message):
    with refused(message):
        call()
