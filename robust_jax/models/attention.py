"""Multi-head attention over packed rows, with a cache for decoding."""

from typing import NamedTuple, TypeAlias

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Bool, Float, Int

from robust_jax.core.rng import DropoutRng
from robust_jax.core.types import MASKED, Array, Count, Hidden, TokenInts
from robust_jax.models import positions
from robust_jax.models.products import matmul
from robust_jax.models.transformer_config import TransformerConfig

_FUSED_MASK = -3e4  # padding may see no key at all, and must stay finite inside the kernel


Heads: TypeAlias = Float[Array, "row head column channel"]


class View(NamedTuple):
    """What some queries may see of some keys."""

    mask: Bool[Array, "row query key"]
    key_positions: Int[Array, "row key"]
    query_positions: Int[Array, "row query"] | None = None  # in self-attention
    first_query: Count | int = 0  # the column of the first query, which is not 0 when decoding
    bias: Float[Array, "head query key"] | None = None  # added to the scores


class KeyValues(NamedTuple):
    keys: Heads
    values: Heads


def empty_cache(config: TransformerConfig, rows: int, length: int) -> list[KeyValues]:
    """For each layer."""
    zeros = jnp.zeros((rows, config.cached_heads, length, config.channels_per_head), config.dtype)
    return [KeyValues(zeros, zeros)] * config.layers


class Attention(nn.Module):
    config: TransformerConfig
    positions: str = "absolute"

    def setup(self) -> None:
        config = self.config
        inner, cached = (heads * config.channels_per_head for heads in (config.heads, config.cached_heads))
        self.query, self.value = config.dense(inner, config.lora_rank), config.dense(cached, config.lora_rank)
        self.key, self.output = config.dense(cached), config.dense(config.width)
        if self.positions == "relative":
            self.distance = nn.Dense(inner, use_bias=False, dtype=config.dtype)
            self.query_biases = self.param("query_biases", nn.initializers.zeros, (2, inner))

    def key_values(self, x: Hidden, at: TokenInts | None = None) -> KeyValues:
        return KeyValues(self._heads(self.key(x), at), self._heads(self.value(x)))

    def attend(self, x: Hidden, seen: KeyValues, view: View, dropout_rng: DropoutRng) -> Hidden:
        """The heads' results, side by side, before the output projection."""
        queries = self.query(x)
        if self.config.fused and self.positions != "relative" and x.shape[1] > 1:
            return self._fused(self._heads(queries, view.query_positions), seen, view).reshape(*x.shape[:2], -1)
        if self.positions == "relative":
            scores = self._relative_scores(queries, seen.keys, view)
        else:
            scores = _grouped_matmul(self._heads(queries, view.query_positions), seen.keys.mT)
        scores = scores.astype(jnp.result_type(scores, jnp.float32))
        scores = scores * seen.keys.shape[-1] ** -0.5 if self.config.scale_scores else scores
        scores = scores if view.bias is None else scores + view.bias
        scores = jnp.where(view.mask[:, None], scores, MASKED)
        # The softmax's division comes after the product, where there are fewer numbers.
        odds = jnp.exp(scores - jax.lax.stop_gradient(scores).max(axis=-1, keepdims=True))
        kept = dropout_rng.drop_attention(odds.astype(seen.values.dtype), view.key_positions, 0)
        mixed = _grouped_matmul(kept, seen.values)
        return (mixed / odds.sum(axis=-1, keepdims=True).astype(mixed.dtype)).swapaxes(1, 2).reshape(*x.shape[:2], -1)

    def _fused(self, queries: Heads, seen: KeyValues, view: View) -> Float[Array, "row column head channel"]:
        bias = jnp.where(view.mask[:, None], 0 if view.bias is None else view.bias, _FUSED_MASK).astype(queries.dtype)
        on_cudnn = jax.default_backend() == "gpu" and queries.dtype == jnp.bfloat16
        return jax.nn.dot_product_attention(
            *(x.swapaxes(1, 2) for x in (queries, *seen)),
            bias=jnp.broadcast_to(bias, (*bias.shape[:2], queries.shape[2], bias.shape[3])),
            scale=None if self.config.scale_scores else 1.0,
            implementation="cudnn" if on_cudnn else "xla",
        )  # type: ignore[call-overload]

    def _heads(self, x: Hidden, at: TokenInts | None = None) -> Heads:
        x = x.reshape(*x.shape[:2], -1, self.config.channels_per_head)
        if self.positions == "rotary" and at is not None:
            x = positions.rotate(x, at, self.config.rotary_base)
        return x.swapaxes(1, 2)

    def _relative_scores(self, queries: Hidden, keys: Heads, view: View) -> Float[Array, "row head query key"]:
        """Transformer-XL's scores. Within a sequence, the distance between columns is that between positions."""
        count, length = queries.shape[1], keys.shape[2]
        offsets = jnp.arange(-length + 1, count) + view.first_query
        table = self.distance(positions.sinusoids(offsets, self.config.width))
        table = table.reshape(len(offsets), self.config.heads, -1)
        distances = table[jnp.arange(count)[:, None] - jnp.arange(length) + length - 1]
        for_content, for_distance = (self._heads(queries + bias.astype(queries.dtype)) for bias in self.query_biases)
        return _grouped_matmul(for_content, keys.mT) + jnp.einsum("rhqc,qkhc->rhqk", for_distance, distances)


def _grouped_matmul(
    a: Float[Array, "row head query inner"], b: Float[Array, "row cached_head inner outer"]
) -> Float[Array, "row head query outer"]:
    """Neighbouring heads share one of `b`'s. Their queries are stacked, so that it is not copied."""
    return matmul(a.reshape(*b.shape[:2], -1, a.shape[-1]), b).reshape(*a.shape[:3], -1)
