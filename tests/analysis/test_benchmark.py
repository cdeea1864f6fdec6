"""Benchmark studies: their numbers, their claims, their checkpoint and their export."""

import json
import os
import subprocess
import sys
import urllib.request
import warnings
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import chi2

import jbea
from jbea import InputError, es
from jbea.analysis.benchmark import schedule, summaries
from jbea.analysis.benchmark.problems import as_problems
from jbea.cli.main import execute
from jbea.report.page import page


class Place(NamedTuple):
    mean: jax.Array
    sigma: jax.Array


class Blind:
    """Pure random search about its start."""

    def __init__(self, dim, population=7):
        self.dim, self.population = dim, population

    def init(self, mean, sigma):
        return Place(mean, sigma)

    def ask(self, state, key):
        draws = jax.random.normal(key, (self.population, self.dim))
        return state.mean[None] + state.sigma * draws, state

    def tell(self, state, values):
        return state


def on_host(x):
    return float(np.sum(np.asarray(x) ** 2))


def rows_of(study):
    columns = study.columns()
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


SMALL = {"key": 0, "dims": 2, "budget": 100}


@pytest.fixture(scope="module")
def study():
    pytest.importorskip("bbobax")
    return jbea.benchmark({"cma": es.cma, "$blind$": Blind}, "bbob:1,8", **SMALL | {"budget": 200})


def test_random_search_has_its_geometric_running_time_on_every_kind_of_problem():
    problems = {
        "traced": es.sphere,
        "raised": (lambda x: x @ x + len(x), lambda dim: dim),
        "host": on_host,
        "noisy": es.noisy(es.sphere, 1.0, additive=True),
        "noisy host": es.noisy(on_host, 1.0, additive=True),
    }
    found = jbea.benchmark(
        [Blind], problems, key=0, dims=[2, 3], runs=600, budget=10, targets=[0.2], start=0, sigma=1
    )
    assert len(rows_of(found)) == 10
    for row in rows_of(found):
        chance = chi2.cdf(0.2, row["dim"])
        success = 1 - (1 - chance) ** (10 * row["dim"])
        assert abs(row["evaluations"] - 1 / chance) < 4 * row["stderr"] < 0.3 / chance
        assert abs(row["success"] - success) < 4 * row["success_stderr"] < 0.09
    for curve in found.distributions:
        exact = 1 - (1 - chi2.cdf(0.2, curve.dim)) ** np.array(curve.evaluations)
        assert (abs(curve.share.value - exact) < 4 * curve.share.stderr).all()
        assert curve.share.stderr.max() < 0.012


def test_a_remembered_parent_costs_nothing_and_no_run_passes_its_budget():
    points = []

    def f(x):
        points.append(tuple(np.asarray(x)))
        return on_host(x)

    found = jbea.benchmark([es.one_plus_one], {"f": f}, **SMALL | {"budget": 20}, runs=3)
    assert len(set(points)) == 3 * 40 and len(points) <= 3 * 40 + 6  # with the tests for noise
    assert found.cells[0].targets[-1].evaluations is None


def test_the_finding_names_the_better_algorithm(study):
    claims = {(each.better, each.problem, each.target) for each in study.differences}
    assert claims >= {("cma", None, None), ("cma", "f1", None), ("cma", "f1", 1e-8)}
    assert {each.better for each in study.differences} == {"cma"}
    assert "cma reaches the targets soonest in dimension 2" in repr(study)
    text = page(study.to_dict())
    assert text.count("<img") == 3 and text.index("soonest") < text.index("<table")


def test_all_algorithms_meet_the_same_instances_and_each_run_its_own():
    pytest.importorskip("bbobax")
    options = SMALL | {"start": 0, "sigma": 1e-12, "budget": 1}
    found = jbea.benchmark({"a": Blind, "b": Blind}, "bbob:1", **options)
    first, second = (found.runs[name, "f1", 2].best for name in "ab")
    assert first == pytest.approx(second, abs=1e-9) and len(set(first.round(6))) == 15


def test_claims_of_equal_algorithms_are_rare_however_many_comparisons_there_are():
    random, claimed = np.random.default_rng(0), 0
    for _ in range(200):
        times = {
            (algorithm, problem, 2): random.geometric(0.02, (15, 3)).cumsum(1).astype(float)
            for algorithm in "abc"
            for problem in "pq"
        }
        claims, made = summaries.differences(times, {2: 150}, np.array([3.0, 2.0, 1.0]))
        claimed += bool(claims)
    assert made == 18 and claimed <= 10 + 4 * 3.1  # four standard errors above 5%


def test_a_cell_that_fails_has_its_cause_and_the_rest_go_on():
    def raising(x):
        if np.asarray(x)[0] > 3:
            raise ValueError("too far")
        return on_host(x)

    problems = {
        "good": es.sphere,
        "raising": raising,
        "lower": lambda x: x @ x - 5,
        "nan": lambda x: x[0] * jnp.nan,
        "lucky": lambda x: on_host(x) + np.random.rand(),
    }
    found = jbea.benchmark({"cma": es.cma, "none": lambda dim: 1 / 0}, problems, **SMALL)
    cells = {(cell.algorithm, cell.problem): cell for cell in found.cells}
    statuses = [cells["cma", name].status for name in problems]
    assert statuses == ["ok", "failed", "wrong_optimum", "not_finite", "failed"]
    assert "too far" in cells["cma", "raising"].message
    assert "lucky" in cells["cma", "lucky"].message
    assert "ZeroDivisionError" in cells["none", "good"].message
    assert found.status == "ok" and "9 of 10 cells have no numbers" in found.message
    assert [(each.algorithm, each.problems) for each in found.distributions] == [("cma", ["good"])]


def test_a_population_doubles_through_the_function_that_makes_it():
    made = []

    def blind(dim, population=2):
        made.append(population)
        return Blind(dim, population)

    flat = {"flat": lambda x: 1 + 0 * x[0]}  # on which a leg ends after 96 generations
    algorithms = {"blind": blind, "fixed": lambda dim: Blind(dim, 2)}
    found = jbea.benchmark(algorithms, flat, **SMALL | {"budget": 400}, restarts="doubling")
    assert max(made) == 8 and [cell.restarts for cell in found.cells] == [2, 4]
    assert "`fixed` cannot be doubled" in found.message and "`blind`" not in found.message


@pytest.fixture
def computed(monkeypatch):
    places, compute = [], schedule.Schedule._compute

    def noting(self, place, *rest):
        places.append(place)
        compute(self, place, *rest)

    monkeypatch.setattr(schedule.Schedule, "_compute", noting)
    return places


def test_a_checkpoint_serves_a_larger_study_and_no_edited_one(tmp_path, computed):
    scale = [1.0]
    problems = {"traced": lambda x: scale[0] * x @ x, "host": lambda x: scale[0] * on_host(x)}
    options = SMALL | {"budget": 10, "checkpoint": tmp_path}
    jbea.benchmark({"a": Blind}, problems, **options)
    computed.clear()
    larger = jbea.benchmark({"b": Blind, "a": Blind}, problems, **options)
    assert {place[0] for place in computed} == {"b"} and "held 2 cells" in larger.message
    whole = jbea.benchmark({"b": Blind, "a": Blind}, problems, **options | {"checkpoint": None})
    np.testing.assert_equal(larger.columns(), whole.columns())

    scale[0], before = 2.0, set(tmp_path.rglob("*.npz"))
    edited = jbea.benchmark({"a": Blind}, problems, **options)
    assert "Of 2 cells it held only runs with other" in edited.message
    for file in set(tmp_path.rglob("*.npz")) - before:
        file.write_bytes(file.read_bytes()[:200])
    again = jbea.benchmark({"a": Blind}, problems, **options)
    assert "2 of its cells were damaged" in again.message and all(map(os.path.exists, before))
    np.testing.assert_equal(again.columns(), edited.columns())


def test_a_checkpoint_sees_edits_that_no_trace_and_no_few_values_show(tmp_path):
    floor, shift = [0.0], [0.0]

    class Calling(Blind):
        def ask(self, state, key):
            x = super().ask(state, key)[0]
            moved = jax.pure_callback(lambda x: x + shift[0], x, x, vmap_method="expand_dims")
            return moved, state

    def successes():
        problems = {"f": lambda x: max(on_host(x), floor[0])}
        options = SMALL | {"start": 0, "sigma": 1e-4, "targets": 1e-6, "checkpoint": tmp_path}
        return jbea.benchmark([Calling], problems, **options).columns()["success"]

    assert successes() == [1]
    floor[0] = 1e-5
    assert successes() == [0]
    floor[0], shift[0] = 0.0, 100.0
    assert successes() == [0]


def test_winning_most_pairs_of_runs_is_not_enough_for_a_claim():
    quick = np.where(np.arange(200) < 150, 1, np.inf)[:, None]
    times = {("quick", "f", 2): quick, ("sure", "f", 2): np.full((200, 1), 2.0)}
    assert summaries.differences(times, {2: 2000}, np.array([1.0])) == ([], 1)


def test_a_candidate_that_is_nan_is_no_hit():
    class Broken(Blind):
        def ask(self, state, key):
            return super().ask(state, key)[0] * jnp.nan, state

    found = jbea.benchmark([Broken], {"steps": lambda x: jnp.sum(jnp.abs(x) > 0.5)}, **SMALL)
    assert found.status == "not_finite"


def test_ctrl_c_keeps_the_cells_that_have_ended():
    def pressed(x):
        np.asarray(x)
        raise KeyboardInterrupt

    found = jbea.benchmark([Blind], {"first": on_host, "second": pressed}, **SMALL)
    assert found.status == "incomplete"
    assert [cell.status for cell in found.cells] == ["ok", "incomplete"]


KILLED = """
import os, sys, numpy as np, jbea
def f(x):
    if len(np.asarray(x)) == 3 and os.environ.get("KILL"):
        os.kill(os.getpid(), 9)
    return float(np.sum(np.asarray(x) ** 2))
problems = {"host": f, "sphere": jbea.es.sphere, "star": jbea.es.star()}
options = dict(key=0, dims=[2, 3], budget=50, checkpoint=sys.argv[1] or None)
print(jbea.benchmark([jbea.es.xnes], problems, **options).to_json())
"""


@pytest.mark.slow
def test_a_study_that_is_killed_and_resumed_gives_the_table_of_one_on_two_devices(tmp_path):
    def run(folder, **env):
        command = [sys.executable, "-c", KILLED, str(folder)]
        return subprocess.run(command, env=os.environ | env, capture_output=True, text=True)

    assert run(tmp_path, KILL="1").returncode == -9
    resumed = json.loads(run(tmp_path).stdout)
    whole = json.loads(run("", JAX_NUM_CPU_DEVICES="2").stdout)
    assert "held 3 cells" in resumed["message"] and resumed["cells"] == whole["cells"]


@pytest.fixture
def cocopp(monkeypatch, tmp_path):
    def refuse(*args, **options):
        raise OSError("no downloads")

    monkeypatch.setattr(urllib.request, "urlretrieve", refuse)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    with warnings.catch_warnings(action="ignore"):
        yield pytest.importorskip("cocopp")


def test_cocopp_finds_our_expected_running_times(study, cocopp, tmp_path):
    own = jbea.benchmark([Blind], {"it's\nmine": es.sphere}, **SMALL)
    for each, numbers in ((study, {1: "f1", 8: "f8"}), (own, {201: "it's\nmine"})):
        cells = {(cell.algorithm, cell.problem): cell for cell in each.cells}
        for algorithm, folder in each.to_coco(tmp_path / str(len(numbers))).items():
            loaded = cocopp.load(str(folder))
            assert {data.funcId for data in loaded} == set(numbers)
            for data in loaded:
                targets = cells[algorithm, numbers[data.funcId]].targets
                ours = [x.evaluations.value if x.evaluations else np.inf for x in targets]
                assert data.detERT([x.value for x in targets]) == pytest.approx(ours, rel=1e-9)


def test_an_export_stays_in_its_folder_and_overwrites_nothing(tmp_path):
    found = jbea.benchmark({"../a": Blind, "A": Blind}, {"f": es.sphere}, **SMALL)
    assert list(found.to_coco(tmp_path).values()) == [tmp_path / "a", tmp_path / "A-2"]
    with pytest.raises(InputError, match="overwrites nothing"):
        found.to_coco(tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["A-2", "a"]


@pytest.mark.parametrize("number", [9, pytest.param(19, marks=pytest.mark.slow)])
def test_the_functions_that_coco_rotates_about_0_are_like_cocos(number):
    pytest.importorskip("bbobax"), pytest.importorskip("cocoex")
    import bbob_functions

    with jax.enable_x64(), jax.debug_key_reuse(False), jax.numpy_rank_promotion("allow"):
        assert bbob_functions.worst_gap(number, 3, 1) < 1e-9
        assert np.abs(bbob_functions.scores(number, 3)).max() < 4


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"problems": "bbob:0"}, "numbers 1 to 24"),
        ({"problems": "bbob:1;2"}, "a choice such as"),
        ({"problems": [es.sphere]}, "dict of functions"),
        ({"algorithms": [es.cma(3)]}, "makes it from the dimension"),
        ({"algorithms": [es.cma, es.cma]}, "give a dict"),
        ({"algorithms": ["cma"]}, "must be a function"),
        ({"targets": [-1.0]}, "heights above the optimum"),
        ({"restarts": "ipop"}, "known: independent, doubling"),
        ({"restarts": {"cmaes": "doubling"}}, "known: cma"),
        ({"runs": 1}, "at least 2"),
        ({"budget": 2e9}, "budget in dimension 2"),
        ({"dims": []}, "number of dimensions"),
    ],
)
def test_bad_input_is_refused_with_its_cause(options, cause):
    given = {"algorithms": [es.cma], "problems": {"f": es.sphere}} | SMALL | options
    with pytest.raises(InputError, match=cause):
        jbea.benchmark(**given)


def test_a_choice_of_functions_is_read_as_people_write_it():
    pytest.importorskip("bbobax")
    assert list(as_problems("BBOB: f8, 1, 15-16, 8", None)) == ["f1", "f8", "f15", "f16"]


def test_the_command_writes_its_files_and_both_kinds_of_result_reproduce(tmp_path, capsys):
    line = [
        "benchmark",
        "xnes:population=8",
        "--function",
        "sphere@0",
        "--dims",
        "2",
        "--budget",
        "50",
        "--json",
    ]
    outputs = ["--csv", str(tmp_path / "t.csv"), "--coco", str(tmp_path / "coco")]
    assert execute(line + outputs) == 0
    (tmp_path / "command.json").write_text(capsys.readouterr().out)
    assert (tmp_path / "t.csv").read_text().startswith("algorithm,problem,dim,target,success")
    assert (tmp_path / "coco" / "xnes_population=8" / "bbobexp_f201.info").is_file()
    assert execute(line + outputs) == 2 and "overwrites nothing" in capsys.readouterr().err

    made = jbea.benchmark([es.xnes], {"sphere": es.sphere}, **SMALL, restarts="independent")
    (tmp_path / "python.json").write_text(made.to_json())
    np.testing.assert_equal(jbea.load(tmp_path / "python.json").columns(), made.columns())
    for name in ("command.json", "python.json"):
        assert execute(["reproduce", str(tmp_path / name)]) == 0
