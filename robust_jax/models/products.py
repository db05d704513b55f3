"""Multiplies matrices in mixed precision: operands may be rounded to bfloat16, and results and gradients never are.

A product and the two that give its gradients are written as each other's derivatives, so they serve to any order.
"""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.lax import optimization_barrier as barrier
from jaxtyping import Float

from robust_jax.core import platforms
from robust_jax.core.shards import whole_on_device
from robust_jax.core.types import Array, PyTree, flat, nested
from robust_jax.kernels import library
from robust_jax.models.weights import QuickWeights

_FEWEST_KERNEL_ROWS = 12  # fewer do not repay packing the other operand
_FEWEST_COPYING_ROWS = 128  # fewer do not repay XLA's transposing it

_Way = tuple[bool, bool]  # whether the operands are rounded, and whether the CPU kernel multiplies them


class Dense(QuickWeights, nn.Dense):
    """Acts as `nn.Dense`, with the operands that `model.dtype` asks for unless it is `exact`."""

    exact: bool = False

    @nn.compact
    def __call__(self, inputs: Array) -> Array:
        kernel = self.param("kernel", self.kernel_init, (inputs.shape[-1], self.features), self.param_dtype)
        bias = self.param("bias", self.bias_init, (self.features,), self.param_dtype) if self.use_bias else None
        inputs, kernel = whole_on_device((inputs, kernel))
        outputs = matmul(inputs.reshape(-1, len(kernel)), kernel, bias, self.exact)
        return jnp.asarray(whole_on_device(outputs.reshape(*inputs.shape[:-1], self.features)))


def matmul(
    a: Float[Array, "*leading m k"],
    b: Float[Array, "*leading k n"],
    bias: Float[Array, " n"] | None = None,
    exact: bool = False,
) -> Float[Array, "*leading m n"]:
    """Returns `a @ b + bias`, for operands with equal leading axes."""
    a, b, bias = _in_one_type(a, b, bias)
    if way := _way(a, b, exact):
        return _times(way, a, b, bias)
    return a @ b if bias is None else a @ b + bias


def times_transposed(a: Float[Array, "*leading k"], b: Float[Array, "n k"]) -> Float[Array, "*leading n"]:
    """Returns `a @ b.T`, as for logits from a table of embeddings."""
    rows, b = _in_one_type(a.reshape(-1, a.shape[-1]), b)
    product = _left_gradient(way, rows, b) if (way := _way(rows, b)) else rows @ b.T
    return product.reshape(*a.shape[:-1], len(b))


def with_tables_gathered(params: PyTree) -> PyTree:
    """Gathers split weights, except those of Transformer layers, which gather their own only while they run."""
    weights = flat(params)
    return nested(weights | whole_on_device({path: x for path, x in weights.items() if "layers_" not in path}))


def _in_one_type(*arrays: Array | None) -> PyTree:
    dtype = jnp.result_type(*jax.tree.leaves(arrays), jnp.float32)
    return jax.tree.map(lambda x: jnp.asarray(x, dtype), arrays)


def _way(a: Array, b: Array, exact: bool = False) -> _Way | None:
    """Returns how to multiply these operands, or None where JAX's own product and derivatives are the best."""
    rounds = platforms.arithmetic().operands == "bfloat16" and not exact
    if not (rounds or platforms.is_cpu()):
        return None
    # Where there is AMX, XLA uses it, and the kernel does not.
    has_instructions = not rounds or platforms.cpu_flags() & {"avx512_bf16", "amx_bf16"} == {"avx512_bf16"}
    return rounds, a.ndim == 2 and len(a) >= _FEWEST_KERNEL_ROWS and has_instructions and library.suit(a, b)


_product = functools.partial(jax.custom_vjp, nondiff_argnums=(0,))


@_product
def _times(way: _Way, a: Array, b: Array, bias: Array | None) -> Array:
    rounds, in_kernel = way
    if in_kernel:
        operands = (a, b) if bias is None else (a, b, bias)
        return library.call("dense", operands, [(len(a), b.shape[1])], (False, False, rounds))[0]
    product = _in_xla(*_rounded(rounds, a, b))
    return product if bias is None else product + bias


@_product
def _left_gradient(way: _Way, cotangent: Array, b: Array) -> Array:
    """Returns `cotangent @ b.T`."""
    rounds, in_kernel = way
    if in_kernel:
        return library.call("dense", (cotangent, b), [(len(cotangent), len(b))], (False, True, rounds))[0]
    cotangent, b = _rounded(rounds, cotangent, b)
    # XLA folds a plain transpose into the product, which a CPU then takes two to five times as long for. It cannot
    # know that this term is zero, so it copies.
    copies = platforms.is_cpu() and (b.ndim > 2 or len(cotangent) >= _FEWEST_COPYING_ROWS)
    return _in_xla(cotangent, b.mT + 0 * b[(0,) * b.ndim] if copies else b.mT)


@_product
def _right_gradients(way: _Way, a: Array, cotangent: Array) -> tuple[Array, Array]:
    """Returns `a.T @ cotangent`, and the sum of the cotangent's rows."""
    rounds, in_kernel = way
    inner, outer = a.shape[-1], cotangent.shape[-1]
    if in_kernel:
        of_b, of_bias = library.call("dense", (a, cotangent), [(inner, outer), (outer,)], (True, False, rounds))
        return of_b, of_bias
    of_bias = cotangent.reshape(-1, outer).sum(axis=0)
    a, cotangent = _rounded(rounds, a, cotangent)
    if not platforms.is_cpu():
        return _in_xla(a.mT, cotangent), of_bias
    if a.ndim > 2 and a.size < cotangent.size:  # attention's scores, whose keys came transposed
        return _in_xla(barrier(cotangent.mT), a).mT, of_bias
    if a.ndim == 2 and cotangent.size + inner * outer < a.size:  # a narrowing layer, whose other side is less to copy
        return barrier(_in_xla(barrier(cotangent.mT), a)).mT, of_bias
    return _in_xla(barrier(a.mT), cotangent), of_bias


def _rounded(rounds: bool, *operands: Array) -> list[Array]:
    return [x.astype(jnp.bfloat16) if rounds else x for x in operands]


def _in_xla(a: Array, b: Array) -> Array:
    if a.dtype != jnp.bfloat16:
        return a @ b
    return jnp.matmul(a, b, precision=jax.lax.Precision.DEFAULT, preferred_element_type=jnp.float32)


def _of_times(way: _Way, inputs: tuple[Array, Array, Array | None], cotangent: Array) -> tuple[Array | None, ...]:
    a, b, bias = inputs
    of_b, of_bias = _right_gradients(way, a, cotangent)
    return _left_gradient(way, cotangent, b), of_b, None if bias is None else of_bias


def _of_left_gradient(way: _Way, inputs: tuple[Array, Array], of_result: Array) -> tuple[Array, Array]:
    cotangent, b = inputs
    return _times(way, of_result, b, None), _right_gradients(way, of_result, cotangent)[0]


def _of_right_gradients(way: _Way, inputs: tuple[Array, Array], of_results: tuple[Array, Array]) -> tuple[Array, Array]:
    a, cotangent = inputs
    return _left_gradient(way, cotangent, of_results[0]), _times(way, a, *of_results)


_times.defvjp(lambda way, *inputs: (_times(way, *inputs), inputs), _of_times)
_left_gradient.defvjp(lambda way, *inputs: (_left_gradient(way, *inputs), inputs), _of_left_gradient)
_right_gradients.defvjp(lambda way, *inputs: (_right_gradients(way, *inputs), inputs), _of_right_gradients)
