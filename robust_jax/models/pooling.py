"""From packed tokens to one vector per sequence, and back."""

import jax
import jax.numpy as jnp

from robust_jax.core.types import Array, Tokens


def flat(x: Array) -> Array:
    return x.reshape(-1, *x.shape[2:])


def first(x: Array, tokens: Tokens) -> Array:
    return flat(x)[tokens.starts]


def last(x: Array, tokens: Tokens) -> Array:
    return flat(x)[tokens.starts + jnp.maximum(tokens.lengths - 1, 0)]


def mean(x: Array, tokens: Tokens) -> Array:
    count = len(tokens.starts)
    segments = flat(jnp.where(tokens.segments < 0, count, tokens.segments))  # padding has its own: no check is needed
    x = flat(x).astype(jnp.result_type(x, jnp.float32))
    return (
        jax.ops.segment_sum(x, segments, count + 1, mode="promise_in_bounds")[:-1]
        / jnp.maximum(tokens.lengths, 1)[:, None]
    )


def maximum(x: Array, tokens: Tokens) -> Array:
    largest = jax.ops.segment_max(flat(x), flat(tokens.segments), len(tokens.starts))
    return jnp.where(tokens.lengths[:, None] > 0, largest, 0)


def spread(values: Array, tokens: Tokens) -> Array:
    """Each sequence's value at each of its tokens."""
    return values[jnp.maximum(tokens.segments, 0)]


def same_sequence(queries: Tokens, keys: Tokens) -> Array:
    """[row, query, key]"""
    return queries.segments[:, :, None] == keys.segments[:, None, :]
