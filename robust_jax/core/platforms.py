"""The hardware that a program is traced for: this machine's, unless it is compiled ahead for another."""

import contextlib
import contextvars
from collections.abc import Iterator
from typing import NamedTuple

import jax


class Target(NamedTuple):
    platform: str  # `cpu`, `gpu` or `tpu`
    interpret: bool = False  # whether its Pallas kernels are emulated


_other: contextvars.ContextVar[Target | None] = contextvars.ContextVar("other", default=None)


def target() -> Target:
    return _other.get() or Target(jax.default_backend())


def is_cpu() -> bool:
    return target().platform == "cpu"


@contextlib.contextmanager
def tracing_for(other: Target) -> Iterator[None]:
    """JAX does not know of it, so a function that was jitted outside must not be called inside."""
    token = _other.set(other)
    try:
        yield
    finally:
        _other.reset(token)


def matmul_precision(name: str) -> contextlib.AbstractContextManager[object]:
    """For `model.matmul_precision`. `default` leaves it to JAX's own setting."""
    return contextlib.nullcontext() if name == "default" else jax.default_matmul_precision(name)
