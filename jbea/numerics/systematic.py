"""An error that all chains share, put into their samples so that it reaches every interval."""

import math
import zlib

import numpy as np


def widened(samples: np.ndarray, error: float) -> np.ndarray:
    """Samples with the same mean, whose standard error has `error` added in squares.

    The signs are drawn anew for other samples, so the errors of two points add in a difference.
    """
    random = np.random.default_rng(zlib.crc32(np.float32(samples.mean(0)).tobytes()))
    signs = random.permutation(len(samples)) % 2 - 0.5
    signs = (signs - signs.mean()) / signs.std()
    return np.asarray((samples.T + signs * error * math.sqrt(len(samples) - 1)).T)
