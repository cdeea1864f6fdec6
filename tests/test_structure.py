"""The rules of docs/architecture.md that no linter knows."""

import ast
import json
import os
import pickle
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import jbea

SOURCE = Path(jbea.__file__).parent


def test_only_one_module_looks_up_members_by_name():
    probing = {
        path.relative_to(SOURCE).as_posix()
        for path in SOURCE.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Name) and node.id in ("getattr", "hasattr")
    }
    assert probing == {"core/adapters/probing.py"}


def test_each_file_of_an_algorithm_is_registered_under_its_name():
    for folder, known in (
        ("es/strategies", jbea.es.STRATEGIES),
        ("mcmc/samplers", jbea.mcmc.SAMPLERS),
    ):
        assert {path.stem for path in SOURCE.glob(f"{folder}/[a-z]*.py")} == set(known)


@pytest.mark.slow
def test_a_type_checker_sees_the_real_types(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "script.py").write_text(
        "import jbea\n"
        "from jbea import bea, es\n"
        "reveal_type(jbea.convergence_rate(es.xnes(10), es.sphere, key=0).rate)\n"
        "reveal_type(jbea.mixing(bea.random_walk(bea.normal_target), 1.0, key=0).mixing_time)\n"
        "jbea.run(jbea.kernel(lambda x, key: x), 0.0, key=0, steps='many')\n"
    )
    command = [sys.executable, "-m", "mypy", "--strict", "script.py"]
    lines = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True
    ).stdout.splitlines()
    assert '"jbea.results.estimate.Estimate | None"' in lines[0] and 'int | None"' in lines[1]
    assert 'Argument "steps"' in lines[2] and "Found 1 error" in lines[3]


@pytest.mark.slow
def test_the_manuals_strategy_sampler_and_check_each_take_a_file_and_a_line(tmp_path):
    package = shutil.copytree(SOURCE, tmp_path / "jbea")
    for block in (SOURCE.parent / "CONTRIBUTING.md").read_text("utf-8").split("```py\n")[1:]:
        place, _, code = block.partition("```")[0].partition("\n")
        path = package / place.split()[1].rstrip(",")
        if not path.exists():
            path.write_text(code)
        else:  # the line goes after the one that the comment names
            after = place.partition("after ")[2]
            lines = path.read_text().splitlines(keepends=True)
            at = next(i for i, line in enumerate(lines) if after in line and line[0] != "#") + 1
            path.write_text("".join([*lines[:at], code, *lines[at:]]))

    def command(line):
        env = os.environ | {"PYTHONPATH": str(tmp_path)}
        words = [sys.executable, "-m", "jbea", *line.split()]
        return subprocess.run(words, cwd=tmp_path, env=env, text=True, capture_output=True).stdout

    assert "per generation" in command("rate median-length --dim 3 --set c_sigma=0.5")
    assert "median-length" in command("rate --help").replace("-\n", "-").replace(" ", "")
    (tmp_path / "large.py").write_text("def f(x):\n    return 1e9 * x**2\n")
    swept = command("sweep uniform-walk --dim 1 --over scale=2 --observable large.py:f")
    assert "status: imprecise" in swept and "million" in swept


def test_the_pages_of_statuses_and_limits_are_what_the_source_says():
    docs = SOURCE.parent / "docs"
    for name, text in runpy.run_path(str(docs / "make_tables.py"))["pages"]().items():
        assert (docs / name).read_text("utf-8") == text, "run python docs/make_tables.py"


def test_a_status_is_its_name_wherever_it_is_shown():
    status = jbea.Status("on_bound")
    assert status is jbea.Status.ON_BOUND and pickle.loads(pickle.dumps(status)) is status
    assert (f"{status}", repr([status]), json.dumps(status)) == (
        "on_bound",
        "['on_bound']",
        '"on_bound"',
    )
    assert all(each.meaning and each.remedy and each == each.name.lower() for each in jbea.Status)
