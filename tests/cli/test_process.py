"""Streams, imports, caches and memory as they really are."""

import errno
import io
import json
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest

from jbea.cli import process

# A command that prints, writes a file and answers, with no JAX to import.
QUICK = """
from pathlib import Path
from jbea.cli.main import app, main
from jbea.cli.output import Answer, answering
from jbea.report.comparison import Reproduction

@app.command()
@answering
def quick():
    print("loaded")
    result = Reproduction(identical=True, compared=0, differences=[])
    return Answer(result, [(Path("t.csv"), lambda path: path.write_text("whole"))])

main()
"""
RATE = "rate xnes --dim 2 --chains 256 --steps 50"
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full and ulimit")


def shell(line, folder, *, before="", program="-m jbea", **settings):
    """`jbea` with the redirections in `line`."""
    script = f"{before} exec '{sys.executable}' {program} {line}"
    env = {name: value for name, value in (os.environ | settings).items() if value is not None}
    return subprocess.run(["bash", "-c", script], cwd=folder, env=env, capture_output=True)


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
    (tmp_path / "quick.py").write_text(QUICK)
    done = shell(f"quick --json {redirection}", tmp_path, program="quick.py")
    assert done.returncode == code and (tmp_path / "t.csv").read_text() == "whole"
    assert b"Traceback" not in done.stderr and b"Exception" not in done.stderr
    if holder:
        (line,) = (x for x in vars(done)[holder].splitlines() if x.startswith(b"{"))
        assert json.loads(line)["status"] == "ok"


def test_a_reader_may_leave_early_but_a_full_disk_sends_the_text_to_standard_error(capsys):
    stdout = mock.Mock()
    stdout.write.side_effect = [BrokenPipeError, OSError(errno.ENOSPC, "No space left on device")]
    with mock.patch("sys.stdout", stdout), mock.patch("os.dup2", lambda file, _: os.close(file)):
        process.say("unread")
        with pytest.raises(OSError, match="No space"):
            process.say("the result")
    assert capsys.readouterr().err == "the result\n"


def test_a_character_that_a_stream_cannot_encode_is_escaped(monkeypatch, capfd):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", stdout := io.TextIOWrapper(io.BytesIO(), "ascii"))
        patch.setattr(sys, "stderr", None)
        process.prepare_streams()
        process.say("\N{MICRO SIGN}")
        print("\N{MICRO SIGN}", end="", file=sys.stderr)
    assert stdout.buffer.getvalue().strip().decode() == capfd.readouterr().err == r"\xb5"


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
    process.enable_cache()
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


def loaded(code):
    script = f"import sys\n{code}\nprint(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_help_loads_no_jax():
    assert "jax" not in loaded("from jbea.cli.main import execute; execute(['rate', '--help'])")


def test_import_has_no_side_effects():
    modules = loaded(
        "import jax; before = dict(jax.config.values)\n"
        "from jbea import *\n"
        "from jax._src import xla_bridge\n"
        "assert not xla_bridge.backends_are_initialized()\n"
        "assert before.items() <= jax.config.values.items()"
    )
    assert not modules & {"matplotlib", "scipy.stats"}
