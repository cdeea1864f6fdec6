from pathlib import Path

import pytest


def test_a_users_numpy_function_is_minimized_within_bounds(command):
    Path("mine.py").write_text("import math\ndef f(x): return math.hypot(x[0] + 1, x[1] - 3) ** 2")
    outcome = command("minimize mine.py:f --start 1,2 --bounds 0: --json --plot best.png")
    assert outcome.code == 0 and Path("best.png").exists()
    assert outcome.json["position"] == pytest.approx([0, 3], abs=1e-6)
    assert outcome.json["value"] == pytest.approx(1)
    command("minimize sphere --start 1,2 --bounds 0:3,0:3,0:3").refused("each of the 2")
