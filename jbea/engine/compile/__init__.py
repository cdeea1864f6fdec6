"""From a kernel to programs that advance a block of chains."""

SHELF = "JBEA_PROGRAMS"  # of the environment: the folder of `shelf.py`, while that is open
