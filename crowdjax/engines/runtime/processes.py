"""What the processes of one fit tell each other from the host. Alone, these cost nothing."""

from typing import Any

import numpy as np
from jax.sharding import Mesh


def several(mesh: Mesh | None) -> bool:
    return mesh is not None and bool(mesh.is_multi_process)


def gather(mesh: Mesh | None, values: Any) -> np.ndarray:
    """Every process's array, along a new first axis. All must call this, with one shape."""
    if not several(mesh):
        return np.asarray(values)[None]
    from jax.experimental.multihost_utils import process_allgather

    return np.asarray(process_allgather(np.asarray(values)))
