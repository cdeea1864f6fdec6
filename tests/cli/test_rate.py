import subprocess
import sys
from pathlib import Path

MINE = """
import jax.numpy as jnp
from support import Best

print("loading")

def f(x):
    return jnp.sqrt(jnp.sum((x - 2) ** 2))  # größer
"""


def test_rate_as_json_with_a_plot(command):
    outcome = command("rate xnes --json --plot rate.png")
    document = outcome.json
    assert (outcome.code, document["format"], document["status"]) == (0, 1, "ok")
    assert abs(document["rate"]["value"] - 0.133048) < 4 * document["rate"]["stderr"] < 5e-4
    assert document["settings"]["chains"] == 4096
    assert Path("rate.png").read_bytes().startswith(b"\x89PNG")


def test_a_users_strategy_on_a_users_function_from_a_windows_file(command):
    Path("mine.py").write_text(MINE, encoding="utf-8-sig", newline="\r\n")
    line = "rate mine.py:Best --function mine.py:f --dim 7 --chains 256 --json"
    assert command(line, "--optimum", "2").json["rate"]["value"] > 0.01
    wrong = command(line)
    assert (wrong.code, wrong.json["status"]) == (1, "not_scaling_invariant")


def test_no_rate_is_exit_code_1(command):
    outcome = command("rate cross-entropy --function ellipsoid:condition=100,transform=cube")
    assert outcome.code == 1
    assert "status: unstable" in outcome.out


def loaded(code):
    script = f"import sys\n{code}\nprint(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_help_loads_no_jax():
    assert "jax" not in loaded("from jbea.cli.main import execute; execute(['rate', '--help'])")


def test_import_has_no_side_effects():
    modules = loaded(
        "import jax; before = dict(jax.config.values)\n"
        "from jbea import *\n"
        "from jax._src import xla_bridge\n"
        "assert not xla_bridge.backends_are_initialized()\n"
        "assert before.items() <= jax.config.values.items()"
    )
    assert not modules & {"matplotlib", "scipy.stats"}
