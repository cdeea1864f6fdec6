"""Independent streams of random numbers for the parts of one call.

A key is divided either among named parts or among numbered rounds, and the seed of a part may be
divided again. Chains use neither: each folds its own number into the key, and that is below 2^31.
"""

import enum

from jbea.core.draws import Key, fold, key_words, seed_of


@enum.unique
class Stream(enum.IntEnum):
    """A new part takes a new number. Checkpoints hold the draws that these numbers gave."""

    PRELIMINARY = 0  # what comes before the main run: a pilot, a run on a slope, or a shuffle
    DIRECTIONS = 1
    DRIFT = 2
    GROWTH = 3
    EXTREMES = 4
    DIAGNOSTICS = 5
    MINORIZATION = 6
    NUDGES = 7
    FAR_STARTS = 8
    FIRST_LEADERS = 9
    LAGGED_STARTS = 10
    FIRST_PAIRS = 11
    MATRIX_ROWS = 12
    CLAIM = 13
    CLAIM_REFERENCE = 14
    BOUNDED_STEPS = 15
    PULL = 16
    OVERSHOOT = 17
    EDGES = 18
    ORBITS = 19
    AT_THE_MODE = 20
    AUTOCORRELATION = 21
    HOLDING = 22
    STICKIEST = 23
    STATIONARY_LEADERS = 24
    DISPERSED_FOLLOWERS = 25
    EXPLORATION = 26
    FRESH_STATES = 27
    EXPLORED_PAIRS = 28
    LAGGED_PAIRS = 29
    STATIONARY_PAIRS = 30
    MARGINALS = 31
    BEFORE_HANDOVER = 32
    AFTER_HANDOVER = 33
    HANDED_BACK = 34
    DENSITY_CHECK = 35
    TAIL_OF_A_STEP = 36
    ISLANDS = 37
    PERIOD = 38
    EQUALITY = 39
    COUPLINGS = 40
    WARM_UP_STARTS = 41
    WARM_UP = 42
    STEP_SIZES = 43
    MODE_SEARCH = 50
    MODE_WEIGHTS = 51
    MODE_STARTS = 52
    EVIDENCE = 53
    MOMENTS = 60
    TAIL_INDEX = 61
    RUNS = 70
    INSTANCES = 71
    NOISE = 72
    SUBSET = 73
    OUTLIERS = 74


def stream(key: Key, part: Stream) -> int:
    """The seed of a part, which is independent of `key` and of its other parts."""
    return round_of(key, part.value)


def round_of(key: Key, number: int) -> int:
    """The seed of one of several rounds that do the same, such as restarts."""
    return seed_of(fold(key_words(key), 2**31 + number))
