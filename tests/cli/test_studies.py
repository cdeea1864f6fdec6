import csv
from pathlib import Path

import pytest

import jbea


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


def test_a_sweep_of_two_constants_is_a_map_that_names_where_there_is_no_rate(command):
    line = "sweep csa --dim 2 --set population=2 --over c_sigma=0.3,1 --over damping=1,2"
    Path("a.json").write_text(command(f"{line} --steps 64 --json").out)
    figure = jbea.load("a.json").plot()
    assert (figure.axes[0].get_xlabel(), figure.axes[0].get_ylabel()) == ("c_sigma", "damping")
    assert [text.get_text() for text in figure.legends[0].texts] == ["no number: unstable"]


def test_a_local_rate_searches_for_the_minimum_unless_it_is_given(command):
    line = "rate xnes --function rastrigin --start 2.1,-1 --local --chains 256 --steps 64 --json"
    assert command(line).json["settings"]["minimum"] == pytest.approx([1.99, -0.995], abs=1e-3)
    assert command(f"{line} --optimum 0").json["settings"]["minimum"] == [0, 0]
    command("sweep mala --local --over step_size=1,2").refused("only to the rate of a strategy")


def test_a_runtime_is_saved_and_reproduced(command):
    line = "runtime csa --dim 2 --function sphere:noise=1e-6,additive=true --targets 1e-2,1e-4"
    done = command(f"{line} --chains 64 --json --plot a.png")
    assert [target["success"]["value"] for target in done.json["targets"]] == [1, 1]
    Path("a.json").write_text(done.out)
    assert "to the last digit" in command("reproduce a.json").out
