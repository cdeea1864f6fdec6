"""Streams, files, caches and memory as they really are."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from jbea.cli import cache

SWEEP = "sweep xnes --dim 2 --chains 64 --steps 50 --over c_sigma=0.5,1 --json"
RATE = "rate xnes --dim 2 --chains 256 --steps 50"
SAVED = Path(__file__).parents[1] / "saved/format-1"
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full and ulimit")


def shell(line, folder, *, before="", **settings):
    """`jbea` with the redirections in `line`."""
    script = f"{before} exec '{sys.executable}' -m jbea {line}"
    env = {name: value for name, value in (os.environ | settings).items() if value is not None}
    return subprocess.run(["bash", "-c", script], cwd=folder, env=env, capture_output=True)


def test_a_file_that_cannot_be_written_is_refused_before_the_work(command):
    Path("out.csv").symlink_to("gone/out.csv")
    command(f"{SWEEP} --csv out.csv").refused("there is no folder")


@needs_linux
@pytest.mark.parametrize(("failing", "other"), [("t.csv", "p.svg"), ("p.svg", "t.csv")])
def test_an_output_that_fails_leaves_the_others(command, failing, other):
    Path(failing).symlink_to("/dev/full")
    done = command(f"{SWEEP} --csv t.csv --plot p.svg")
    assert (done.code, done.json["status"]) == (2, "ok") and Path(other).stat().st_size > 100
    assert done.err == f"error: cannot write {failing}: No space left on device\n"


@needs_linux
@pytest.mark.parametrize(
    ("redirection", "code", "holder"),
    [
        (">&- 2>&- <&-", 0, None),
        ("> >(exec true)", 0, None),
        ("2>/dev/full", 0, "stdout"),
        (">/dev/full", 2, "stderr"),
    ],
)
def test_a_stream_that_is_missing_closed_or_full_loses_nothing(tmp_path, redirection, code, holder):
    (tmp_path / "f.py").write_text("print('loaded')\nf = lambda x: (x**2).sum()\n")
    done = shell(f"{SWEEP} --function f.py:f --csv t.csv {redirection}", tmp_path)
    assert done.returncode == code and len((tmp_path / "t.csv").read_text().splitlines()) == 3
    assert b"Traceback" not in done.stderr and b"Exception" not in done.stderr
    if holder:
        (line,) = (x for x in vars(done)[holder].splitlines() if x.startswith(b"{"))
        assert json.loads(line)["status"] == "ok"


@pytest.mark.slow
def test_a_second_command_compiles_nothing_new_and_a_damaged_cache_changes_no_answer(tmp_path):
    settings = {"XDG_CACHE_HOME": str(tmp_path), "JAX_COMPILATION_CACHE_DIR": None}
    first = shell(RATE, tmp_path, **settings)
    entry = max(tmp_path.glob("jbea/programs/*-cache"), key=lambda path: path.stat().st_size)
    written = entry.stat().st_mtime_ns
    second = shell(RATE, tmp_path, **settings)
    assert (second.stdout, second.stderr, entry.stat().st_mtime_ns) == (first.stdout, b"", written)
    os.truncate(entry, entry.stat().st_size // 2)
    assert shell(RATE, tmp_path, **settings).stdout == first.stdout


@pytest.mark.parametrize("shared", [False, True])
def test_only_our_own_cache_is_given_settings(monkeypatch, shared):
    given = {"XDG_CACHE_HOME": "home"} | ({"JAX_COMPILATION_CACHE_DIR": "theirs"} if shared else {})
    monkeypatch.setattr(os, "environ", environment := dict(given))
    cache.enable()
    if shared:
        assert environment == given
    else:
        assert Path(environment["JAX_COMPILATION_CACHE_DIR"]) == Path("home/jbea/programs")
        assert int(environment["JAX_COMPILATION_CACHE_MAX_SIZE"]) == 256 * 2**20


@pytest.mark.slow
def test_a_digest_is_the_same_in_another_process(tmp_path):
    source = "import jax.numpy as jnp\ndef {}(x):\n    return jnp.sort(x**2).cumsum()[-1]\n"
    found = []
    for seed, name in enumerate(("f", "renamed")):
        (tmp_path / "f.py").write_text(source.format(name))
        line = f"{RATE} --function f.py:{name} --checkpoint c --json"
        found.append(shell(line, tmp_path, PYTHONHASHSEED=str(seed)))
    first, second = (json.loads(done.stdout) for done in found)
    assert first["rate"] == second["rate"] and not (second["message"] or found[1].stderr)


def test_a_job_with_little_memory_is_refused_in_one_line(command, monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "2000")
    command("rate cma --dim 10000").refused("this Slurm job has room for 1.5 GiB")
    command("rate xnes --chains 20000000").refused("this Slurm job has room for 1.5 GiB")


@needs_linux
@pytest.mark.slow
def test_a_limit_on_the_address_space_is_seen(tmp_path):
    done = shell("rate cma --dim 10000", tmp_path, before="ulimit -v 4000000;")
    assert (done.returncode, done.stderr.count(b"\n")) == (2, 1) and b"ulimit" in done.stderr


@pytest.mark.parametrize("name", ["rate", "sweep"])
@pytest.mark.slow
def test_an_integer_that_no_float_holds_gives_a_page_or_one_line(command, name):
    def edits(value):
        if isinstance(value, dict):
            yield from (value | {n: new} for n, old in value.items() for new in edits(old))
        elif isinstance(value, list) and value:
            yield from ([new, *value[1:]] for new in edits(value[0]))
        elif isinstance(value, float):
            yield 10**400

    codes = set()
    for document in edits(json.loads((SAVED / f"{name}.json").read_text())):
        Path("r.json").write_text(json.dumps(document))
        codes.add((done := command("report r.json")).code)
        assert done.code == 0 or "damaged or was edited" in done.err
    assert 2 in codes
