"""The gradient samplers and other libraries' on the command line, and their pages."""

import re
from pathlib import Path

import pytest

THEIRS = """
import blackjax, numpyro
from jbea import bea, interop

def coin():
    p = numpyro.sample("p", numpyro.distributions.Beta(1, 1))
    numpyro.deterministic("odds", p / (1 - p))
    numpyro.sample("heads", numpyro.distributions.Binomial(10, p), obs=8)

def share(sites):
    return sites["p"]

model = interop.from_numpyro(coin)
mala = interop.from_blackjax(blackjax.mala, bea.normal_target, step_size=0.1)
bare = blackjax.mala(bea.normal_target, 0.1)
"""


def lead(command, outcome):
    Path("saved.json").write_text(outcome.out)
    assert command("report saved.json -o page.html").code == 0
    page = Path("page.html").read_text()
    assert page.index('class="answer"') < page.index("<table")
    return re.sub("<[^>]*>", "", re.search('class="answer".*?</p>', page)[0].partition(">")[2])


@pytest.mark.slow
def test_a_bracket_is_saved_shown_and_reproduced(command):
    outcome = command("geometric-rate ula --dim 1 --set step_size=0.25 --json")
    assert outcome.json["at_least"]["value"] == pytest.approx(0.75, abs=0.01)
    assert re.fullmatch(r"A rate of 0\.7\d\d to 0\.\d\d\d", lead(command, outcome))
    assert command("reproduce saved.json --json").json["identical"]


@pytest.mark.slow
def test_samplers_are_compared_each_with_its_constants(command):
    pytest.importorskip("blackjax")
    Path("theirs.py").write_text(THEIRS)
    outcome = command(
        "compare theirs.py:mala:step_size=1 mala:step_size=0.2 --dim 1 --observable accepted --json"
    )
    assert outcome.json["entries"][1]["mean"]["value"] == pytest.approx(0.784, abs=0.005)
    assert lead(command, outcome) == "mala:step_size=0.2 is best"
    command("mixing theirs.py:bare").refused("interop.from_blackjax")
    command("mixing theirs.py:mala --set scale=1").refused("known: step_size")


@pytest.mark.slow
def test_a_numpyro_model_is_a_target(command):
    pytest.importorskip("numpyro")
    Path("theirs.py").write_text(THEIRS)
    line = "sweep hmc --target theirs.py:model --over leapfrog_steps=2 --observable theirs.py:share"
    assert command(f"{line} --start 0.1 --json").json["points"][0]["mean"][
        "value"
    ] == pytest.approx(0.75, abs=0.005)
    command("mixing hmc --target theirs.py:coin").refused("interop.from_numpyro")
