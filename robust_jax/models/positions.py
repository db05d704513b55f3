"""Ways to tell attention where tokens are. All are computed, so no input is too long for them."""

import jax.numpy as jnp
import numpy as np

from robust_jax.types import Array


def sinusoids(positions: Array, width: int) -> Array:
    angles = positions[..., None] * (10_000.0 ** -(np.arange(0, width, 2) / width)).astype(np.float32)
    return jnp.concatenate([jnp.sin(angles), jnp.cos(angles)], axis=-1)[..., :width]


def rotate(x: Array, positions: Array) -> Array:
    """Rotary positions (Su et al. 2021) for x[row, token, head, channel]."""
    sin, cos = jnp.split(sinusoids(positions, x.shape[-1])[..., None, :].astype(x.dtype), 2, axis=-1)
    a, b = jnp.split(x, 2, axis=-1)
    return jnp.concatenate([a * cos - b * sin, a * sin + b * cos], axis=-1)
