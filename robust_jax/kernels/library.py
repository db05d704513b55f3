"""Loads the kernels that `pip install` compiled for this CPU, and calls them from a traced program."""

import ctypes
import functools
import importlib.machinery
import logging
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from robust_jax.core import checkout, platforms
from robust_jax.core.types import Array

BUILDS = {"avx512": {"avx512f", "avx512vl", "avx512bw", "avx512dq"}, "avx2": {"avx2", "fma"}}  # the best first


@functools.cache
def build() -> str:
    """Returns the name of the best build that this CPU runs, or "" if there is none."""
    suited = [name for name, flags in BUILDS.items() if flags <= platforms.cpu_flags()]
    if not (name := next(filter(load, suited), "")) and suited:
        logging.getLogger(__name__).warning(
            "The CPU kernels are missing, so steps take up to twice as long. Install g++, and then robust_jax again."
        )
    return name


@functools.cache
def load(name: str) -> bool:
    """Registers the named build with XLA. Returns whether it is installed and XLA accepts it."""
    if not (spec := importlib.machinery.PathFinder.find_spec(f"_{name}", checkout.kernel_folders())):
        return False
    jax.devices("cpu")  # until XLA has started, it would only queue the handler, and refuse it later
    try:
        jax.ffi.register_ffi_target(_target(name), jax.ffi.pycapsule(ctypes.CDLL(spec.origin).RobustJaxKernel))
    except (OSError, jax.errors.JaxRuntimeError):
        return False
    return True


def suit(*arrays: Any) -> bool:
    """Returns whether the program that is being traced may give these arrays to a kernel."""
    leaves = jax.tree.leaves(arrays)
    return platforms.arithmetic().kernels and all(x.dtype == jnp.float32 and x.size for x in leaves) and bool(build())


def call(
    kernel: str,
    arrays: Sequence[Any],
    shapes: Sequence[tuple[int, ...]],
    options: Sequence[int] = (),
    first_updated: int = 0,
) -> Sequence[Array]:
    """Runs a kernel for float32 results of the `shapes`. They overwrite the arrays from `first_updated` on, if set."""
    run = jax.ffi.ffi_call(
        _target(build()),
        [jax.ShapeDtypeStruct(shape, jnp.float32) for shape in shapes],
        vmap_method="broadcast_all",
        input_output_aliases={first_updated + index: index for index in range(len(shapes)) if first_updated},
    )
    return run(*arrays, kernel=kernel, rank=np.int64(arrays[0].ndim), options=np.array([*options, 0], np.int64))


def _target(name: str) -> str:
    return f"robust_jax_{name}"
