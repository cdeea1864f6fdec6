from pathlib import Path


def test_ergodicity_of_a_users_target_with_its_plot(command):
    Path("mine.py").write_text("def logp(x):\n    return -x @ x / 2\n")
    done = command(
        "ergodicity random-walk --target mine.py:logp --dim 2 --set scale=2.4 --plot a.png"
    )
    assert done.code == 0
    assert all(
        words in " ".join(done.out.split())
        for words in ("verdict: geometric", "drift", "not proof")
    )
    assert Path("a.png").stat().st_size > 10_000


def test_any_verdict_is_an_answer(command):
    done = command("ergodicity emna --json")
    assert (done.code, done.json["verdict"]) == (0, "not_geometric")


def test_mixing(command):
    done = command("mixing random-walk --target normal --dim 1 --set scale=2.4 --start 10 --json")
    assert (done.code, done.json["total_variation"][0]["value"]) == (0, 1)
    assert 24 <= done.json["mixing_time"] < 33
