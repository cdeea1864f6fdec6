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
REMOVED = ("decay", "jbea.decay")  # as the changelog says
UNTESTABLE = ("ergodicity", "fit", "sample")  # of a user's function, and stored without a digest
WITHOUT_STATES = ("convergence_rate", "rate_gradient")  # on which later releases make checks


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


@pytest.mark.parametrize("name", [name for name in RESUMABLE if name not in UNTESTABLE])
def test_a_released_checkpoint_goes_on_and_ends_as_a_new_run_does(name, tmp_path):
    call = RESUMABLE[name][1]
    folder = shutil.copytree(RELEASE / "checkpoints" / name, tmp_path / "c")
    found, taken = [], []
    for checkpoint in (None, folder):
        with counting_steps() as steps:
            found.append(call(checkpoint=checkpoint).to_dict())
        taken.append(steps())
    fresh, resumed = found
    if name in WITHOUT_STATES:
        assert "steps were taken again" in resumed["message"] and taken[1] <= taken[0]
    else:
        assert taken[0] - taken[1] == pinned("checkpoints/steps")[name] > 0
        assert resumed["message"] == fresh["message"]
    assert not compare(resumed, fresh | {"versions": {}}).differences


@pytest.mark.parametrize(
    "name", ["fit", *(pytest.param(n, marks=pytest.mark.slow) for n in ("ergodicity", "sample"))]
)
def test_a_released_checkpoint_that_cannot_be_tested_is_kept_and_computed_again(name, tmp_path):
    call, stored = RESUMABLE[name][1], RELEASE / "checkpoints" / name
    found = call(checkpoint=(folder := shutil.copytree(stored, tmp_path / "c")))
    assert "an earlier release stored nothing to" in found.message
    (kept,) = folder.glob("earlier-*")
    assert contents(kept) == contents(stored)
    assert not compare(found.to_dict(), call().to_dict() | {"versions": {}}).differences


def contents(folder):
    files = filter(Path.is_file, folder.rglob("*"))
    return {path.relative_to(folder): path.read_bytes() for path in files}
