"""Matrix products in the one form that XLA's fast CPU kernels take: rows times columns.

Left to itself, the backward pass reads one side transposed, which is two to five times slower than copying it.
"""

from typing import Any

import jax
from jax.lax import optimization_barrier as barrier
from jaxtyping import Float

from robust_jax.core import platforms
from robust_jax.core.shards import whole_on_device
from robust_jax.core.types import Array, PyTree, flat, nested


def matmul(a: Float[Array, "*leading m k"], b: Float[Array, "*leading k n"]) -> Float[Array, "*leading m n"]:
    """`a @ b`, for equal leading axes."""
    return _matmul(a, b) if platforms.is_cpu() else a @ b


def dense_product(inputs: Array, kernel: Array, *_: Any, **__: Any) -> Array:
    """For the `dot_general` of `nn.Dense`."""
    inputs, kernel = whole_on_device((inputs, kernel))
    return whole_on_device(matmul(inputs.reshape(-1, len(kernel)), kernel).reshape(*inputs.shape[:-1], -1))


def with_tables_gathered(params: PyTree) -> PyTree:
    """For split weights. A Transformer layer gathers its own kernels, in its number type and only while it runs."""
    weights = flat(params)
    return nested(weights | whole_on_device({path: x for path, x in weights.items() if "layers_" not in path}))


@jax.custom_vjp
def _matmul(a: Array, b: Array) -> Array:
    return a @ b


def _backward(inputs: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    a, b = inputs
    # XLA folds a plain transpose back into the product. It cannot know that this zero is one, so it copies.
    of_a = cotangent @ (b.mT + 0 * b[(0,) * b.ndim])
    if a.ndim > 2 and a.size < cotangent.size:  # attention's scores, whose keys came transposed
        return of_a, (barrier(cotangent.mT) @ a).mT
    if a.ndim == 2 and cotangent.size + b.size < a.size:  # a narrowing layer, whose other side is less to copy
        return of_a, barrier(barrier(cotangent.mT) @ a).mT
    return of_a, barrier(a.mT) @ cotangent


_matmul.defvjp(lambda a, b: (a @ b, (a, b)), _backward)
