"""A checkpoint touches only what is ours, serves one run at a time, and knows its computation."""

import os
import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import refused

import jbea
from jbea import bea, es
from jbea.engine import backend
from jbea.engine.checkpoint import journal, store

WALK = bea.random_walk(bea.normal_target, 2.0)


def walk(folder, kernel=WALK, **changes):
    options = {"key": 0, "chains": 40, "steps": 600, "checkpoint": folder} | changes
    return jbea.run(kernel, 0.0, **options)


@pytest.fixture
def saving_often(monkeypatch):
    monkeypatch.setattr(backend.CPU, "leg_work", 1)
    monkeypatch.setattr(journal, "LEAST_PAUSE", 0)
    monkeypatch.setattr(journal, "PAUSE_FACTOR", 0)


def test_a_users_files_are_kept_and_not_taken_for_ours(tmp_path, saving_often):
    names = "save-unfinished/a save-20240103/a save-00000002/manifest.json save-00000003"
    names += " save-00000001/arrays/a process-data.py process-1/a save-unfinished-2/manifest.json"
    files = [tmp_path / name for name in names.split()]
    for path in files:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text('{"format": 1}')
    assert walk(tmp_path).to_json() == walk(tmp_path).to_json() == walk(None).to_json()
    assert [path.read_text() for path in files] == ['{"format": 1}'] * len(files)
    assert len(store.Store(tmp_path).folder.saves()) == 2


def test_a_note_inside_an_old_save_outlives_it(tmp_path):
    kept = store.Store(tmp_path)
    for number in range(4):
        kept.save(store.Save({"question": "run"}, [], []))
        if number == 0:
            (tmp_path / "save-00000001/note").write_text("mine")
    assert sorted(os.listdir(tmp_path)) == [f"save-0000000{number}" for number in (1, 3, 4)]
    assert os.listdir(tmp_path / "save-00000001") == ["note"]


def test_a_second_run_is_refused_until_the_first_is_killed(tmp_path, job):
    process = job("holding", folder := tmp_path / "saves")
    while not (folder / "held").exists():
        assert process.poll() is None, process.log.read_text()
        time.sleep(0.02)
    with refused("in use by another run"):
        walk(folder)
    process.kill()
    process.wait()
    assert walk(folder).status == "ok"


@pytest.mark.parametrize("url", ["gs://bucket/run", "s3:/bucket/run"])
def test_a_url_is_refused_and_makes_no_folder(tmp_path, monkeypatch, url):
    monkeypatch.chdir(tmp_path)
    with refused("is a URL"):
        walk(url)
    assert not os.listdir(tmp_path)


def test_a_last_save_that_fails_loses_no_result(tmp_path, monkeypatch):
    def full(path):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(store, "_flush", full)
    monkeypatch.setattr(journal, "LEAST_PAUSE", 1e9)
    found = walk(tmp_path)
    assert found.mean == walk(None).mean and "cannot write a checkpoint" in found.message


def test_a_checkpoint_resumes_where_waves_would_have_another_size(tmp_path, monkeypatch, replaying):
    monkeypatch.setattr(backend, "_WAVE", 16)
    expected = walk(tmp_path).to_json()
    replaying()
    for size in (8, 1000):
        monkeypatch.setattr(backend, "_WAVE", size)
        monkeypatch.setattr(backend.CPU, "block_width", lambda *_, size=size, **__: size)
        assert walk(tmp_path).to_json() == expected


def beyond(level):
    return lambda state: 1.0 * (state.position > level)


def looped(level):
    def tail(state):
        return jax.lax.fori_loop(0, 2, lambda _, n: n + jax.jit(beyond(level))(state), 0.0)

    return tail


def listed(level):
    levels = np.array([-9.0, level])
    return lambda state: jnp.all(state.position > levels)


@pytest.mark.parametrize("make", [beyond, looped, listed])
def test_an_edit_that_no_first_step_meets_is_refused(tmp_path, make):
    walk(tmp_path, observe=make(30.0))
    with refused("now computes something else"):
        walk(tmp_path, observe=make(40.0))


def test_an_edit_of_a_few_rows_or_of_what_a_function_makes_is_refused(tmp_path):
    def sampler(last):
        return bea.random_walk(bea.Model(bea.normal(), [1.0, last], lambda p, y: -abs(p - y)))

    walk(tmp_path / "rows", sampler(50.0))
    with refused("the numbers in kernel have changed"):
        walk(tmp_path / "rows", sampler(50.00001))
    options = {"key": 0, "over": {"c_m": [1.0]}, "steps": 8, "checkpoint": tmp_path / "made"}
    jbea.sweep(lambda: es.xnes(2, c_sigma=1.0), **options)
    with refused("the numbers in the algorithm have changed"):
        jbea.sweep(lambda: es.xnes(2, c_sigma=1.00001), **options)


def test_new_names_spoil_nothing(tmp_path, replaying):
    @jbea.pytree
    class Pulled:
        pull: float

        def init(self, position, key):
            return position

        def step(self, x, key):
            return self.pull * x + jax.random.normal(key)

    @jbea.pytree
    class Autoregression:
        coefficient: float
        init = Pulled.init

        def step(self, state, randomness):  # and a comment
            return self.coefficient * state + jax.random.normal(randomness)

    def square(x):
        return x**2

    expected = walk(tmp_path, Pulled(0.5), observe=lambda y: y**2).mean
    replaying()
    assert walk(tmp_path, Autoregression(0.5), observe=square).mean == expected
    with refused("kernel.pull was 0.5"):
        walk(tmp_path, Autoregression(0.6), observe=square)


def test_a_checkpoint_without_a_note_of_its_width_keeps_that_of_its_first_step(
    tmp_path, monkeypatch
):
    """As those of the first release, whose blocks could be narrower than today's."""
    noted, options = journal.noted, {"key": 0, "chains": 40, "steps": 8, "checkpoint": tmp_path}
    walk = bea.random_walk(bea.normal_target, 1.0)
    with monkeypatch.context() as earlier:
        earlier.setattr(backend.CPU, "block_width", lambda *_, **__: 16)
        earlier.setattr(journal, "noted", lambda n, f: f() if n == "a width" else noted(n, f))
        first = jbea.run(walk, 0.0, **options)
    again = jbea.run(walk, 0.0, **options)
    assert again.message == first.message
    np.testing.assert_array_equal(again.state.position, first.state.position)
