"""No output destroys an input, another output, or the file that it fails to replace."""

import os
import shutil
import signal
import stat
import sys
import threading
from pathlib import Path

import pytest

import jbea
from jbea.core.files import portable_name, write_csv, write_whole

SAVED = Path(__file__).parents[1] / "saved/format-1"
TABLE = "x,y\n1,2.1\n2,3.9\n3,6.2\n4,7.9\n5,10.3\n6,11.8\n"
SAMPLE = "sample d.csv --model y=a*x --bounds a=0:10 --errors 0.2 --population 64 --chains 4"
SWEEP = "sweep xnes --dim 2 --chains 64 --steps 50 --over c_sigma=0.5,1"
needs_posix = pytest.mark.skipif(sys.platform == "win32", reason="needs links, pipes and limits")
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")


@needs_posix
@pytest.mark.parametrize("flag", ["--csv", "--predictive", "--plot"])
def test_an_output_is_never_the_table_by_any_path_or_link(command, flag):
    Path("d.csv").write_text(TABLE)
    Path("sub").mkdir()
    Path("soft.svg").symlink_to("d.csv")
    os.link("d.csv", "hard.svg")
    names = ["d.csv", "sub/../d.csv", os.path.abspath("d.csv")] if flag != "--plot" else []
    for name in ("soft.svg", "hard.svg", *names):
        command(f"{SAMPLE} {flag}", name).refused(f"{flag} {name} would overwrite d.csv")
    assert Path("d.csv").read_text() == TABLE


@needs_posix
def test_two_outputs_are_never_one_file(command):
    Path("link.svg").symlink_to("out.csv")
    for other in ("--predictive ./out.csv", "--plot link.svg", "--checkpoint out.csv"):
        command(f"{SAMPLE} --csv out.csv {other}").refused("are the same file")
    assert not Path("out.csv").exists()


@pytest.mark.parametrize("victim", ["mine.py", "scales_of_mine.py", "centre.txt"])
def test_an_output_is_never_what_a_users_file_is_imports_or_opens(command, monkeypatch, victim):
    monkeypatch.setattr(sys, "path", list(sys.path))
    files = {
        "centre.txt": "0",
        "scales_of_mine.py": "SCALE = 2",
        "mine.py": "from scales_of_mine import SCALE\nimport pathlib\n"
        "CENTRE = float(pathlib.Path('centre.txt').read_text())\n"
        "def f(x): return SCALE * ((x - CENTRE) ** 2).sum()",
    }
    for name, text in files.items():
        Path(name).write_text(text)
    outcome = command(f"{SWEEP} --function mine.py:f --csv {victim}")
    sys.modules.pop("scales_of_mine", None)
    outcome.refused("which this command reads")
    assert {name: Path(name).read_text() for name in files} == files


@pytest.fixture
def small_disk():
    """Makes the write of any file fail after 50 bytes."""
    import resource

    usual, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.getsignal(signal.SIGXFSZ)
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)

    def cutting(write):
        def cut(*arguments):
            resource.setrlimit(resource.RLIMIT_FSIZE, (50, usual[1]))
            try:
                return write(*arguments)
            finally:
                resource.setrlimit(resource.RLIMIT_FSIZE, usual)

        return cut

    yield cutting
    signal.signal(signal.SIGXFSZ, handler)


@needs_posix
@pytest.mark.parametrize(
    ("line", "outputs"),
    [
        (f"{SWEEP} --csv a.csv --plot b.pdf", ["a.csv", "b.pdf"]),
        ("report r.json", ["r.html"]),
    ],
)
def test_a_write_that_is_cut_short_leaves_the_earlier_file(
    command, stub, monkeypatch, small_disk, line, outputs
):
    stub("sweep", "sweep")
    Path("d.csv").write_text(TABLE)
    shutil.copy(SAVED / "rate.json", "r.json")
    for name in outputs:
        Path(name).write_text(TABLE * 3)
    for user in ("jbea.cli.output", "jbea.cli.commands.saved"):
        monkeypatch.setattr(f"{user}.write_all", small_disk(jbea.cli.output.write_all))
    outcome = command(line)
    assert outcome.code == 2 and sorted(os.listdir()) == sorted(["d.csv", "r.json", *outputs])
    for name in outputs:
        assert f"cannot write {name}: File too large" in outcome.err
        assert Path(name).read_text() == TABLE * 3


@needs_posix
def test_from_python_too_and_the_error_names_the_file(tmp_path, small_disk):
    (path := tmp_path / "a.csv").write_text("earlier")
    with pytest.raises(OSError, match=r"File too large.*a\.csv"):
        small_disk(write_csv)({"x": list(range(100))}, path)
    assert path.read_text() == "earlier" and os.listdir(tmp_path) == ["a.csv"]


@needs_posix
def test_a_replaced_file_keeps_its_link_and_stays_private(tmp_path):
    (real := tmp_path / "real").touch(0o600)
    (link := tmp_path / "link").symlink_to(real)
    write_whole(link, b"new")
    assert link.is_symlink() and real.read_bytes() == b"new"
    assert stat.S_IMODE(real.stat().st_mode) == 0o600


@needs_posix
def test_a_pipe_receives_it_and_a_descriptor_goes_on_where_it_stands(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    writer = threading.Thread(target=write_whole, args=(pipe, b"through"))
    writer.start()
    assert pipe.read_bytes() == b"through" and pipe.is_fifo()
    writer.join()
    with (path := tmp_path / "log").open("wb", buffering=0) as file:
        file.write(b"before ")
        write_whole(f"/dev/fd/{file.fileno()}", b"table")
        file.write(b" after")
    assert path.read_bytes() == b"before table after"


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("data/a.csv", "data/a.csv"),
        ("./a.csv", "a.csv"),
        ("/home/kim/a.csv", "a.csv"),
        ("~/grant/a.csv", "a.csv"),
        ("../kim/a.csv", "a.csv"),
        ("C:\\Users\\kim\\a.csv", "a.csv"),
    ],
)
def test_a_recorded_name_tells_of_no_folder_above(path, name):
    assert portable_name(path) == name


def test_a_file_that_cannot_be_written_is_refused_before_the_work(command):
    Path("out.csv").symlink_to("gone/out.csv")
    command(f"{SWEEP} --csv out.csv").refused("there is no folder")


@needs_linux
@pytest.mark.parametrize(("failing", "other"), [("t.csv", "p.svg"), ("p.svg", "t.csv")])
def test_an_output_that_fails_leaves_the_others(command, stub, failing, other):
    stub("sweep", "sweep")
    Path(failing).symlink_to("/dev/full")
    done = command(f"{SWEEP} --json --csv t.csv --plot p.svg")
    assert (done.code, done.json["status"]) == (2, "ok") and Path(other).stat().st_size > 100
    assert done.err == f"error: cannot write {failing}: No space left on device\n"
