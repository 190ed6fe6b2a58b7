"""Where a fit runs: on which kind of device, over which mesh, and with which other processes."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from crowdjax import pooling
from crowdjax.core.options import AXIS
from crowdjax.engines.runtime import processes
from crowdjax.errors import DataError, ModelError, quote


def find_device(device: str | None) -> Any:
    """JAX's first device of this kind, `cpu` or `gpu`; None leaves the choice to JAX."""
    if device is None:
        return None
    if device not in ("cpu", "gpu"):
        raise ModelError(f"device must be 'cpu' or 'gpu', not {quote(device)}.")
    try:
        return jax.local_devices(backend=device)[0]
    except RuntimeError:
        raise ModelError(
            f"JAX finds no {device.upper()}. For an NVIDIA GPU, install crowdjax with its extra "
            "`cuda` and check the driver with nvidia-smi; or leave out device (--device)."
        ) from None


def flat_mesh(mesh: Mesh | None) -> Mesh | None:
    """All the mesh's devices along the one axis of tasks."""
    if mesh is None:
        return None
    if not isinstance(mesh, Mesh):
        raise ModelError(f"mesh must be a jax.sharding.Mesh, not {type(mesh).__name__}.")
    devices = sorted(mesh.devices.flat, key=lambda device: (device.process_index, device.id))
    return Mesh(np.array(devices), (AXIS,))


@contextmanager
def running(device: Any, mesh: Mesh | None) -> Iterator[None]:
    """In float64 and on the device. A failure among several processes is a `ConnectionError`."""
    with ExitStack() as stack:
        stack.enter_context(jax.enable_x64(True))
        if device is not None:
            stack.enter_context(jax.default_device(device))
        if processes.several(mesh):
            stack.enter_context(pooling.among(jax.process_index(), partial(processes.gather, mesh)))
        try:
            yield
        except (jax.errors.JaxRuntimeError, ValueError) as error:
            if not processes.several(mesh) or isinstance(error, DataError):
                raise
            raise ConnectionError(
                f"The fit could not go on with its other processes; one may have died "
                f"({quote(error, 120)}). Start them all again: with a checkpoint folder, the fit "
                "resumes where it was."
            ) from error
