"""Files are replaced whole or not at all, and results name no folder of their sender."""

import errno
import os

import pytest

from jbea.core.files import portable_name, write_csv, write_whole


def test_a_table_has_no_nan_and_no_text_that_a_spreadsheet_would_run(tmp_path):
    write_csv({"name": ["=1+1", "plain"], "value": [float("nan"), -2.5]}, tmp_path / "table")
    assert (tmp_path / "table").read_text().split() == ["name,value", "'=1+1,", "plain,-2.5"]


def test_a_file_that_may_not_be_written_is_not_replaced(tmp_path, monkeypatch):
    (path := tmp_path / "result").write_bytes(b"first")
    write_whole(path, b"second")
    monkeypatch.setattr(os, "access", lambda *_: False)  # root may write anywhere
    with pytest.raises(PermissionError, match="result"):
        write_whole(path, b"third")
    assert path.read_bytes() == b"second" and list(tmp_path.iterdir()) == [path]


def test_a_link_to_itself_is_an_error(tmp_path):
    (path := tmp_path / "loop").symlink_to("loop")
    with pytest.raises(OSError) as caught:
        write_whole(path, b"")
    assert (caught.value.errno, caught.value.filename) == (errno.ELOOP, str(path))


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("data\\a.csv", "data/a.csv"),
        ("/home/someone/a.csv", "a.csv"),
        ("~/a.csv", "a.csv"),
        ("../other/a.csv", "a.csv"),
        ("C:\\data\\a.csv", "a.csv"),
    ],
)
def test_only_a_path_that_leads_down_keeps_its_folders(path, name):
    assert portable_name(path) == name
