"""Ways to tell attention where tokens are. All are computed, so no input is too long for them."""

import math

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from robust_jax.core.types import Array, TokenInts


def sinusoids(positions: Int[Array, " *places"], width: int, base: float = 10_000.0) -> Float[Array, "*places width"]:
    angles = positions[..., None] * (base ** -(np.arange(0, width, 2) / width)).astype(np.float32)
    return jnp.concatenate([jnp.sin(angles), jnp.cos(angles)], axis=-1)[..., :width]


def rotate(
    x: Float[Array, "row column head channel"], positions: TokenInts, base: float
) -> Float[Array, "row column head channel"]:
    """Rotary positions (Su et al. 2021)."""
    sin, cos = jnp.split(sinusoids(positions, x.shape[-1], base)[..., None, :].astype(x.dtype), 2, axis=-1)
    a, b = jnp.split(x, 2, axis=-1)
    return jnp.concatenate([a * cos - b * sin, a * sin + b * cos], axis=-1)


def buckets(offsets: Int[Array, "query key"], count: int, farthest: int, causal: bool) -> Int[Array, "query key"]:
    """T5's classes of a key's offset from its query: one for each short distance, then logarithmic ones."""
    count = count if causal else count // 2
    exact, distances = count // 2, np.arange(farthest + 1, dtype=np.float32)
    far = exact + (np.log(np.maximum(distances, 1) / exact) / math.log(farthest / exact) * (count - exact)).astype(int)
    table = jnp.asarray(np.where(distances < exact, distances, np.minimum(far, count - 1)), jnp.int32)
    if causal:
        return table[jnp.clip(-offsets, 0, farthest)]
    return table[jnp.minimum(jnp.abs(offsets), farthest)] + count * (offsets > 0)
