"""Does a posterior crowd so near an edge of its support that floating point cuts it off?

A density such as x^(a - 1), with a small a, keeps much of its mass nearer to 0 than any float.
"""

import numpy as np

from jbea.inference.surface import Surface
from jbea.models.supports import Chart
from jbea.results import Fault, Status

_ROUNDINGS = 1024  # from a bound, within which a draw is at the edge
_BLURRED = 1e-3  # the error of a free coordinate that has been through its transform and back
_CROWDED = 0.005  # of the draws. About as much is then lost, which nears an evidence's error


def crowding(x: np.ndarray, box: Surface, chart: Chart) -> Fault | None:
    x, limits = x.reshape(-1, x.shape[-1]), np.finfo(float)
    at_edge = ~(np.abs(chart.recovered(x, box.like) - x) <= _BLURRED)
    for end in (box.low, box.high):
        grain = np.maximum(limits.eps * np.abs(end), limits.tiny)
        at_edge |= np.isfinite(end) & (np.abs(x - end) <= _ROUNDINGS * grain)
    if (share := at_edge.mean(0)).max() <= _CROWDED:
        return None
    return Fault(
        Status.IMPRECISE,
        f"In {share.max():.1%} of the draws, {chart.names(box.like)[share.argmax()]} is at the "
        "edge of its support, to within the rounding of float64, so the posterior has mass that "
        "no float can hold. Use a prior that crowds less at that edge (a larger shape or "
        "concentration), or write the model in logarithms.",
    )
