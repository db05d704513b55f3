"""Multi-head attention over packed rows, with a cache for decoding."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from robust_jax.core.rng import DropoutRng
from robust_jax.core.types import MASKED, Array
from robust_jax.models import positions
from robust_jax.models.products import matmul
from robust_jax.models.transformer_config import TransformerConfig

_FUSED_MASK = -3e4  # padding may see no key at all, and must stay finite inside the kernel


class View(NamedTuple):
    """What some queries may see of some keys."""

    mask: Array  # [row, query, key]
    key_positions: Array  # [row, key]
    query_positions: Array = None  # [row, query], in self-attention
    first_query: Array = 0  # the column of the first query, which is not 0 when decoding
    bias: Array = None  # [head, query, key], added to the scores


class KeyValues(NamedTuple):
    keys: Array  # [row, head, token, channel]
    values: Array


class Attention(nn.Module):
    config: TransformerConfig
    positions: str = "absolute"

    def setup(self) -> None:
        config = self.config
        inner = config.heads * config.head_size or config.width
        self.query, self.value = config.dense(inner, config.lora_rank), config.dense(inner, config.lora_rank)
        self.key, self.output = config.dense(inner), config.dense(config.width)
        if self.positions == "relative":
            self.distance = nn.Dense(config.width, use_bias=False, dtype=config.dtype)
            self.query_biases = self.param("query_biases", nn.initializers.zeros, (2, config.width))

    def key_values(self, x: Array, at: Array = None) -> KeyValues:
        return KeyValues(self._heads(self.key(x), at), self._heads(self.value(x)))

    def attend(self, x: Array, seen: KeyValues, view: View, dropout_rng: DropoutRng) -> Array:
        """The heads' results, side by side, before the output projection."""
        queries = self.query(x)
        if self.config.fused and self.positions != "relative" and x.shape[1] > 1:
            return self._fused(self._heads(queries, view.query_positions), seen, view).reshape(*x.shape[:2], -1)
        if self.positions == "relative":
            scores = self._relative_scores(queries, seen.keys, view)
        else:
            scores = matmul(self._heads(queries, view.query_positions), seen.keys.mT)
        scores = scores.astype(jnp.result_type(scores, jnp.float32))
        scores = scores if self.config.t5 else scores * seen.keys.shape[-1] ** -0.5
        scores = scores if view.bias is None else scores + view.bias
        scores = jnp.where(view.mask[:, None], scores, MASKED)
        # The softmax's division comes after the product, where there are fewer numbers.
        odds = jnp.exp(scores - jax.lax.stop_gradient(scores).max(axis=-1, keepdims=True))
        mixed = matmul(dropout_rng.drop_attention(odds.astype(seen.values.dtype), view.key_positions, 0), seen.values)
        return (mixed / odds.sum(axis=-1, keepdims=True).astype(mixed.dtype)).swapaxes(1, 2).reshape(*x.shape[:2], -1)

    def _fused(self, queries: Array, seen: KeyValues, view: View) -> Array:
        bias = jnp.where(view.mask[:, None], 0 if view.bias is None else view.bias, _FUSED_MASK).astype(queries.dtype)
        on_cudnn = jax.default_backend() == "gpu" and queries.dtype == jnp.bfloat16
        return jax.nn.dot_product_attention(
            *(x.swapaxes(1, 2) for x in (queries, *seen)),
            bias=jnp.broadcast_to(bias, (*bias.shape[:2], queries.shape[2], bias.shape[3])),
            scale=1.0 if self.config.t5 else None,
            implementation="cudnn" if on_cudnn else "xla",
        )  # type: ignore[call-overload]

    def _heads(self, x: Array, at: Array = None) -> Array:
        x = x.reshape(*x.shape[:2], self.config.heads, -1)
        return (positions.rotate(x, at) if self.positions == "rotary" and at is not None else x).swapaxes(1, 2)

    def _relative_scores(self, queries: Array, keys: Array, view: View) -> Array:
        """Transformer-XL's scores. Within a sequence, the distance between columns is that between positions."""
        count, length = queries.shape[1], keys.shape[2]
        offsets = jnp.arange(-length + 1, count) + view.first_query
        table = self.distance(positions.sinusoids(offsets, self.config.width)).reshape(
            len(offsets), self.config.heads, -1
        )
        distances = table[jnp.arange(count)[:, None] - jnp.arange(length) + length - 1]
        for_content, for_distance = (self._heads(queries + bias.astype(queries.dtype)) for bias in self.query_biases)
        return matmul(for_content, keys.mT) + jnp.einsum("rhqc,qkhc->rhqk", for_distance, distances)
