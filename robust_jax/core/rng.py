"""Provides counter-based randomness: every draw is a pure function of a few integers.

That is what makes a batch and its dropout independent of packing, device count and restarts.
"""

from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Bool, Float, Int, UInt32

from robust_jax.core.types import ABSENT, Array, Scalar, Tokens

Bits: TypeAlias = Any  # integers, in Python, NumPy or JAX: the host and the device draw the same numbers

_GOLDEN = np.uint32(0x9E3779B9)
_FEISTEL_ROUNDS = 6


def mix(x: Bits) -> Bits:
    """Hashes uint32 values with a bijective avalanche, which has the constants of MurmurHash3's finalizer."""
    return _traced_avalanche(x) if isinstance(x, jax.Array) else _avalanche(x)


def _avalanche(x: Bits) -> Bits:
    x = (x ^ (x >> 16)) * np.uint32(0x85EBCA6B)
    x = (x ^ (x >> 13)) * np.uint32(0xC2B2AE35)
    return x ^ (x >> 16)


_traced_avalanche = jax.jit(_avalanche)  # a step has dozens, which are then traced and lowered once for each shape


def fold(key: Bits, *values: Bits) -> Bits:
    """Returns a new uint32 key from `key` and some integers, broadcast together. It works in NumPy and in JAX."""
    with np.errstate(over="ignore"):
        key = mix(_unsigned(key) + _GOLDEN)
        for value in values:
            key = mix(key + (_unsigned(value) + np.uint32(1)) * _GOLDEN)
    return key


def _unsigned(value: Bits) -> Bits:
    return np.uint32(value & 0xFFFFFFFF) if isinstance(value, int) else value.astype(np.uint32)


def permute(index: Bits, size: Bits, key: Bits) -> np.ndarray:
    """Returns element `index` of the permutation of range(size) that `key` names, without building the permutation."""
    shape = np.broadcast_shapes(np.shape(index), np.shape(size), np.shape(key))
    value, size, key = (np.broadcast_to(x, shape).astype(np.uint32).ravel() for x in (index, size, key))
    half = np.maximum(2, np.ceil(np.log2(size) / 2)).astype(np.uint32)
    pending = np.arange(value.size)
    while pending.size:  # the network permutes a power of four; walk on until the value is back in range
        bits, secret = half[pending], key[pending]
        mask = (np.uint32(1) << bits) - np.uint32(1)
        left, right = value[pending] >> bits, value[pending] & mask
        for _ in range(_FEISTEL_ROUNDS):
            secret = secret * np.uint32(0x2C9277B5) + _GOLDEN
            left, right = right, (left + mix(right ^ secret)) & mask
        value[pending] = (left << bits) | right
        pending = pending[value[pending] >= size[pending]]
    return value.astype(np.int64).reshape(shape)


def _stored(keys: Bits) -> Bits:
    """Divides the keys so that XLA stores them. It recomputes a hash for each dropped value, but not a division."""
    return jax.lax.rem(keys, np.uint32(0xFFFFFFFF))


class DropoutRng(struct.PyTreeNode):
    """Keys dropout by what an element is, not by where it lies. `DropoutRng()` leaves everything as it is."""

    key: UInt32[Array, " *leading"] = ABSENT  # one for each leading position of the values to drop
    rate: Scalar = ABSENT

    def fold(self, *values: Bits) -> "DropoutRng":
        return self if self.key is None else self.replace(key=fold(self.key, *values))

    def per_sequence(self, tokens: Tokens) -> "DropoutRng":
        """Turns one key per example into one per sequence."""
        if self.key is None:
            return self
        return self.replace(key=fold(self.key[:, None], np.arange(len(tokens.starts) // len(self.key))).ravel())

    def per_token(self, tokens: Tokens) -> "DropoutRng":
        """Turns one key per example into one per token."""
        if self.key is None:
            return self
        of_sequence = self.per_sequence(tokens).key[jnp.maximum(tokens.segments, 0)]
        return self.replace(key=_stored(fold(of_sequence, tokens.positions)))

    def drop(self, x: Float[Array, "*leading channel"], site: int) -> Float[Array, "*leading channel"]:
        """Applies dropout to values whose leading axes are the key's."""
        if self.rate is None:
            return x
        channels = fold(site, np.arange(x.shape[-1]))
        return self._keep(x, _stored(fold(self.key, site))[..., None] ^ channels)

    def drop_attention(
        self, weights: Float[Array, "row head query key"], key_positions: Int[Array, "row key"], site: int
    ) -> Float[Array, "row head query key"]:
        """Applies dropout to attention weights, given one random key per query."""
        if self.rate is None:
            return weights
        queries, keys = self.attention_counters(weights.shape[1], key_positions, site)
        return self._keep(weights, queries[..., None] ^ keys[:, None, None, :])

    def attention_counters(
        self, heads: int, key_positions: Int[Array, "row key"], site: int
    ) -> tuple[UInt32[Array, "row head query"], UInt32[Array, "row key"]]:
        """Returns the queries' and the keys' counters. A weight's counter is the exclusive or of those two."""
        return _stored(fold(self.key[:, None, :], site, np.arange(heads)[:, None])), _stored(fold(site, key_positions))

    def chance(self, probability: float, site: int) -> Bool[Array, " *leading"] | bool:
        """Draws booleans in the key's shape that are true with the given probability, and never at test time."""
        return False if self.key is None else fold(self.key, site) < np.uint32(probability * 0xFFFFFFFF)

    def _keep(self, x: Array, counters: Array) -> Array:
        threshold = (self.rate * 2.0**24).astype(jnp.uint32)
        return x * jnp.where(mix(counters) >> 8 >= threshold, 1 / (1 - self.rate), 0).astype(x.dtype)
