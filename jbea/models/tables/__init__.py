"""Tables as people keep them.

A table is a header, a body of like rows, and what lies outside. `files` and `workbooks` give the
cells, `header` finds the names, `body` and `summaries` find the observations, and `columns` reads
their numbers. Every row is used, or counted with its reason, or the cause of a refusal.
"""
