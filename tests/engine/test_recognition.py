"""Stored steps are used only if they are known to be those of the kernel at hand."""

import functools
import shutil
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import refused

import jbea
from jbea import mcmc
from jbea.core.former_normals import FORMER_NORMALS
from jbea.engine.checkpoint import recognition
from jbea.engine.checkpoint.python_code import code_digests

SAVED = Path(__file__).parents[1] / "saved/revision-2"


def walk(log_density, folder=None):
    kernel = mcmc.random_walk(log_density, 0.2)
    return jbea.run(kernel, 0.0, key=0, chains=64, burn_in=100, steps=200, checkpoint=folder)


def huber(x, cut, xp=jnp):
    """A normal, whose tails past `cut` are exponential. No first step from 0 reaches them."""
    return -xp.where(abs(x) < cut, x**2 / 2, cut * (abs(x) - cut / 2)).astype(x.dtype)


def traced(cut):
    return lambda x: huber(x, cut)


def on_host(function):
    def log_density(x):
        shape = jax.ShapeDtypeStruct((), x.dtype)
        return jax.pure_callback(
            lambda x: function(np.asarray(x)), shape, x, vmap_method="expand_dims"
        )

    return log_density


@pytest.fixture
def upgrade(monkeypatch):
    """Another version, which may also trace every function otherwise."""

    def upgrade(*, retraced):
        monkeypatch.setattr(recognition, "current_versions", lambda: "a later version")
        if retraced:
            monkeypatch.setattr(recognition, "spelled", lambda key: ["another trace"])

    return upgrade


def test_an_unedited_callback_is_replayed_though_it_counts_its_calls(tmp_path, replaying):
    calls = []
    density = on_host(lambda x: calls.append(1) or huber(x, 1.0, np))
    expected = walk(density, tmp_path).to_json()
    replaying()
    assert walk(density, tmp_path).to_json() == expected


def test_a_traced_function_may_keep_what_it_was_called_with(tmp_path):
    seen = []
    found = walk(lambda x: seen.append(x) or huber(x, 1.0), tmp_path)
    assert found.variance == walk(traced(1.0)).variance


def test_an_edit_of_what_a_callback_loads_is_seen_on_the_stored_states(tmp_path):
    file = tmp_path / "cut.txt"
    density = on_host(lambda x: huber(x, float(file.read_text()), np))
    file.write_text("100")
    walk(density, tmp_path / "c")
    file.write_text("1")
    with refused("other steps from the stored states"):
        walk(density, tmp_path / "c")


def test_an_edit_of_a_callback_that_no_stored_step_meets_is_computed_again(tmp_path):
    old, new = (on_host(functools.partial(huber, cut=cut, xp=np)) for cut in (100.0, 3.9))
    walk(old, tmp_path)
    found = walk(new, tmp_path)
    assert found.variance == walk(new).variance and "has changed" in found.message
    assert list(tmp_path.glob("earlier-*/save-*")) and str(tmp_path) not in found.to_json()


def test_a_callback_with_its_own_random_numbers_is_computed_again_for_that_reason(tmp_path):
    random = np.random.default_rng(0)
    density = on_host(lambda x: huber(x, 1.0, np) + random.random(x.shape, np.float32))
    walk(density, tmp_path)
    assert "another step each time" in walk(density, tmp_path).message


@pytest.mark.parametrize("retraced", [False, True])
def test_an_upgrade_alone_keeps_the_steps(tmp_path, upgrade, replaying, retraced):
    expected = walk(traced(1.0), tmp_path).to_json()
    upgrade(retraced=retraced)
    replaying()
    assert walk(traced(1.0), tmp_path).to_json() == expected


@pytest.mark.parametrize("cut", [0.01, 1.0, 3.9])
def test_an_edit_with_an_upgrade_is_computed_again(tmp_path, upgrade, cut):
    walk(traced(100.0), tmp_path)
    upgrade(retraced=True)
    found = walk(traced(cut), tmp_path)
    assert found.variance == walk(traced(cut)).variance and "began again" in found.message


def test_other_data_with_an_upgrade_are_computed_again(tmp_path, upgrade):
    def model(last):
        return jbea.bea.Model(jbea.bea.normal(), [1.0, last], lambda p, y: -abs(p - y))

    walk(model(50.0), tmp_path)
    upgrade(retraced=False)
    assert "the numbers in kernel have changed" in walk(model(50.00001), tmp_path).message


@pytest.mark.internals
@pytest.mark.parametrize("cut", [100.0, 1.0])
@pytest.mark.parametrize("stored", sorted(SAVED.iterdir()), ids=lambda path: path.name)
def test_a_released_checkpoint_of_a_users_function_is_known_by_its_trace(tmp_path, stored, cut):
    """Another version of JAX may trace it otherwise, and the release stored no other sign."""
    found = walk(traced(cut), shutil.copytree(stored, tmp_path / "c"))
    with FORMER_NORMALS("began again" not in found.message):
        assert found.variance == pytest.approx(walk(traced(cut)).variance, rel=0.02)
    if cut == 1.0:
        assert "began again" in found.message
    elif stored.name == f"jax-{jax.__version__}":
        assert found.message == ""


WIDTH = 1.0


class Target:
    shift = 0.0

    def __init__(self, scale):
        self.scale = scale

    def __call__(self, x):
        return helper(x - self.shift) / self.scale


class Settings:
    power = 2


def helper(x):
    return -(x**Settings.power) / WIDTH


def test_the_digests_of_code_follow_attributes_helpers_and_globals(monkeypatch):
    def digests(scale=1.0):
        return code_digests(mcmc.random_walk(jax.jit(Target(scale))))

    first = digests()
    assert digests() == first != digests(2.0)
    for owner, name, value in (
        (globals(), "WIDTH", 2.0),
        (globals(), "helper", lambda x: -abs(x)),
        (Target, "shift", 1.0),
        (Settings, "power", 4),
    ):
        with monkeypatch.context() as edit:
            (edit.setitem if isinstance(owner, dict) else edit.setattr)(owner, name, value)
            assert not digests() >= first
