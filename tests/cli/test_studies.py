import csv
from pathlib import Path

import pytest


def test_gradient_of_a_sampler(command):
    line = "gradient random-walk --dim 1 --set scale=2 --observable accepted --wrt scale"
    done = command(f"{line} --json --plot a.png")
    assert done.json["gradient"]["scale"]["value"] == pytest.approx(-0.15915, abs=0.004)


def test_sweep_writes_a_tidy_table(command):
    line = "sweep one-plus-one --over dim=2,3 --over kappa=0.2:0.4:3 --steps 64 --per evaluation"
    done = command(f"{line} --csv a.csv --plot a.png")
    rows = list(csv.DictReader(Path("a.csv").read_text().splitlines()))
    assert [(row["dim"], row["kappa"]) for row in rows][2:4] == [("2", "0.4"), ("3", "0.2")]
    assert done.code == 0
    assert "rate per evaluation" in done.out


def test_tune_prints_the_constants(command):
    done = command("tune random-walk --dim 1 --set scale=1 --iterations 12 --json --plot a.png")
    assert 1.9 < done.json["constants"]["scale"] < 3
