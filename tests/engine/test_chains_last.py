"""The chains-last transform against `jax.vmap`, on generated programs."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax import lax

import jbea
from jbea.core.draws import normal
from jbea.core.precision import own_switches
from jbea.engine.backend import local_backend
from jbea.engine.batching import rules
from jbea.engine.batching.chains_last import chains_last

SIZE, CHAINS = 4, 16
MATRIX = np.random.default_rng(0).normal(size=(SIZE, SIZE)).astype("float32") / 2


@jax.custom_jvp
def softened(x):
    return jnp.tanh(x)


softened.defjvp(lambda primals, tangents: (softened(*primals), 2 * tangents[0]))


@jax.custom_vjp
def doubled(x):
    return jnp.sin(x)


doubled.defvjp(lambda x: (doubled(x), x), lambda x, g: (3 * g * x,))


def uneven_loop(x, key, a):
    def body(carry):
        n, y, key = carry
        key, sub = jax.random.split(key)
        return n + 1, y / 2 + jax.random.uniform(sub, y.shape), key

    turns = jax.random.randint(key, (), 0, 4)
    return lax.while_loop(lambda carry: carry[0] < turns, body, (0, x, key))[1]


def scanned(x, key, a):
    def body(carry, row):
        (n, y), (value, sub, fixed) = carry, row
        return (n + 1, y / 2 + value * fixed + n), y + jax.random.normal(sub)

    (_, last), all_ = lax.scan(body, (0, 0.0), (x, jax.random.split(key, SIZE), a[0]), reverse=True)
    return all_ + last


def random_index(key):
    return jax.random.randint(key, (), 0, SIZE)


PIECES = {
    "normal": lambda x, k, a: x + jax.random.normal(k, x.shape),
    "own normal": lambda x, k, a: x + normal(k, (SIZE, 3), x.dtype).sum(1),
    "bernoulli": lambda x, k, a: jnp.where(jax.random.bernoulli(k, 0.3, x.shape), x, -x),
    "small bits": lambda x, k, a: x + jax.random.bits(k, x.shape, "uint8") / 256,
    "permutation": lambda x, k, a: jax.random.permutation(k, x),
    "categorical": lambda x, k, a: x + jax.random.categorical(k, x),
    "keys": lambda x, k, a: x + jax.vmap(jax.random.uniform)(jax.random.split(k, SIZE)),
    "folds": lambda x, k, a: (
        x + jax.vmap(lambda i: jax.random.uniform(jax.random.fold_in(k, i)))(jnp.arange(SIZE))
    ),
    "fixed key": lambda x, k, a: (
        x + jax.random.uniform(jax.random.fold_in(jax.random.key(1), random_index(k)))
    ),
    "cond": lambda x, k, a: lax.cond(x[0] > 0, lambda: x * 2, lambda: a[1]),
    "shared cond": lambda x, k, a: lax.cond(a[0, 0] > 0, jnp.cos, jnp.negative, x),
    "switch": lambda x, k, a: lax.switch(random_index(k), [jnp.sin, jnp.abs, jnp.flip], x),
    "scan": scanned,
    "while": uneven_loop,
    "loops in a batch": lambda x, k, a: jax.vmap(uneven_loop, (0, 0, None))(
        jnp.outer(x, x), jax.random.split(k, SIZE), a
    ).mean(0),
    "shared loops in a batch": lambda x, k, a: jax.vmap(
        lambda n, y: lax.while_loop(lambda c: c[0] < n, lambda c: (c[0] + 1, c[1] / 2), (0, y))[1]
    )(jnp.arange(SIZE), x),
    "fori": lambda x, k, a: lax.fori_loop(
        0, jnp.int32(a[0, 0] * 0 + 3), lambda i, y: y + x[i], a[2]
    ),
    "gather": lambda x, k, a: x[jax.random.randint(k, (SIZE,), 0, SIZE)] + a[random_index(k)],
    "scatter": lambda x, k, a: x.at[random_index(k)].set(1.0).at[1:3].add(x[:2]),
    "update": lambda x, k, a: lax.dynamic_update_slice(x, x[2:], (jnp.int32(a[0, 0] * 0 + 1),)),
    "sort": lambda x, k, a: jnp.sort(x) + lax.top_k(x, 2)[0][1],
    "argsort": lambda x, k, a: x[jnp.argsort(jax.random.uniform(k, x.shape))],
    "matrix": lambda x, k, a: a @ x + x @ a,
    "own matrix": lambda x, k, a: jnp.tanh(jnp.outer(x, a[0]) @ jnp.outer(a[1], x)).T @ x,
    "einsum": lambda x, k, a: jnp.einsum("ij,kj,ik->i", a * x, a + x, jnp.sin(a - x)) / 9,
    "shapes": lambda x, k, a: jnp.stack([x, x * x], 1).reshape(2, SIZE).T.max(1) / 2,
    "pieces": lambda x, k, a: jnp.concatenate([jnp.stack([*x][:2]), a[0, :1], jnp.cumsum(x)[3:]]),
    "barrier": lambda x, k, a: jnp.subtract(*lax.optimization_barrier((x * 3, a[0]))),
    "custom jvp": lambda x, k, a: softened(x) + jax.grad(lambda y: softened(y).sum())(x),
    "custom vjp": lambda x, k, a: doubled(x) + jax.grad(lambda y: doubled(y).sum())(x),
    "remat": lambda x, k, a: jax.checkpoint(jax.nn.relu)(jnp.clip(x, -1, a[0, 0] + 2)),
}


@own_switches()  # as the engine does: both ways get the same keys
def compare(names, seed, impl="threefry2x32"):
    def program(a, own):
        x, key = own
        for index, name in enumerate(names):
            x = jnp.clip(PIECES[name](x, jax.random.fold_in(key, index), a), -4, 4)
        return x

    x = np.random.default_rng(seed).normal(size=(SIZE, CHAINS))
    keys = jax.random.split(jax.random.key(seed, impl=impl), CHAINS)
    args = MATRIX.astype(jnp.result_type(float)), (x, keys)
    found = jax.jit(chains_last(program), compiler_options=local_backend().options("fast"))(*args)
    reference = jax.jit(
        jax.vmap(program, (None, -1), -1), compiler_options=local_backend().options("quick")
    )
    np.testing.assert_allclose(found, reference(*args), rtol=1e-3, atol=1e-3)


@pytest.mark.internals
@pytest.mark.parametrize("first", range(0, len(PIECES), 5))
def test_every_piece_matches_vmap(first):
    compare(list(PIECES)[first : first + 5], seed=first)


@settings(max_examples=3)
@given(st.lists(st.sampled_from(list(PIECES)), min_size=2, max_size=4), st.integers(0, 2**31 - 1))
def test_generated_programs_match_vmap(names, seed):
    compare(names, seed)


@pytest.mark.internals
@pytest.mark.parametrize("shape", [(13,), (97,), (1000,), (5, 5), (29, 3, 14), (0, 20)])
def test_a_reduction_in_stages_takes_each_term_once(shape):
    def program(_, x):
        least = jnp.min(x, initial=99), jnp.max(x, -1), jnp.any(x == 7), jnp.all(x != 9, 0)
        return x.sum(), x.sum(0), x.ravel() @ x.ravel(), *least

    x = np.random.default_rng(0).integers(-500, 500, (*shape, CHAINS)).astype("float32") // 8
    found, expected = jax.jit(chains_last(program))((), x), jax.vmap(program, (None, -1), -1)((), x)
    jax.tree.map(np.testing.assert_array_equal, found, expected)


@pytest.mark.internals
def test_draws_match_in_float64():
    with jax.enable_x64(True):
        compare(["normal", "while", "keys"], 0)


@pytest.mark.internals
def test_other_generators_are_left_to_vmap():
    compare(["normal"], 0, impl="rbg")
    with jax.threefry_partitionable(False):
        compare(["normal", "keys"], 0)


def walk(fault):
    """Each fault has its own trace, since the fallback is remembered."""
    return jbea.kernel(lambda x, key: x + len(fault) * jax.random.normal(key, x.shape))


@pytest.mark.parametrize("fault", ["wrong numbers", "exception"])
def test_a_broken_rule_falls_back_to_vmap_with_a_warning(monkeypatch, fault):
    rule = rules.RULES["random_bits"]

    def broken(*args):
        if fault == "exception":
            raise KeyError("shape")
        return [rule.apply(*args)[0] * 3]

    monkeypatch.setitem(rules.RULES, "random_bits", rule._replace(apply=broken))
    with pytest.warns(jbea.BatchingWarning, match="jax.vmap"):
        found = jbea.run(walk(fault), np.zeros(3), key=0, chains=10, steps=5)
    expected = jbea.run(walk(fault), np.zeros(3), key=0, chains=10, steps=5, batching="vmap")
    assert found.settings["batching"] == "vmap"
    np.testing.assert_array_equal(found.state, expected.state)


@pytest.mark.internals
def test_a_rule_with_an_unknown_parameter_does_not_apply():
    eqn = jax.make_jaxpr(lambda key: jax.random.bits(key, (2,)))(jax.random.key(0)).eqns[0]
    rule = rules.RULES["random_bits"]
    assert rules.recognizes(rule, eqn)
    assert not rules.recognizes(rule, eqn.replace(params=eqn.params | {"novelty": 1}))
    assert not rules.recognizes(rule, eqn.replace(params=eqn.params | {"num_streams": 2}))
