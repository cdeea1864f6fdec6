"""Other libraries' samplers and models on the command line."""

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


@pytest.mark.slow
def test_samplers_are_compared_each_with_its_constants(command):
    pytest.importorskip("blackjax")
    Path("theirs.py").write_text(THEIRS)
    outcome = command(
        "compare theirs.py:mala:step_size=1 mala:step_size=0.2 --dim 1 --observable accepted --json"
    )
    assert outcome.json["entries"][1]["mean"]["value"] == pytest.approx(0.784, abs=0.005)
    assert outcome.json["entries"][0]["name"] == "mala:step_size=0.2"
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


def test_a_warm_up_learns_what_is_not_set_and_is_reproduced(command):
    Path("narrow.py").write_text("def density(x):\n    return -((x / 1e-4) ** 2).sum() / 2\n")
    line = "sweep mala --target narrow.py:density --dim 2 --warm-up --over step_size=1 --steps 64"
    outcome = command(f"{line} --observable accepted --json")
    assert outcome.json["points"][0]["mean"]["value"] > 0.5
    Path("saved.json").write_text(outcome.out)
    assert command("reproduce saved.json --trust").code == 0
    command("ergodicity xnes --warm-up").refused("only to a sampler")
    command("mixing ula --warm-up").refused("give step_size")
