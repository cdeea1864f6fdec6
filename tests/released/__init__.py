"""What the released versions do, as data in `tests/saved`, and the calls that give it."""
