"""Small tables that have one reading, for tests to add to."""

X, Y = [2, 3, 4, 5, 6, 7], [402, 597, 805, 996, 1203, 1398]
PLAIN = "x,y\n" + "".join(f"{x},{y}\n" for x, y in zip(X, Y, strict=True))
LABELLED = "id,x,y\n" + "".join(f"{n},{x},{y}\n" for n, x, y in zip("ABCDEF", X, Y, strict=True))
SUMMARY = "a summary of the rows above"
COUNTRIES = (
    "c,x,y\nAustria,1,2.1\nBelgium,2,3.9\nChile,3,6.2\nDenmark,4,7.8\nEgypt,5,10.3\nFiji,6,11.9\n"
)


def numbers(table):
    return [column.tolist() for column in table.columns.values()]
