"""The commands for the exponents and the hitting times of a user's kernel."""

import shutil
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
SEARCH = "kernels.py:OnePlusOne --starts kernels.py:random_bits --until kernels.py:solved"


@pytest.fixture(autouse=True)
def kernels(command):
    shutil.copy(EXAMPLES / "kernels.py", ".")


def test_a_hitting_time_is_saved_reported_and_reproduced(command):
    made = command(f"hitting-time {SEARCH} --chains 256 --json")
    assert made.code == 0 and 100 < made.json["steps"]["value"] < 150
    Path("r.json").write_text(made.out)
    assert command("reproduce r.json --trust --json").json["identical"]
    assert command("report r.json").code == 0 and "mean steps" in Path("r.html").read_text("utf-8")
    assert command(f"hitting-time {SEARCH} --chains 256 --max-steps 100").code == 1


def test_the_flags_of_an_exponent_reach_the_question(command, stub):
    given = stub("lyapunov_exponent", "lyapunov_exponent")
    line = "lyapunov-exponent kernels.py:Particle --dim 2 --set pull=2 --moments -1,2 --no-tail"
    assert command(line).code == 0
    assert (given["moments"], given["tail"], given["kernel"].pull) == ([-1, 2], False, 2)
    assert given["start"].tolist() == [1, 1]


def test_a_strategy_stands_for_its_plain_chain(command, stub):
    given = stub("hitting_time", "hitting_time")
    assert command("hitting-time xnes --dim 3 --until kernels.py:solved").code == 0
    assert given["kernel"].strategy.name == "xnes" and given["start"].tolist() == [1, 1, 1]


def test_the_flags_of_a_study_reach_it(command, stub):
    given = stub("sweep", "sweep")
    Path("start.py").write_text("STATE = {'x': 1.0, 'regime': 0}")
    flags = "--start start.py:STATE --observable lyapunov-exponent --moment 2 --over pull=1,2"
    assert command(f"sweep kernels.py:Particle {flags}").code == 0
    assert (given["observable"], given["moment"]) == ("lyapunov_exponent", 2)
    assert given["start"] == {"x": 1.0, "regime": 0}

    given = stub("tune", "tune")
    assert command(f"tune {SEARCH} --max-steps 900").code == 0
    assert (given["until"].__name__, given["starts"].__name__) == ("solved", "random_bits")
    assert (given["start"], given["max_steps"]) == (None, 900)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("hitting-time kernels.py:OnePlusOne", "--until"),
        ("hitting-time kernels.py:OnePlusOne --until solved", "--until takes FILE.py:NAME"),
        (f"hitting-time {SEARCH} --start 1", "either --start or --starts"),
        ("lyapunov-exponent kernels.py:Particle --moments two", "--moments must be a number"),
        ("sweep xnes --over c_sigma=1,2 --moment 2", "no --moment"),
    ],
)
def test_bad_input_gets_one_line(command, line, message):
    command(line).refused(message)
