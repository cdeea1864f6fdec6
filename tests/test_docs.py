"""The examples in the manual run, and what it names exists."""

import importlib
import inspect
import re
import shlex
import shutil
from pathlib import Path

import pytest

from jbea.cli.main import execute

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"^```(python|sh)\n(.*?)^```", re.S | re.M)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if EXAMPLE.search(page.read_text("utf-8"))],
    ids=lambda p: p.stem,
)
def test_the_examples_run(page, tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code in EXAMPLE.findall(page.read_text("utf-8")):
        if language == "python":
            exec(code, names)
            assert not re.search("status:|^None$", capsys.readouterr().out, re.M)
        for line in re.findall(r"^jbea (.*)", code, re.M):
            line, _, target = line.partition(" > ")
            assert execute(shlex.split(line)) == 0, (line, capsys.readouterr())
            Path(target or "output").write_text(capsys.readouterr().out)


def test_links_lead_somewhere():
    for page in (*PAGES, *ROOT.glob("docs/reference/*.md")):
        for target in re.findall(r"\]\(([^)# ]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), (page.name, target)


def test_the_table_of_sources_names_real_code_and_tests():
    tests = "".join(path.read_text("utf-8") for path in ROOT.glob("tests/**/test_*.py"))
    rows = re.findall(
        r"^\| .* \| (`.*`) \| (`.*`) \|$", (ROOT / "docs/sources.md").read_text("utf-8"), re.M
    )
    assert len(rows) > 20
    for files, names in rows:
        assert all((ROOT / "jbea" / name).exists() for name in re.findall("`(.*?)`", files))
        assert all(f"def test_{name}(" in tests for name in re.findall("`(.*?)`", names))


@pytest.mark.parametrize("name", ["jbea", "jbea.es", "jbea.bea", "jbea.mcmc", "jbea.interop"])
def test_every_public_name_is_in_the_reference(name):
    package = importlib.import_module(name)
    public = {each for each in package.__all__ if not inspect.ismodule(getattr(package, each))}
    pages = "".join(path.read_text("utf-8") for path in ROOT.glob("docs/reference/*.md"))
    assert set(re.findall(rf"^::: {re.escape(name)}\.(\w+)$", pages, re.M)) == public
