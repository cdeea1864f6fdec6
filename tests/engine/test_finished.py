"""A finished call keeps its result, for releases that cannot replay it."""

import json

import numpy as np
import pytest
from support import refused

import jbea
from jbea import bea, es
from jbea.analysis.expectation import Expectation
from jbea.engine.checkpoint import recognition, store
from jbea.engine.ensemble import Ensemble
from jbea.engine.questions import question
from jbea.engine.starts import as_starts

WALK = bea.random_walk(bea.normal_target, 2.0)
FEW = {"key": 0, "chains": 64}


@pytest.fixture
def redesign(monkeypatch):
    """A later release, whose runs are all other than those in the checkpoint."""

    def redesign():
        monkeypatch.setattr(recognition, "current_versions", lambda: "a later version")
        monkeypatch.setattr(recognition, "FIRST_STEP", "another first step of {} chains")

    return redesign


def accepted(folder, observable="accepted"):
    return jbea.expectation(WALK, 0.0, observable, steps=32, checkpoint=folder, **FEW)


def test_the_result_lies_in_the_last_save_and_is_guarded_by_its_checksum(tmp_path):
    found = accepted(tmp_path)
    file = max(tmp_path.glob("save-*")) / "result.json"
    assert jbea.load(file).mean == found.mean
    file.write_text(json.dumps(found.to_dict() | {"burn_in": 1}))
    with refused("checksum is wrong"):
        accepted(tmp_path)


def test_a_later_release_gives_the_stored_result_whole(tmp_path, redesign, replaying):
    options = FEW | {"targets": [1e-3, -1], "budget": 300, "checkpoint": tmp_path}
    first = jbea.runtime(es.xnes(2), **options)
    redesign()
    replaying()
    later = jbea.runtime(es.xnes(2), **options)
    assert type(later) is type(first) and later.targets == first.targets
    assert np.array_equal(later.times, first.times) and np.isinf(later.times).any()
    assert f"jbea {jbea.__version__} stored" in later.message
    assert not list(tmp_path.glob("earlier-*"))


def test_the_result_for_a_users_function_is_kept_but_computed_again(tmp_path, redesign):
    first = accepted(tmp_path, lambda x: 1 / (1 + x**2))
    redesign()
    later = accepted(tmp_path, lambda x: 2 / (1 + x**2))
    assert (
        later.mean.value == pytest.approx(2 * first.mean.value) and "result.json" in later.message
    )
    assert jbea.load(*tmp_path.glob("earlier-*/*/result.json")).mean == first.mean


def test_a_result_from_before_a_correction_is_computed_again(tmp_path, redesign, monkeypatch):
    accepted(tmp_path)
    redesign()
    monkeypatch.setattr("jbea.engine.checkpoint.finished.REVISION", store.REVISION + 1)
    assert "began again" in accepted(tmp_path).message


def placed_at(place, *, steps=(8,)):
    """A call in which the host moves the chains, as a fit does to the optimum that it has found."""

    @question("placed")
    def placed(*, key, checkpoint=None) -> Expectation:
        ensemble = Ensemble(WALK, as_starts(0.0, None, 64), key=key)
        ensemble.advance(8)
        state = ensemble.state
        ensemble.state = state._replace(position=state.position + place)
        last = [ensemble.advance(n).moments["position"].mean.mean() for n in steps][-1]
        return Expectation(settings={"mean": float(last)})

    return placed


def test_steps_from_other_states_are_not_replayed(tmp_path, monkeypatch):
    monkeypatch.setattr("jbea.engine.checkpoint.finished.restored", lambda *_: None)
    placed_at(1.0)(key=0, checkpoint=tmp_path)
    found = placed_at(100.0)(key=0, checkpoint=tmp_path)
    assert found.settings == placed_at(100.0)(key=0).settings
    assert "Only the beginning" in found.message and "other states" in found.message


def test_stored_steps_are_taken_again_where_later_ones_need_their_states(tmp_path):
    placed_at(1.0)(key=0, checkpoint=tmp_path)
    longer = placed_at(1.0, steps=(8, 5))
    found = longer(key=0, checkpoint=tmp_path)
    assert found.settings == longer(key=0).settings and "8 steps were taken again" in found.message
