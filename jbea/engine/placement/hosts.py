"""What crosses between the processes of a `jax.distributed` job."""

import jax
import numpy as np

from jbea.results import Arrays


def gathered(arrays: Arrays) -> Arrays:
    """Each array followed, along its first axis, by those of the other processes, in their order.

    They travel as bytes, so that float64 stays exact on a device that lacks it.
    """
    if jax.process_count() == 1 or not arrays:
        return arrays
    from jax.experimental.multihost_utils import process_allgather

    own = [np.frombuffer(x.tobytes(), np.uint8) for x in arrays.values()]
    everyone = process_allgather(np.concatenate([*own, np.zeros(1, np.uint8)]))
    parts = np.split(everyone, np.cumsum([len(x) for x in own]), axis=1)
    return {
        name: part.copy().ravel().view(x.dtype).reshape(len(everyone) * len(x), *x.shape[1:])
        for (name, x), part in zip(arrays.items(), parts, strict=False)
    }
