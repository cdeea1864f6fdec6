"""Commands from the first word to the number, against values that are known."""

import csv
from pathlib import Path

import pytest


def test_rate_as_json_with_a_plot(command):
    outcome = command("rate xnes --json --plot rate.png")
    document = outcome.json
    assert (outcome.code, document["format"], document["status"]) == (0, 1, "ok")
    assert abs(document["rate"]["value"] - 0.133048) < 4 * document["rate"]["stderr"] < 5e-4
    assert document["settings"]["chains"] == 4096
    assert Path("rate.png").read_bytes().startswith(b"\x89PNG")


def test_a_runtime_is_saved_and_reproduced(command):
    line = "runtime csa --dim 2 --function sphere:noise=1e-6,additive=true --targets 1e-2,1e-4"
    done = command(f"{line} --chains 64 --json")
    assert [target["success"]["value"] for target in done.json["targets"]] == [1, 1]
    Path("a.json").write_text(done.out)
    assert "to the last digit" in command("reproduce a.json").out


def test_a_users_numpy_function_is_minimized_within_bounds(command):
    Path("mine.py").write_text("import math\ndef f(x): return math.hypot(x[0] + 1, x[1] - 3) ** 2")
    outcome = command("minimize mine.py:f --start 1,2 --bounds 0: --json")
    assert outcome.code == 0
    assert outcome.json["position"] == pytest.approx([0, 3], abs=1e-6)
    assert outcome.json["value"] == pytest.approx(1)


def test_gradient_of_a_sampler(command):
    line = "gradient random-walk --dim 1 --set scale=2 --observable accepted --wrt scale"
    done = command(f"{line} --json")
    assert done.json["gradient"]["scale"]["value"] == pytest.approx(-0.15915, abs=0.004)


def test_sweep_writes_a_tidy_table(command):
    line = "sweep one-plus-one --over dim=2 --over kappa=0.2:0.4:3 --steps 64 --per evaluation"
    done = command(f"{line} --csv a.csv")
    rows = list(csv.DictReader(Path("a.csv").read_text().splitlines()))
    assert [(row["dim"], row["kappa"]) for row in rows] == [
        ("2", "0.2"),
        ("2", "0.3"),
        ("2", "0.4"),
    ]
    assert done.code == 0
    assert "rate per evaluation" in done.out
