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


def test_a_likelihood_in_a_file(command, data):
    Path("m.py").write_text(
        "import jax.numpy as jnp\ndef ll(p, row): return jnp.log(p['k']) - p['k'] * row['y']"
    )
    outcome = command("fit d.csv --model m.py:ll --bounds k=0.01:100")
    assert outcome.code == 0
    assert f"{31 / (data[2].sum() + 2):.5f}"[:-1] in outcome.out


@pytest.mark.parametrize(
    ("flags", "model", "message"),
    [
        ("--bounds a=0:1", "y = a*u + b", "--bounds b=LOW:HIGH"),
        ("--bounds a=0:1 --bounds c=0:1", "y = a*u", "c, which is not in the formula"),
        ("--bounds a=1:0", "y = a*u", "the bounds of a: low must be below high"),
        ("--bounds a=1", "y = a*u", "NAME=LOW:HIGH"),
        ("--bounds a=0:1", "log(y - 9) = a*u", "line 3: the left side"),
        ("", "y = a*u", "give each parameter a range"),
    ],
)
def test_bad_input_is_one_line(command, data, flags, model, message):
    command(f"fit d.csv {flags} --model", model).refused(message)
