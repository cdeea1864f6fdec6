"""Short chains take one program, and programs that are begun early are the ones that are used."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.stages import Lowered

import jbea
from jbea import bea, es
from jbea.core.adapters.adoption import as_kernel
from jbea.core.precision import working_in
from jbea.core.tracing import public
from jbea.engine import ensemble as ensembles
from jbea.engine.ahead_of_time import compile_ahead
from jbea.engine.batching import rules
from jbea.engine.ensemble import Ensemble
from jbea.engine.starts import as_starts

STARTS = as_starts(np.zeros(3), None, 64)


def autoregression(factor):
    """Each factor is another program."""
    return as_kernel(jbea.kernel(lambda x, key: factor * x + jax.random.normal(key, x.shape)))


@pytest.fixture
def compilations(monkeypatch):
    """The texts of the programs with a loop that are compiled."""
    found, compile_ = [], Lowered.compile

    def counted(self, *options):
        found.extend(text for text in [self.as_text()] if "stablehlo.while" in text)
        return compile_(self, *options)

    monkeypatch.setattr(Lowered, "compile", counted)
    return found


def test_a_brief_run_changes_its_program_when_that_pays_and_keeps_its_draws(
    monkeypatch, compilations
):
    monkeypatch.setattr(ensembles, "break_even", lambda *_: 64 * 20)
    brief = Ensemble(autoregression(0.51), STARTS, key=0, brief=True)
    counts = [len(compilations)]
    for _ in range(3):
        brief.advance(8)
        counts.append(len(compilations))
    assert np.diff(counts).tolist() == [1, 0, 1]  # the first also serves to check the second
    plain = Ensemble(autoregression(0.51), STARTS, key=0, batching="vmap")
    plain.advance(24)
    np.testing.assert_allclose(brief.state, plain.state, atol=1e-5)


def test_a_brief_run_still_checks_chains_last_before_it_changes_to_it(monkeypatch):
    monkeypatch.setattr(ensembles, "break_even", lambda *_: 64 * 10)
    rule = rules.RULES["random_bits"]
    broken = rule._replace(apply=lambda *args: [rule.apply(*args)[0] * 3])
    monkeypatch.setitem(rules.RULES, "random_bits", broken)
    brief = Ensemble(autoregression(0.52), STARTS, key=0, brief=True)
    brief.advance(8)
    with pytest.warns(jbea.BatchingWarning, match="chains agree"):
        brief.advance(8)


@pytest.mark.parametrize(("brief", "factor", "programs"), [(True, 0.53, 1), (False, 0.54, 2)])
def test_an_ensemble_uses_what_was_compiled_ahead(compilations, brief, factor, programs):
    @public
    def work():
        kernel = autoregression(factor)
        Ensemble(kernel, STARTS, key=0)  # which compiles its start
        before = len(compilations)
        compile_ahead(kernel, STARTS, dtype=None, brief=brief)
        Ensemble(kernel, STARTS, key=0, brief=brief).advance(8)
        return len(compilations) - before

    assert work() == programs


def test_many_chains_in_wide_blocks_are_the_same_chains():
    for kernel in (bea.random_walk(bea.normal_target, 1.0), es.chain(es.xnes(3), es.sphere)):
        few, many = (jbea.run(kernel, np.ones(3), key=0, chains=n, steps=20) for n in (64, 4096))
        np.testing.assert_array_equal(few.state.position, many.state.position[:64])


def _halved_until_small(x, key):
    x = x + 4 * jax.random.uniform(key, x.shape)
    return jax.lax.while_loop(lambda x: x.sum() > 1, lambda x: x / 2, x)


def _with_one_batch_axis(x, key):
    def on_host(x):
        assert x.ndim == 1
        return np.asarray(x) / 2

    shape = jax.ShapeDtypeStruct(x.shape, x.dtype)
    return jax.pure_callback(on_host, shape, x, vmap_method="expand_dims")


@pytest.mark.parametrize("step", [_halved_until_small, _with_one_batch_axis])
def test_a_common_key_moves_each_of_a_pair_as_a_step_does(step):
    kernel, key = as_kernel(jbea.kernel(step)), jax.random.key(0)
    with working_in("float64"):
        pair = jnp.zeros(3), jnp.full(3, 50.0)
        np.testing.assert_allclose(kernel.coupling().step(*pair, key), [step(x, key) for x in pair])
