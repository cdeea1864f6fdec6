import math
from pathlib import Path

import numpy as np
import pytest
from support import refused

from jbea.models import formula


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("-x^2", -9),
        ("2^x^2 / 2**3", 64),
        ("2^-x*4", 0.5),
        ("(1 - x)^3 - 1 - 1", -10),
        ("12/x/2 + 1.5e1", 17),
        ("max(LN(x), 0) + cos(pi) + `a b`", math.log(3)),
    ],
)
def test_formulas_mean_what_they_say(text, value):
    right = formula.parse(f"y = {text}")[1]
    assert right.evaluate({"x": 3.0, "a b": 1.0}) == pytest.approx(value, rel=1e-6)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y = __import__('os')", "unknown function '__import__'"),
        ("y = x.real", "stray"),
        ("y = 2x", r"write products with \*"),
        ("y = (x", r"'\)', but has its end"),
        ("a*x", "'y = ...'"),
        ("y = " + "(" * 500, "levels of nesting"),
    ],
)
def test_anything_else_is_refused(text, message):
    with refused(message):
        formula.parse(text)


@pytest.fixture
def data(command):
    random = np.random.default_rng(0)
    u, v = random.uniform(0, 2, (2, 30))
    y = np.exp(0.5 * u - v**2 + random.normal(0, 0.05, 30))
    lines = [f"{a};{b};{c}".replace(".", ",") for a, b, c in zip(u, v, y, strict=True)]
    Path("d.csv").write_text("\n".join(["My run", "U; v; y", *lines, "1;;2"]))
    return u, v, y


def test_a_formula_with_a_left_side_and_two_columns(command, data):
    u, v, y = data
    line = "fit d.csv --bounds a=-5:5 --bounds b=0.01:100 --json --plot fit.svg --model"
    document = command(line, "log(y) = a*u - b*v^2").json
    best, (rss,), *_ = np.linalg.lstsq(np.column_stack([u, -(v**2)]), np.log(y))
    assert [e["value"] for e in document["parameters"].values()] == pytest.approx(best)
    assert document["residual_sum_of_squares"] == pytest.approx(rss)
    assert (document["degrees_of_freedom"], document["settings"]["dropped_rows"]) == (28, 1)
    assert "residual" in Path("fit.svg").read_text()


@pytest.mark.parametrize(
    ("flags", "model", "message"),
    [
        ("--bounds a=0:1", "y = a*w + b", "(w, b) is a column of d.csv (found: U, v, y)"),
        ("", "y = a*e^u", "write exp(x)"),
        ("--fix c=1", "y = a*u", "c is fixed, but is not in the formula"),
        ("--errors s", "y = a*u", "'s' is not a column"),
        ("--errors v", "y = a*u", "line 33: the error is missing"),
        ("--family poisson", "y = a*u", "line 3: the count is not whole"),
        ("--sheet A", "y = a*u", "no .xlsx workbook"),
        ("--bounds a=0:1 --bounds c=0:1", "y = a*u", "c has bounds, but is not in"),
        ("--bounds a=1:0", "y = a*u", "the bounds of a: low must be below high"),
        ("--bounds a=1", "y = a*u", "NAME=LOW:HIGH"),
        ("--bounds a=0:1", "log(y - 9) = a*u", "line 3: the left side"),
    ],
)
def test_bad_input_is_one_line(command, data, flags, model, message):
    command(f"fit d.csv {flags} --model", model).refused(message)


def test_errors_a_fixed_parameter_and_a_profile(command, data):
    u, v, y = data
    line = "fit d.csv --errors 0.05 --fix b=1 --profile --json --model"
    document = command(line, "log(y) = a*u - b*v^2").json
    best, stderr = u @ (np.log(y) + v**2) / (u @ u), 0.05 / (u @ u) ** 0.5
    assert document["profile"] == {"a": pytest.approx(best + 1.959964 * stderr * np.array([-1, 1]))}
    assert 0 < document["p_value"] < 1 and "Took u, v from the table" in document["message"]


def test_a_likelihood_in_a_file_is_summed_over_the_rows_that_have_its_columns(command, stub, data):
    asked = stub("fit", "fit")
    Path("m.py").write_text(
        "import jax.numpy as jnp\ndef ll(p, row): return jnp.log(p['k']) - p['k'] * row['y']"
    )
    assert command("fit d.csv --model m.py:ll --bounds k=0.01:100 --no-polish").code == 0
    total = asked["model"].total({"k": 2.0})
    assert total == pytest.approx(31 * math.log(2) - 2 * (data[2].sum() + 2), rel=1e-5)
    assert asked["polish"] is False
    Path("m.py").write_text("def ll(p, row): return -p['k']")
    command("fit d.csv --model m.py:ll --bounds k=0:1").refused("reads no column")


def test_a_likelihood_in_a_file_with_a_fixed_and_an_open_parameter(command, data):
    Path("m.py").write_text("def ll(p, row): return -(row['y'] - p['m'] - p['c']) ** 2")
    document = command("fit d.csv --model m.py:ll --fix c=1 --json").json
    assert document["position"] == {"m": pytest.approx((data[2].sum() + 2) / 31 - 1)}


def test_sample_saves_its_draws_and_new_responses(command, data):
    u, v, y = data
    line = "sample d.csv --prior a=normal(0,sd=0.01) --fix b=1 --errors 0.05 --quantiles 0.5"
    outcome = command(
        f"{line} --csv c.csv --predictive p.csv --json --model", "log(y) = a*u - b*v^2"
    )
    mean = outcome.json["parameters"]["a"]
    truth = u @ (np.log(y) + v**2) / (u @ u + 25)
    assert abs(mean["value"] - truth) < 4 * mean["stderr"] < 1e-3
    draws, new = (np.loadtxt(name, delimiter=",", skiprows=1) for name in ("c.csv", "p.csv"))
    assert draws[:, 1].mean() == pytest.approx(mean["value"])
    assert new.mean(0) == pytest.approx(truth * u - v**2, abs=4.5 * 0.052 / 1000**0.5)


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ("a=cauchy(0,1)", "unknown prior"),
        ("a=gamma", "gamma takes shape, rate"),
        ("a=normal(0,-1)", "sd must"),
    ],
)
def test_a_bad_prior_is_one_line(command, data, prior, message):
    command(f"sample d.csv --prior {prior} --model", "y = a*u").refused(message)
