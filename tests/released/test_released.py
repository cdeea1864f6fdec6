"""Each release's interface and checkpoints hold. Add to `tests/saved`; never change it."""

import functools
import json
import shutil
from pathlib import Path

import pytest

from jbea.report.comparison import compare
from released.calls import RESUMABLE
from released.interface import interface
from released.pin import counting_steps

RELEASE = Path(__file__).parents[1] / "saved/release-0.1.0"
REVISION_2 = RELEASE.with_name("revision-2-analyses")
REMOVED = ("decay", "jbea.decay")  # as the changelog says
UNTESTABLE = ("ergodicity", "fit", "sample")  # of a user's function, and stored without a digest
REDESIGNED = ("rate_gradient", "expectation_gradient", "tune")  # they run other chains now


@functools.cache
def pinned(name):
    return json.loads((RELEASE / f"{name}.json").read_text())


def released(part):
    return {name: entry for name, entry in pinned("interface")[part].items() if name not in REMOVED}


def lost(then, now, path=""):
    """Where `now` lacks or contradicts something in `then`. It may hold more names."""
    if isinstance(then, dict) and isinstance(now, dict):
        for name, entry in then.items():
            yield from lost(entry, now.get(name, "missing"), f"{path}/{name}")
    elif now != then:
        yield f"{path} was {then!r:.80} and is {now!r:.80}"


@pytest.mark.parametrize("part", pinned("interface"))
def test_the_interface_holds(part):
    assert not list(lost(released(part), interface()[part]))


def test_old_calls_still_bind():
    """Positional arguments keep their places, and no new argument or flag is required."""
    now = interface()
    for name, old in released("signatures").items():
        new = now["signatures"][name]
        places = [[p for p in each if each[p][0] == "POSITIONAL_OR_KEYWORD"] for each in (old, new)]
        assert places[1][: len(places[0])] == places[0], name
        assert all(new[p][1] != "required" or "VAR" in new[p][0] for p in new.keys() - old), name
    for name, old in released("commands").items():
        new = now["commands"][name]
        assert not any(new[flag][1] for flag in new.keys() - old), name


def resumed_beside_fresh(name, stored, tmp_path):
    """The resumed call's message, and the steps that it has saved. The answers must agree."""
    found, taken = [], []
    for checkpoint in (None, shutil.copytree(stored / name, tmp_path / "c")):
        with counting_steps() as steps:
            found.append(RESUMABLE[name][1](checkpoint=checkpoint).to_dict())
        taken.append(steps())
    fresh, resumed = found
    assert not compare(resumed, fresh | {"versions": {}}).differences
    assert resumed["message"].startswith(fresh["message"])
    return resumed["message"].removeprefix(fresh["message"]), taken[0] - taken[1]


@pytest.mark.parametrize("name", sorted(path.name for path in REVISION_2.glob("*/")))
def test_a_checkpoint_of_revision_2_saves_all_its_steps(name, tmp_path):
    stored = json.loads((REVISION_2 / "steps.json").read_text())[name]
    assert resumed_beside_fresh(name, REVISION_2, tmp_path) == ("", stored) and stored > 0


def test_a_run_of_the_first_release_saves_all_its_steps(tmp_path):
    found = resumed_beside_fresh("run", RELEASE / "checkpoints", tmp_path)
    assert found == ("", pinned("checkpoints/steps")["run"])


@pytest.mark.parametrize(
    "name",
    [
        name if name in ("expectation", "sweep") else pytest.param(name, marks=pytest.mark.slow)
        for name in RESUMABLE
        if name not in ("run", *UNTESTABLE, *REDESIGNED)
    ],
)
def test_an_analysis_of_the_first_release_takes_again_the_steps_to_states_it_checks(name, tmp_path):
    message, saved = resumed_beside_fresh(name, RELEASE / "checkpoints", tmp_path)
    assert "steps were taken again" in message and saved >= 0
    assert not list(tmp_path.glob("c/earlier-*"))


@pytest.mark.slow
@pytest.mark.parametrize("name", [*UNTESTABLE, *REDESIGNED])
def test_a_released_checkpoint_that_cannot_be_used_is_kept_and_computed_again(name, tmp_path):
    call, stored = RESUMABLE[name][1], RELEASE / "checkpoints" / name
    found = call(checkpoint=(folder := shutil.copytree(stored, tmp_path / "c")))
    cause = "has other moves" if name == "sample" else "an earlier release stored nothing to"
    assert ("first step" if name in REDESIGNED else cause) in found.message
    (kept,) = folder.glob("earlier-*")
    assert contents(kept) == contents(stored)
    assert not compare(found.to_dict(), call().to_dict() | {"versions": {}}).differences


def contents(folder):
    files = filter(Path.is_file, folder.rglob("*"))
    return {path.relative_to(folder): path.read_bytes() for path in files}
