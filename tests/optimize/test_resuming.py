import signal

import numpy as np
import pytest
from support import refused

import jbea
from jbea import es
from jbea.engine.checkpoint import journal

START = [-1.2, 1.0]


def crash():
    raise OSError("the licence server is down")


@pytest.mark.parametrize(
    ("event", "status"),
    [(lambda: signal.raise_signal(signal.SIGINT), "incomplete"), (crash, "failed")],
)
def test_no_value_is_computed_twice(tmp_path, event, status):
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
    assert spent == resumed.evaluations + 1 + (status == "failed")  # the start is checked again
    offset[0] = 1
    with refused("another computation: the value at the start was 24.2 and is 25.2"):
        call(checkpoint=tmp_path)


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
