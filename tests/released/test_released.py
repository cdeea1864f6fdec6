"""Each release's interface, numbers and checkpoints hold. Add to `tests/saved`; never change it."""

import contextlib
import functools
import json
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from scipy import stats
from support import agrees

from jbea.analysis.estimation import witness
from released.calls import NUMBERS, RESUMABLE, X, numbers_of
from released.interface import interface
from released.pin import counting_steps

RELEASE = Path(__file__).parents[1] / "saved/release-0.1.0"

# Other processors and versions of JAX round differently. In these calls that moves a number by
# under a tenth of this share; another draw moves it by a thousand times as much.
ROUNDING = 1e-5
UNTESTABLE = ("ergodicity", "fit", "sample")  # of a user's function, and stored without a digest
SHARPENED = ("convergence_rate", "rate_gradient")  # the same runs, also measured on ln|X|


@functools.cache
def pinned(name):
    return json.loads((RELEASE / f"{name}.json").read_text())


def lost(then, now, path=""):
    """Where `now` lacks or contradicts something in `then`. It may hold more names."""
    if isinstance(then, dict) and isinstance(now, dict):
        for name, entry in then.items():
            yield from lost(entry, now.get(name, "missing"), f"{path}/{name}")
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        for index, pair in enumerate(zip(then, now, strict=True)):
            yield from lost(*pair, f"{path}[{index}]")
    elif now != (pytest.approx(then, ROUNDING, 1e-7) if isinstance(then, float) else then):
        yield f"{path} was {then!r:.80} and is {now!r:.80}"


def sharpened(then, now):
    """`then`, with each estimate replaced by one that lies in its interval and is no wider."""
    if not isinstance(then, dict):
        return then
    if "stderr" not in then:
        return {name: sharpened(entry, now[name]) for name, entry in then.items()}
    assert then["interval"][0] < now["value"] < then["interval"][1]
    assert now["stderr"] <= then["stderr"] * (1 + ROUNDING)
    return now


def with_exact_errors(then):
    """The released fit of a line, with the closed form in place of what 128 clones gave."""
    design = np.column_stack([np.ones(len(X)), X])
    covariance = np.linalg.inv(design.T @ design) * then["residual_sum_of_squares"] / 10
    exact = {}
    for (name, old), stderr in zip(
        then["parameters"].items(), np.diag(covariance) ** 0.5, strict=True
    ):
        assert old["stderr"] == pytest.approx(stderr, 4 / (2 * 128) ** 0.5)
        interval = stats.t.interval(0.95, 10, old["value"], stderr)
        exact[name] = old | {"stderr": stderr, "interval": list(interval)}
    return then | {"parameters": exact, "covariance": covariance.tolist()}


@contextlib.contextmanager
def checks_apart(steps):
    """Yields the steps of copies that check the whole state, as a released run never did."""
    spent, run = [], witness._run

    def counted(*arguments):
        before, window = steps(), run(*arguments)
        spent.append(steps() - before)
        return window

    with mock.patch.object(witness, "_run", counted):
        yield spent


@pytest.mark.parametrize("part", pinned("interface"))
def test_the_interface_holds(part):
    assert not list(lost(pinned("interface")[part], interface()[part]))


def test_old_calls_still_bind():
    """Positional arguments keep their places, and no new argument or flag is required."""
    then, now = pinned("interface"), interface()
    for name, old in then["signatures"].items():
        new = now["signatures"][name]
        places = [[p for p in each if each[p][0] == "POSITIONAL_OR_KEYWORD"] for each in (old, new)]
        assert places[1][: len(places[0])] == places[0], name
        assert all(new[p][1] != "required" or "VAR" in new[p][0] for p in new.keys() - old), name
    for name, old in then["commands"].items():
        new = now["commands"][name]
        assert not any(new[flag][1] for flag in new.keys() - old), name


def test_every_public_function_has_a_pinned_number():
    called = {*pinned("numbers"), *pinned("numbers")["values"]}
    called = {name.removeprefix("steps of ") for name in called}
    names = {name.rpartition(".")[2] for name in pinned("interface")["signatures"]}
    used_by_all = {"normalized", "kernel", "pytree", "static", "Domain", "Estimate", "Result"}
    assert names - called - used_by_all == {"load"}  # which has the saved results


@pytest.mark.slow  # so that they are compiled as they were
@pytest.mark.parametrize("name", [name for name in NUMBERS if name not in RESUMABLE])
def test_a_key_gives_the_released_numbers(name):
    assert not list(lost(pinned("numbers")[name], numbers_of(NUMBERS[name]())))


@pytest.mark.parametrize(
    "name",
    [name for name in RESUMABLE if name not in UNTESTABLE],
)
def test_a_released_checkpoint_saves_its_steps_and_ends_at_the_released_numbers(name, tmp_path):
    call, folder = (
        RESUMABLE[name][1],
        shutil.copytree(RELEASE / "checkpoints" / name, tmp_path / "c"),
    )
    taken, then = [], pinned("numbers")[name]
    for checkpoint in (None, folder):
        with counting_steps() as steps, checks_apart(steps) as checks:
            found = numbers_of(call(checkpoint=checkpoint))
        if name in SHARPENED and not checkpoint:
            then = sharpened(then, found)
        assert not list(lost(then, found))
        taken.append(steps() - sum(checks))
    assert taken[0] - taken[1] == pinned("checkpoints/steps")[name] > 0


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.slow] * (n != "ergodicity")) for n in UNTESTABLE]
)
def test_a_released_checkpoint_that_cannot_be_tested_is_kept_and_computed_again(name, tmp_path):
    call, then = RESUMABLE[name][1], pinned("numbers")[name]
    stored = RELEASE / "checkpoints" / name
    found = call(checkpoint=(folder := shutil.copytree(stored, tmp_path / "c")))
    assert "an earlier release stored nothing to" in found.message
    (kept,) = folder.glob("earlier-*")
    assert contents(kept) == contents(stored)
    if name != "sample":
        then = with_exact_errors(then) if name == "fit" else then
        assert not list(lost(then, numbers_of(found)))
        return
    for new, old in (  # the released moves were too few, so its numbers hold within their errors
        (found.parameters["x"], then["parameters"]["x"]),
        (found.log_evidence, then["log_evidence"]),
    ):
        agrees(new, old["value"], truth_stderr=old["stderr"], cap=0.05)


def contents(folder):
    files = filter(Path.is_file, folder.rglob("*"))
    return {path.relative_to(folder): path.read_bytes() for path in files}
