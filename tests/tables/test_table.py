from datetime import date

import numpy as np
import openpyxl
import pandas as pd
import pytest
from support import refused

from jbea.models.tables.table import read_table

CLEAN = {"x": [1.5, 2.0, 1200.25], "y": [-0.25, 3.0, 4e-3]}


def read(tmp_path, content, decimal=None):
    path = tmp_path / "table.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(path, ["x", "y"], decimal=decimal)


@pytest.mark.parametrize(
    "content",
    [
        "x,y\n1.5,-0.25\n2,3\n1200.25,4e-3",
        "\ufeffX ; Y\r\n1,5;-0,25\r\n;\r\n2;3\r\n1.200,25;0,004\r\n",
        "Run 7: x, y\n\nx\ty\tnote\n1.5\t\u22120.25\tok\n2\t3\t\n1200.25\t.004\ta, b\n".encode(
            "utf-16"
        ),
        'Größe\nid,y (mm),x\na,"-0,25","1,5"\nb,3,2\nc,"0,004","1 200,25"\n'.encode("cp1252"),
        "# made here\n# x   y\n 1.5  -0.25\n 2 3\n 1200.25   4D-3\n",
        "x,y\ns,µg/L\n1.5,-0.25\n2,3\nx,y\ns,µg/L\n1200.25,4e-3",
        "x,y\n[1/s],(-)\n1.5,-0.25\n2,3\n1200.25,4e-3".encode("utf-32"),
        "x y\n10^3 %\nfirst second\n1.5 -0.25\n2 3\n1200.25 4e-3",
        'sep=|\rx|y|\r1.5|-0.25|\r2|3|\rx|y|\r"1,200.25"|0.004|\r',
    ],
)
def test_tables_as_people_save_them(tmp_path, content):
    table = read(tmp_path, content)
    assert {name: column.tolist() for name, column in table.columns.items()} == CLEAN
    assert table.dropped == 0


@pytest.mark.parametrize("note", ["", "é", "µ", "°C", "Größe", "\N{EN DASH}", "試料"])
def test_valid_utf_8_is_never_taken_for_anything_else(tmp_path, note):
    for rows in (1, 2, 3, 5, 8, 40, 300):
        text = f"x,y,{note}\n" + "".join(f"\u2212{n},\u2212{n}.5,\n" for n in range(rows))
        assert read(tmp_path, text).columns["y"].tolist() == [-n - 0.5 for n in range(rows)]


def test_a_row_of_units_is_named_and_one_of_missing_values_is_none(tmp_path):
    assert read(tmp_path, "x,y\n\nmm,\n1,2\n").units == [3]
    table = read(tmp_path, "id,x,y\nfirst,NA,\nsecond,1,2\n")
    assert (table.units, table.dropped) == ([], 1)


def test_rows_with_missing_values_are_dropped_and_counted(tmp_path):
    table = read(tmp_path, "x,y,z\n1,2,\n2,NA,1\n,3,1\n4\n5,6,1\n")
    assert (table.dropped, table.lines.tolist()) == (3, [2, 6])


def test_an_ambiguous_mark_is_settled_by_the_flag(tmp_path):
    content = "x;y\n1,250;2\n3;4\n"
    with refused("--decimal"):
        read(tmp_path, content)
    np.testing.assert_array_equal(read(tmp_path, content, "comma").columns["x"], [1.25, 3])
    np.testing.assert_array_equal(read(tmp_path, content, "point").columns["x"], [1250, 3])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x,y\n1,2\n\n3,high\n", r"'high' \(line 4, column y\)"),
        ("x,y\n1,high\n3,4\n", r"'high' \(line 2, column y\)"),
        ("x,y\n<0.1,2..5\n3,4\n", "line 2"),
        ("x,y\n1,2\ns,m\n3,4\n", "line 3"),
        ("x,y\n1,2\n3,1e999\n", "line 3"),
        ("x;y\n1,5;2\n2.5;3\n", "mixes decimal points and commas"),
        ("x,y\n1,5,2,5\n", "Decimal commas need"),
        ("n,x,y\na,1,2\nTotal,1,2\n", "line 3 is labelled 'Total'"),
        ('x,y,z\n1,2,"a\n3,4,b\n5,6,c\n', "quotation mark"),
        ("x,y,y\n1,2,3\n", "several columns"),
        ("Run of 3.4.2024, lab 2;\nt (s);c\n1,5;2\n", r"found: `t \(s\)`, c\)"),
        ("x,z\n1,2\n", r"'y' is not a column.*found: x, z"),
        ("x,y\n", "no row"),
        ("", "is empty"),
        (b"PK\x03\x04\x00\x00\x08\x00\xff\x81\x00", "not a text table"),
    ],
)
def test_what_cannot_be_read_names_the_cause(tmp_path, content, message):
    with refused(message):
        read(tmp_path, content)


def workbook(tmp_path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path := tmp_path / "table.xlsx")
    return path


ROWS = [["Run 7"], [], [None, "X (mm)", "y", "day"], [None, 1.5, "-0,25", date(2026, 1, 2)]]
ROWS += [[None, 2, 3], [None, "#N/A", 1], [None, 1200.25, 0.004]]


def test_a_workbook_gives_the_sheet_that_has_the_columns(tmp_path):
    table = read_table(workbook(tmp_path, notes=[["y is the yield"]], data=ROWS), ["x", "y"])
    assert {name: column.tolist() for name, column in table.columns.items()} == CLEAN
    assert (table.dropped, table.where(2)[-19:]) == (1, "sheet 'data', row 7")
    path = workbook(tmp_path, first=ROWS[:5], second=ROWS)
    with refused("'first' and in .*'second': choose with --sheet"):
        read_table(path, ["x", "y"])
    assert read_table(path, ["x", "y"], sheet="second").columns["x"].tolist() == CLEAN["x"]
    with refused("unknown sheet 'third'"):
        read_table(path, ["x", "y"], sheet="third")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([[1, 2], [3, "#DIV/0!"]], r"'#DIV/0!' \(row 3, column y\)"),
        ([[1, 2], [date(2026, 5, 1), 4]], r"'2026-05-01.*\(row 3, column x\)"),
        ([[1, "=A2*2"]], "formula has a value only once"),
    ],
)
def test_a_bad_cell_of_a_workbook_is_named(tmp_path, rows, message):
    with refused(message):
        read_table(workbook(tmp_path, data=[["x", "y"], *rows]), ["x", "y"])


def test_a_data_frame_is_read_as_its_file_is(tmp_path):
    x = pd.array([1.5, None, 2, 7, 1200.25], "Float64")
    frame = pd.DataFrame({"who": [*"abcd", None], "X": x, "y": [-0.25, 1, "3", None, 4e-3]})
    frame.to_csv(path := tmp_path / "table.csv")
    for source in (frame, frame.to_dict("list") | {"title": "a run"}, path):
        table = read_table(source, ["x", "y"])
        assert {name: column.tolist() for name, column in table.columns.items()} == CLEAN
        assert table.dropped == 2
    with refused(r"'b' \(row 11, column y\)"):
        read_table(pd.DataFrame({"x": [1, 2], "y": [1, "b"]}, [10, 11]), ["x", "y"])
    with refused("vectors of one length"):
        read_table({"x": [1, 2], "y": [1]}, ["x", "y"])


def test_lines_are_counted_past_a_cell_of_several(tmp_path):
    assert read(tmp_path, 'x,y,note\n1,2,"two\nlines"\n3,4,\n').lines.tolist() == [2, 4]
