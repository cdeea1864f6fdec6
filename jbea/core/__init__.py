"""The types that everything is written against, and the border where users' objects enter."""
