from pathlib import Path

import pytest

MINE = """
import numpy as np
def f(x): return x @ x
def keyed(x, key): return x @ x
NUMBER = 3
def host(x): return np.linalg.norm(np.asarray(x))
"""


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("rate xmes", "known: xnes, csa"),
        ("rate xnes --function spere", "known: sphere"),
        ("rate xnes --function ellipsoid:cond=3", "known: condition, rotated"),
        ("rate xnes --set sigma=1", "known: population"),
        ("rate xnes --set c_sigma", "NAME=VALUE"),
        ("rate xnes --set c_sigma=fast", "c_sigma must be a number"),
        ("rate xnes --dim 0", "dim must be"),
        ("rate xnes --dim ten", "--dim"),
        ("rate xnes --dim 3 --start 1,2", "start has 2 numbers"),
        ("rate xnes --chains 100000000000", "memory"),
        ("rate xnes --function none.py:f", "no file none.py"),
        ("rate xnes --function mine.py", "mine.py:f"),
        ("rate xnes --function mine.py:g", "it defines: f, keyed, host"),
        ("rate xnes --function mine.py:host", "`host` cannot be traced"),
        ("rate xnes --function broken.py:f", "SyntaxError"),
        ("rate xnes --plot nowhere/a.png", "no folder"),
        ("rate xnes --plot a.doc", "must end in"),
        ("rate", "ALGORITHM"),
        ("ergodicity xnes --target normal", "takes --function"),
        ("ergodicity random-walk --function sphere", "no --function"),
        ("mixing random-walk --target gauss", "known: normal, laplace"),
        ("mixing random-walk --set scale=0", "scale must lie in"),
        ("mixing random-walk --dim 2 --start 1,2,3", "start has 3 numbers"),
        ("sweep xnes --over c_sigma=1:2", "LOW:HIGH:COUNT"),
        ("sweep xnes --over c_sigma=0:2:3:log", "positive"),
        ("sweep xnes --over c_sigma=1 --csv no/a.csv", "no folder"),
        ("gradient xnes --observable accepted", "no --observable"),
        ("gradient mala --local", "--local applies only to the rate of a strategy"),
        ("sweep mala --no-reduce --over step_size=1,2", "--reduce applies only to the rate"),
        ("sweep xnes --over c_sigma=1 --over c_sigma=2", "gives c_sigma twice"),
        ("rate mala", "mala is a sampler, and this command takes: xnes"),
        ("mixing xnes", "xnes is a strategy, and this command takes"),
        ("rate mine.py:NUMBER", "no algorithm, and no function that makes one"),
        ("rate xnes --function mine:f", "for one in a file, write mine.py:f"),
        ("rate xnes --function sphere:additive=true", "additive applies only to a noisy function"),
        ("mixing single-chain", "single-chain needs a prior"),
        ("mixing mine.py:keyed --target normal", "mine.py:keyed, which has its own"),
        ("compare xnes xnes", "xnes is named twice"),
        ("compare mala hmc --targets 1e-3", "only strategies have a runtime"),
        ("minimize sphere --start 1,2 --dim 3", "start has 2 numbers"),
        ("minimize sphere --start 1,2 --bounds 0:3,0:3,0:3", "each of the 2"),
        ("sample d.csv --model mine.py:f --predictive p.csv", "--predictive needs a formula"),
        ("fit d.csv --model mine.py:f --errors s", "--errors needs a formula"),
        ("report none.json", "there is no file none.json"),
        ("tune random-walk --observable jump", "squared_jump"),
    ],
)
def test_bad_input_is_one_line_and_exit_code_2(command, line, message):
    Path("mine.py").write_text(MINE, encoding="utf-8")
    Path("broken.py").write_text("def f(x:")
    command(line).refused(message)
