import signal

import numpy as np
import pytest
from support import refused

import jbea
from jbea import es
from jbea.engine.checkpoint import journal
from jbea.engine.checkpoint.store import Store

START = [-1.2, 1.0]


def crash():
    raise OSError("the licence server is down")


@pytest.mark.parametrize(
    ("event", "status"),
    [(lambda: signal.raise_signal(signal.SIGINT), "incomplete"), (crash, "failed")],
)
def test_few_values_are_computed_twice(tmp_path, event, status):
    calls, offset = [], [0]

    def costly(x):
        calls.append(x)
        if len(calls) == 200:
            event()
        return 100 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2 + offset[0]

    def call(**options):
        return jbea.minimize(costly, START, key=0, host=True, chains=1, budget=900, **options)

    cut = call(checkpoint=tmp_path)
    assert cut.status == status and "same checkpoint" in cut.message and cut.value < 24
    resumed, spent = call(checkpoint=tmp_path), len(calls)
    assert resumed.to_dict() == call().to_dict()
    assert 3 < spent - resumed.evaluations <= 15  # those that are tested for an edit
    offset[0] = 1
    with refused("another computation: the value at the start was 24.2 and is 25.2"):
        call(checkpoint=tmp_path)


def bowl(x):
    return float(np.sum((x - [3, 4]) ** 2))


@pytest.mark.parametrize(
    "edit",
    [
        lambda x: 10 * np.sum(x**2),  # which is 0 at the start
        lambda x: 1.0 * (bowl(x) < 1e-12),  # at the answer alone
        lambda x: 1.0 * (1e-4 < bowl(x) < 1e-1),  # on the way to it
    ],
)
def test_a_change_of_what_it_loads_is_refused_though_it_spares_the_start(tmp_path, edit):
    def loading(x):
        return bowl(x) + (tmp_path / "edited").exists() * edit(x)

    options = {"key": 0, "host": True, "chains": 1, "restarts": 0, "checkpoint": tmp_path}
    jbea.minimize(loading, [0.0, 0.0], **options)
    (tmp_path / "edited").touch()
    with refused("another computation: the value at evaluation"):
        jbea.minimize(loading, [0.0, 0.0], **options)


def test_an_edit_of_its_code_that_few_stored_points_meet_is_computed_again(tmp_path):
    options = {"key": 0, "host": True, "bounds": (-6, 6), "budget": 1500, "checkpoint": tmp_path}
    before = jbea.minimize(lambda x: bowl(x + 2), [3.0, 3.0], **options)

    def edited(x):
        return bowl(x + 2) - 100 * max(0, x[0] - 5.5)

    found = jbea.minimize(edited, [3.0, 3.0], **options)
    fresh = jbea.minimize(edited, [3.0, 3.0], **options | {"checkpoint": None})
    assert found.runs == fresh.runs != before.runs and "has changed" in found.message


def test_a_function_that_cannot_be_tested_is_evaluated_again_and_nothing_is_deleted(tmp_path):
    random, floor = np.random.default_rng(0), [0]

    def noisy(x):
        return bowl(x) + floor[0] + random.uniform()

    options = {"key": 0, "host": True, "chains": 1, "budget": 300, "checkpoint": tmp_path}
    jbea.minimize(noisy, [0.0, 0.0], **options)
    floor[0] = 100
    found = jbea.minimize(noisy, [0.0, 0.0], **options)
    assert found.value > 100 and "another value at each call" in found.message
    assert list(tmp_path.glob("earlier-*/save-*")) and str(tmp_path) not in found.to_json()


def test_a_search_that_leaves_the_stored_points_keeps_those_before(tmp_path):
    options = {"key": 0, "host": True, "chains": 1, "budget": 300}
    expected = jbea.minimize(bowl, [0.0, 0.0], **options, checkpoint=tmp_path)
    saved = (store := Store(tmp_path)).load()
    dict(saved.finished)[journal.TAPE]["hashes"][200] += 1  # as rounding elsewhere would have it
    store.save(saved)
    found = jbea.minimize(bowl, [0.0, 0.0], **options, checkpoint=tmp_path)
    assert found.value == expected.value and "Only the beginning" in found.message
    assert "after 200 evaluations" in found.message and list(tmp_path.glob("earlier-*/save-*"))


def test_compiled_runs_go_on(tmp_path, monkeypatch):
    def call(f=es.rosenbrock, **options):
        return jbea.minimize(f, START, key=0, chains=2, restarts=1, **options)

    pause, pauses = journal.pause, []

    def counted(*state):
        pauses.append(state)
        if len(pauses) == 5:
            signal.raise_signal(signal.SIGINT)
        return pause(*state)

    monkeypatch.setattr(journal, "pause", counted)
    assert call(checkpoint=tmp_path).status == "incomplete"
    resumed, spent = call(checkpoint=tmp_path), len(pauses)
    assert resumed.to_dict() == call().to_dict()
    assert spent == len(pauses) - spent + 1
    np.testing.assert_allclose(resumed.position, 1, 1e-5)
    with refused("other settings"):
        call(es.sphere, checkpoint=tmp_path)
