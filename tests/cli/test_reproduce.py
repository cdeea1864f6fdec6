import json
import shutil
import sys
from pathlib import Path

import pytest

import jbea
from jbea.report.page import page
from jbea.report.saved import Saved, without_folders

ROOT = Path(__file__).parents[2]
SAVED = ROOT / "tests/saved/format-1"


@pytest.mark.parametrize(
    "name", ["rate", "run", "expectation", pytest.param("fit", marks=pytest.mark.slow)]
)
def test_saved_results_reproduce(command, name):
    shutil.copytree(ROOT / "examples", "examples")
    outcome = command("reproduce --json", str(SAVED / f"{name}.json"))
    assert outcome.code == 0, outcome


@pytest.mark.parametrize("replaced", [False, True])
def test_a_saved_verdict_is_not_held_to_its_decay(command, monkeypatch, replaced):
    now = json.loads((SAVED / "ergodicity.json").read_text())
    del now["parts"]["decay"]
    if not replaced:
        assert now["evidence"].pop()["name"] == "geometric decay"
    monkeypatch.setattr(jbea, "ergodicity", lambda kernel: Saved(now))
    assert command("reproduce --json", str(SAVED / "ergodicity.json")).json["identical"]


def test_a_wrong_number_does_not(command):
    document = json.loads((SAVED / "expectation.json").read_text())
    document["mean"]["value"] += 10 * document["mean"]["stderr"]
    Path("r.json").write_text(json.dumps(document))
    outcome = command("reproduce r.json")
    assert outcome.code == 1 and "disagrees: mean was" in outcome.out


def test_a_users_files_are_named_checked_and_imported_only_when_told(command, stub):
    stub("mixing", "mixing")
    Path("sent").mkdir()
    Path("widths.py").write_text("WIDTH = 2.0")
    Path("mine.py").write_text(
        "from widths import WIDTH\nopen('ran', 'w').close()\ndef f(x): return -(x @ x) / WIDTH"
    )
    made = command("mixing random-walk --target mine.py:f --dim 1 --chains 500 --json --plot p.svg")
    Path("sent/r.json").write_text(made.out)
    for name in ("mine.py", "widths.py"):
        Path(name).rename(f"sent/{name}")
    command("reproduce sent/r.json").refused("run, mine.py, widths.py")
    assert not Path("sent/ran").exists()
    assert command("reproduce sent/r.json --trust --json").json["identical"]
    assert sorted(p.name for p in Path("sent").glob("[pr]*")) == ["r.json", "ran"]

    Path("sent/widths.py").write_text("WIDTH = 3.0")
    command("reproduce sent/r.json --trust").refused("widths.py has changed")

    document = made.json
    document["settings"]["command"]["files"] = {}
    Path("sent/r.json").write_text(json.dumps(document))
    Path("sent/ran").unlink()
    assert "does not list" in command("reproduce sent/r.json").err and not Path("sent/ran").exists()


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("incomplete", {}, "finish it from its checkpoint first"),
        ("rate", {"command": {"arguments": ["report"], "files": {}}}, "gives no result"),
        ("rate", {"command": {"arguments": ["rate"]}}, "the settings in r.json are damaged"),
    ],
)
def test_what_cannot_be_run_again_is_one_line(command, name, settings, message):
    document = json.loads((SAVED / f"{name}.json").read_text())
    document["settings"] |= settings
    Path("r.json").write_text(json.dumps(document))
    command("reproduce r.json").refused(message)


def floats_replaced(value, number):
    """Copies of a document, each with one of its floats replaced. A list's first stands for all."""
    if isinstance(value, dict):
        for name, old in value.items():
            yield from (value | {name: new} for new in floats_replaced(old, number))
    elif isinstance(value, list) and value:
        yield from ([new, *value[1:]] for new in floats_replaced(value[0], number))
    elif isinstance(value, float):
        yield number


@pytest.mark.slow
@pytest.mark.parametrize("name", ["rate", "sweep"])
def test_an_integer_that_no_float_holds_gives_a_page_or_one_line(command, name):
    codes = set()
    for document in floats_replaced(json.loads((SAVED / f"{name}.json").read_text()), 10**400):
        Path("r.json").write_text(json.dumps(document))
        codes.add((done := command("report r.json")).code)
        assert done.code == 0 or "damaged or was edited" in done.err
    assert 2 in codes


def test_report_writes_a_page_and_never_over_its_result(command):
    shutil.copy(SAVED / "rate.json", "r.json")
    assert command("report r.json -o page.html").code == 0
    assert "data:image/png" in Path("page.html").read_text()
    command("report r.json -o r.json").refused("would overwrite")
    shutil.copy(SAVED / "fit.json", "fit.json")
    shutil.copy(ROOT / "examples/uptake.csv", "renamed.csv")
    command("report fit.json -o renamed.csv").refused("from which the result was made")


def test_a_result_names_no_folder_of_its_sender_and_finds_its_files_beside_it(
    command, stub, monkeypatch
):
    stub("fit", "fit-profile")
    monkeypatch.setattr(sys, "path", list(sys.path))
    (home := Path("secret/grant").absolute()).mkdir(parents=True)
    (home / "d.csv").write_text("y\n1.5\n2.5\n3.5\n2.25\n")
    (home / "m.py").write_text("def ll(p, row): return -(row['y'] - p['m']) ** 2")
    Path("sent").mkdir()
    made = command("fit --json --bounds m=0:9", f"{home}//d.csv", f"--model={home}/m.py:ll")
    Path("sent/r.json").write_text(made.out)
    assert command("report sent/r.json").code == 0
    assert made.json["settings"]["table"] == "d.csv"
    assert "secret" not in made.out + Path("sent/r.html").read_text()
    command("reproduce sent/r.json").refused("needs d.csv: put it beside the result")
    assert command("reproduce sent/r.json --trust --json --files", str(home)).json["identical"]
    for name in ("d.csv", "m.py"):
        (home / name).rename(f"sent/{name}")
    assert command("reproduce sent/r.json --trust --json").json["identical"]


def test_the_page_of_an_earlier_result_names_none_either():
    document = json.loads((SAVED / "fit.json").read_text().replace("examples/", "/home/kim/"))
    assert "/home/kim/uptake.csv" in json.dumps(document) and "kim" not in page(document)


def test_files_of_one_name_stay_apart():
    files = {"/a/mine.py": "1", "/b/mine.py": "2", "/a/lib/__init__.py": "3", "mine.py": "4"}
    command = {
        "arguments": ["compare", "/a/mine.py:A", "/b/mine.py:A", "mine.py:A"],
        "files": files,
    }
    assert without_folders({"settings": {"command": command}})["settings"]["command"] == {
        "arguments": ["compare", "2/mine.py:A", "3/mine.py:A", "mine.py:A"],
        "files": {"2/mine.py": "1", "3/mine.py": "2", "lib/__init__.py": "3", "mine.py": "4"},
    }
