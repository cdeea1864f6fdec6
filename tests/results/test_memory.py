import pytest
from support import refused

from jbea.results import memory

GIB = 2**30


@pytest.mark.parametrize(
    ("group", "mount", "name", "unlimited"),
    [
        ("0::/slurm/job/step", "/ {} rw - cgroup2 none rw", "memory.max", "max"),
        ("0::/a:b/slurm/job/step", "/a:b {} rw shared:9 - cgroup2 none rw", "memory.max", "max"),
        ("4:memory:/slurm/job/step", "/ {} rw - cgroup c memory", "memory.limit_in_bytes", 2**62),
    ],
)
def test_the_limit_of_a_control_group_above_ours_holds(
    tmp_path, monkeypatch, group, mount, name, unlimited
):
    (step := tmp_path / "groups/slurm/job/step").mkdir(parents=True)
    (step / name).write_text(f"{unlimited}\n")
    (step.parent / name).write_text(f"{GIB}\n")
    (tmp_path / "cgroup").write_text(f"1:cpu:/other\n{group}\n")
    (tmp_path / "mountinfo").write_text("30 20 0:26 " + mount.format(tmp_path / "groups"))
    monkeypatch.setattr(memory, "_PROC", tmp_path)
    assert memory.limit() == (GIB // 2, "this container or job")


def test_slurm_gives_memory_by_the_core_too(monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "256")
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "4")
    memory.require_memory(GIB // 2, "this", "")
    with refused("would take 0.6 GiB of memory, and this Slurm job has room for 0.5 GiB"):
        memory.require_memory(0.6 * GIB, "this", "")


def test_memory_that_runs_out_is_one_line_and_other_errors_pass():
    with refused("the memory ran out"), memory.refusing_exhaustion():
        bytearray(2**60)
    with pytest.raises(RuntimeError), memory.refusing_exhaustion():
        raise RuntimeError("something else")
