"""A checkpoint outlives changes of the source."""

import shutil
from pathlib import Path

import jax
from support import refused

import jbea
from jbea import bea, es
from jbea.core.pytree import stored
from jbea.engine.checkpoint.store import Store
from jbea.engine.questions import question

WALK = bea.random_walk(bea.normal_target, 2.0)


def walked(kernel, key, steps):
    return jbea.run(kernel, 0.0, key=key, chains=10, steps=steps)


@question("walk")
def first(kernel, *, key, steps=20, checkpoint=None, progress=None):
    return walked(kernel, key, steps)


def test_a_renamed_function_with_more_arguments_reads_the_old_checkpoint(tmp_path, replaying):
    @question("walk", extra=0)
    def later(kernel, *, key, steps=20, tidy=True, f=es.sphere, extra=5, checkpoint=None):
        return walked(kernel, key, steps + extra)

    expected = first(WALK, key=0, checkpoint=tmp_path).to_json()
    replaying()
    assert later(WALK, key=0, checkpoint=tmp_path).to_json() == expected
    for change in ({"tidy": False}, {"f": es.linear}, {"extra": 5}):
        with refused(f"other settings: {next(iter(change))}"):
            later(WALK, key=0, checkpoint=tmp_path, **change)


def test_a_class_may_rename_a_field_and_gain_one(tmp_path, replaying):
    @jbea.pytree
    class Old:
        name = "pulled"
        pull: float

        def init(self, position, key):
            return position

        def step(self, x, key):
            return jax.tree.leaves(self)[0] * x + jax.random.normal(key)

    @jbea.pytree
    class New:
        name, init, step = Old.name, Old.init, Old.step
        coefficient: float = stored("pull")
        mirrored: bool = jbea.static(default=False)

    expected = first(Old(0.5), key=0, checkpoint=tmp_path).mean
    replaying()
    assert first(New(0.5), key=0, checkpoint=tmp_path).mean == expected
    with refused("kernel.mirrored was None and is True"):
        first(New(0.5, True), key=0, checkpoint=tmp_path)


def test_an_argument_that_is_left_out_takes_the_stored_value(tmp_path, replaying, caplog):
    expected = jbea.run(WALK, 0.0, key=0, chains=10, steps=30, checkpoint=tmp_path).to_json()
    replaying()
    assert jbea.run(WALK, 0.0, key=0, chains=None, checkpoint=tmp_path).to_json() == expected
    assert "steps = 30 from the checkpoint" in caplog.text
    with refused("steps was 30 and is 1000"):
        jbea.run(WALK, 0.0, key=0, steps=1000, checkpoint=tmp_path)


def test_another_sequence_of_runs_begins_again_and_deletes_nothing(tmp_path):
    @question("walk")
    def later(kernel, *, key, steps=20, checkpoint=None):
        return jbea.expectation(kernel, 0.0, key=key, chains=64, steps=steps, dtype="float64")

    first(WALK, key=0, checkpoint=tmp_path)
    old = (tmp_path / "save-00000001/manifest.json").read_bytes()
    found = later(WALK, key=0, checkpoint=tmp_path)
    assert found.mean == later(WALK, key=0).mean and "began again" in found.message
    assert [path.read_bytes() for path in tmp_path.glob("earlier-*/*/manifest.json")] == [old]
    assert later(WALK, key=0, checkpoint=tmp_path).message == ""


def test_a_checkpoint_of_a_simulation_that_was_corrected_is_not_refused(tmp_path):
    saved = Path(__file__).parents[1] / "saved/format-1/checkpoint-with-one-noise"
    kernel = es.normalized(es.one_plus_one(2), es.noisy(es.sphere, 0.5, reevaluate=False))
    options = {"key": 0, "chains": 8, "steps": 5}
    found = jbea.run(kernel, 1.0, **options, checkpoint=shutil.copytree(saved, tmp_path / "c"))
    assert found.mean == jbea.run(kernel, 1.0, **options).mean
    assert "began with one noise" in found.message


def test_a_correction_leaves_the_checkpoints_that_it_does_not_touch(tmp_path, monkeypatch):
    kernel = es.chain(es.xnes(2), es.noisy(es.sphere, 0.5, reevaluate=False))
    jbea.run(kernel, 1.0, key=0, chains=8, steps=5, checkpoint=tmp_path)
    load = Store.load
    monkeypatch.setattr(Store, "load", lambda store: load(store)._replace(revision=0))
    assert jbea.run(kernel, 1.0, key=0, chains=8, steps=5, checkpoint=tmp_path).message == ""
