import itertools
import signal
import time

import jax
import numpy as np
import pytest
from support import GAMMA, refused

import jbea
from jbea import bea, es
from jbea.engine import backend
from jbea.engine.checkpoint import journal, store

WALK = bea.random_walk(bea.normal_target, 2.0)


def walk(folder, kernel=WALK, **changes):
    options = {"key": 0, "chains": 200, "steps": 2000, "checkpoint": folder} | changes
    return jbea.run(kernel, 0.0, **options)


@pytest.fixture
def press_ctrl_c(monkeypatch):
    """Sends the signal at every n-th chance to save."""
    monkeypatch.setattr(backend.CPU, "leg_work", 1)
    pause, calls = journal.pause, itertools.count(1)

    def every(n):
        def pressing(*arguments):
            if next(calls) % n == 0:
                signal.raise_signal(signal.SIGINT)
            return pause(*arguments)

        monkeypatch.setattr(journal, "pause", pressing)

    return every


def test_ctrl_c_reports_the_steps_so_far(tmp_path, press_ctrl_c):
    press_ctrl_c(3)
    early = walk(tmp_path)
    assert (early.status, early.settings["steps"]) == ("incomplete", 512)
    assert early.mean["accepted"] == walk(None, steps=512).mean["accepted"]


OVER = {"scale": [0.1, 1, 3]}
CALLS = {
    "run": (3, lambda **k: jbea.run(WALK, 0.0, burn_in=600, steps=900, thin=9, chains=300, **k)),
    "rate": (23, lambda **k: jbea.convergence_rate(es.xnes(3), chains=300, steps=20_000, **k)),
    "sweep": (
        9,
        lambda **k: jbea.sweep(WALK, 0.0, "accepted", over=OVER, chains=100, steps=900, **k),
    ),
    "sample": (2, lambda **k: jbea.sample(GAMMA, chains=4, population=64, power=100, **k)),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CALLS)
def test_any_analysis_resumes_bit_for_bit(name, tmp_path, press_ctrl_c, monkeypatch):
    monkeypatch.setattr(backend, "_WAVE", 128)
    every, call = CALLS[name]
    expected, stops = call(key=0), []
    press_ctrl_c(every)
    while (found := call(key=0, checkpoint=tmp_path)).status == "incomplete":
        stops.append(found)
    assert stops and found.to_json() == expected.to_json()
    assert call(key=0, checkpoint=tmp_path).to_json() == expected.to_json()
    if name == "rate":
        assert abs(stops[-1].rate.value - found.rate.value) < 4 * stops[-1].rate.stderr < 1e-3


@pytest.mark.slow
def test_twenty_kills_change_no_bit(job, tmp_path):
    folder, random, in_a_save = tmp_path / "saves", np.random.default_rng(0), 0
    for kill in range(20):
        before, process = set(folder.glob("save-0*")), job("long_run", folder)
        while not set(folder.glob("save-0*")) - before:
            assert process.poll() is None, process.log.read_text()
            time.sleep(0.002)
        time.sleep(random.uniform(0, 0.05))
        while kill % 2 and not (folder / "save-unfinished").exists() and process.poll() is None:
            time.sleep(0.001)
        process.kill()
        assert process.wait() == -signal.SIGKILL
        in_a_save += (folder / "save-unfinished").exists()
    assert in_a_save >= 3
    assert job("long_run", folder).result() == job("long_run").result()


def test_other_settings_are_refused_by_name(tmp_path):
    walk(tmp_path)
    with refused("steps was 2000 and is 3000"):
        walk(tmp_path, steps=3000)
    with refused(r"kernel\.scale was 2.0 and is 1.0"):
        walk(tmp_path, bea.random_walk(bea.normal_target))
    with refused("seed was 0 and is 1"):
        walk(tmp_path, key=jax.random.key(1))


def test_an_edited_function_is_refused(tmp_path):
    walk(tmp_path, bea.random_walk(lambda x: -(x**2)))
    with refused("now computes something else"):
        walk(tmp_path, bea.random_walk(lambda x: -1.1 * x**2))


@pytest.mark.parametrize("victim", ["manifest.json", "arrays/**/*"])
def test_a_truncated_save_is_named_and_the_one_before_serves(tmp_path, press_ctrl_c, victim):
    press_ctrl_c(5)
    assert [walk(tmp_path).status for _ in range(2)] == ["incomplete", "ok"]
    last = max(tmp_path.glob("save-*"))
    largest = max((p for p in last.glob(victim) if p.is_file()), key=lambda p: p.stat().st_size)
    largest.write_bytes(largest.read_bytes()[:100])
    with refused(f"{last.name} is damaged.*resume from save-"):
        walk(tmp_path)
    last.rename(tmp_path / "removed")
    press_ctrl_c(10**9)
    assert walk(tmp_path).to_json() == walk(None).to_json()


def test_a_full_disk_leaves_the_last_save_usable(job, tmp_path):
    folder = tmp_path / "saves"
    process = job("long_run", folder, 40_000)  # the saves outgrow this
    assert process.wait(300) == 1
    assert "is intact. Is the disk full?" in process.log.read_text()
    assert not (folder / "save-unfinished").exists()
    finished = store.Store(folder).load().finished
    assert dict(finished)["3000 steps from 0"]["mean"].shape == (512, 2)


def test_a_later_format_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(store, "FORMAT", 3)
        walk(tmp_path)
    with refused("has format 3: upgrade jbea"):
        walk(tmp_path)
