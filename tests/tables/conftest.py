import zipfile

import openpyxl
import pytest

from jbea.models.tables.table import read_table


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (path := tmp_path / "table.csv").write_text(text, "utf-8")
        return read_table(path, ["x", "y"], **options)

    return read


@pytest.fixture
def sheet(tmp_path):
    """Reads a workbook of these rows, after `change` has had its sheet."""

    def read(rows, change=lambda sheet: None, names=("x", "y"), edit=lambda xml: xml):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        change(book.active)
        book.save(draft := tmp_path / "draft.xlsx")
        path = tmp_path / "table.xlsx"
        with zipfile.ZipFile(draft) as old, zipfile.ZipFile(path, "w") as new:
            for name in old.namelist():
                new.writestr(name, edit(old.read(name)))
        return read_table(path, list(names))

    return read
