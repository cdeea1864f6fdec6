"""A cell or a name is read in its one meaning, or refused if it has two."""

import pytest
from support import refused
from tables.clean import COUNTRIES, LABELLED, PLAIN, X, Y, numbers

import jbea
from jbea.models.tables.table import read_table


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (COUNTRIES.replace("Austria", "1,2,3\nAustria"), "line 2 seems to number the columns"),
        (COUNTRIES.replace("Austria", "A,1,2\nAustria"), "line 2 seems to number the columns"),
        ("x\ty\t\t\n1\t2.1\t2.0\t2.2\n2\t3.9\t4.1\t4\n3\t6.2\t6\t5.9\n", "merged over replicates"),
        ("x,y,z\n1,950,3\n2,1,203,\n3,980,4\n", "line 3 has more cells than others"),
        ("x,y,note\n1,950\n2,1,200\n3,1,450\n", "line 3 has more cells than others"),
        ("m;x;y\n1.5;12;1.203\n2.5;25;2.410\n", "thousands separator"),
        ("m\tx\ty\n11.2020\t12\t1.203\n12.2020\t25\t2.410\n", "thousands separator"),
        (LABELLED.replace("D,5,996", "\nD,n.d.,n.d."), "'n.d.' \\(line 6"),
        (PLAIN.replace("5,996", "\nAfter lunch,same settings"), "'After lunch' \\(line 6"),
        ("x,y\n1,2\n(0.1),(0.2)\n3,4\n(0.1),(0.3)\n", "or the error of the value above"),
        ("x,y\n18:00:00,1\n20:00:00,2\n22:00:00,3\n06:00:00,4\n", "may be on the next day"),
    ],
)
def test_numbers_that_may_mean_something_else_are_refused(read, text, cause):
    with refused(cause):
        read(text)


@pytest.mark.parametrize(
    ("text", "y"),
    [
        ("x\ty\tshare\n1\t402\t2,5\n2\t1.203\t3,5\n", [402, 1203]),
        ("x\ty\tshare\n1\t1.402\t2.5\n2\t1.203\t3.5\n", [1.402, 1.203]),
        ("x,y\n1,1.402\n2,1.203\n", [1.402, 1.203]),
        ("x\ty\n1\t402\n2\t1.203\n", None),
        ("x\ty\n1\t1.402\n2\t1.203\n", None),
        ('x,y,wells\n1,1.402,"2,5"\n2,1.203,\n', None),
    ],
)
def test_a_point_before_three_digits_is_read_only_if_all_signs_agree(read, text, y):
    if y:
        assert read(text).columns["y"].tolist() == y
    else:
        with refused("thousands separator.*--decimal"):
            read(text)


@pytest.mark.parametrize(
    ("cells", "values", "remark"),
    [
        (["0:10:00", "26:00:30.5", "1.02:00:00", "0"], [600, 93630.5, 93600, 0], "as seconds"),
        (["0 days 00:10:00", "01:30.5", "-0:00:05"], [600, 90.5, -5], "as seconds"),
        (["(1.5)", "2.5-", "3", "(1 200.25)"], [-1.5, -2.5, 3, -1200.25], "as negative"),
        (["4", '"', "\N{DITTO MARK}", "5"], [4, 4, 4, 5], "ditto marks"),
    ],
)
def test_durations_negatives_and_ditto_marks(read, cells, values, remark):
    table = read("x,y\n" + "".join(f"{cell},{n}\n" for n, cell in enumerate(cells)))
    assert table.columns["x"].tolist() == values and remark in table.remarks


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["0:10", "0:20"], "could be hours or minutes"),
        (["0:10:00", "20"], "a duration, among numbers"),
        (["23:40:00", "23:50:00", "0:00:00"], "may be on the next day"),
        (["(1.5)", "-2"], "no plain negative number"),
        (["2.5", "FALSE"], "true or false, among numbers"),
    ],
)
def test_a_cell_with_two_meanings_is_refused(read, cells, cause):
    with refused(cause):
        read("x,y\n" + "".join(f"{cell},{n}\n" for n, cell in enumerate(cells)))


def test_no_row_vanishes_through_a_quotation_mark_or_for_want_of_digits(read):
    dittos = 'id,a,b,x,y,z\nA,p,q,1,2,9\nB,",",2,3,9\nC,r,",3,4,9\nD,s,",4,5,9\n'
    assert numbers(read(dittos)) == [[1, 2, 3, 4], [2, 3, 4, 5]]
    with refused("line 2: a quotation mark is not closed"):
        read('id,x,y\n"5 inch,1,2\n6 inch",2,3\nC,3,4\n')
    truths = "x,y\nTrue,False\nFalse,True\nTrue,True\nTrue,False\nFalse,False\nTrue,False\n"
    assert numbers(read(truths)) == [[1, 0, 1, 1, 0, 1], [0, 1, 1, 0, 0, 0]]


WELLS = {"Time (min)": [0, 1, 2, 3, 4]} | {n: [1, 2, 4, 3, 5] for n in ("A3", "B1", "B2")}


@pytest.mark.parametrize(
    ("formula", "table", "columns"),
    [
        ("y = a + b*x", {"X": X, "Y": Y}, ["x"]),
        ("y = a*exp(-k*t) + b*z", {"T (s)": X, "Z": X, "Y": Y}, ["t", "z"]),
        ("y = a + b*x", {"X": X, "Y": Y, "B": [*"abcdef"]}, ["x"]),
        ("y = b1*x", {"x": X, "y": Y, "B1": X}, ["x"]),
        ("A3 = c + B1*Time", WELLS, ["B1", "Time"]),
    ],
)
def test_a_name_with_one_reading_takes_it(formula, table, columns):
    assert sorted(jbea.formula_model(formula, table).data["x"]) == columns


def test_a_name_with_two_is_refused_until_it_has_bounds():
    formula = "A3 = c + b1*(1 - exp(-b2*Time))"
    with refused(r"b1 could be a parameter or the column 'B1'.*so could b2 \(B2\)"):
        jbea.formula_model(formula, WELLS)
    model = jbea.formula_model(formula, WELLS, {"b1": (None, None), "b2": (0, 1)})
    assert list(model.data["x"]) == ["Time"]
    table = read_table({"X": Y, "x (mm)": X}, ["x"])
    assert table.columns["x"].tolist() == X
