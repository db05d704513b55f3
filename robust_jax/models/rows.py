"""Takes and sums rows by index. On a CPU, where XLA's scatter is slow, one kernel does both and their gradients."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Float, Int

from robust_jax.core.types import Array, widened
from robust_jax.kernels import library
from robust_jax.models.weights import QuickWeights


class Embed(QuickWeights, nn.Embed):
    """Acts as `nn.Embed`, for ids that are in range."""

    def __call__(self, inputs: Array) -> Array:
        return take(self.embedding, inputs)


def take(table: Float[Array, "entry channel"], ids: Int[Array, " *leading"]) -> Float[Array, "*leading channel"]:
    """Returns the table's rows at `ids`. They must be in range and are not checked, which makes this a plain copy."""
    if not library.suit(table) or not ids.size:
        return widened(jnp.asarray(table).at[ids].get(mode="promise_in_bounds"))
    taken = _added(len(table), ids.size, table, ids.ravel(), jnp.arange(ids.size), jnp.ones(ids.size, table.dtype))
    return taken.reshape(*ids.shape, -1)


def sums(x: Float[Array, "row channel"], owners: Int[Array, " row"], count: int) -> Float[Array, "count channel"]:
    """Returns the sum of each owner's rows. A row whose owner is negative is left out."""
    if library.suit(x):
        return _added(len(x), count, x, jnp.arange(len(x)), owners, jnp.ones(len(x), x.dtype))
    return jax.ops.segment_sum(x, jnp.where(owners < 0, count, owners), count + 1, mode="promise_in_bounds")[:-1]


def bags(
    table: Float[Array, "entry channel"],
    ids: Int[Array, "row term"],
    weights: Float[Array, "row term"],
    owners: Int[Array, " row"],
    count: int,
) -> Float[Array, "count channel"]:
    """Returns each owner's weighted sum of its terms' entries. The weights get no gradient."""
    weights = jax.lax.stop_gradient(weights)
    if library.suit(table, weights):
        return _added(len(table), count, table, ids.ravel(), jnp.repeat(owners, ids.shape[1]), weights.ravel())
    return sums((take(table, ids) * weights[..., None]).sum(axis=1), owners, count)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _added(rows: int, count: int, x: Array, sources: Array, targets: Array, weights: Array) -> Array:
    """Returns `count` rows of zeros, with `weights * x[sources]` added at `targets`. `x` has `rows` rows."""
    inputs = x, sources.astype(jnp.int32), targets.astype(jnp.int32), weights
    return library.call("add_rows", inputs, [(count, x.shape[1])])[0]


def _backward(rows: int, count: int, pairs: tuple[Array, ...], cotangent: Array) -> tuple[Array | None, ...]:
    sources, targets, weights = pairs
    return _added(count, rows, cotangent, targets, sources, weights), None, None, None


_added.defvjp(lambda rows, count, x, *pairs: (_added(rows, count, x, *pairs), pairs), _backward)
