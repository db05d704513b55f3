"""Multi-head attention over packed rows, with a cache for decoding."""

import functools
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int, UInt32

from robust_jax.core.rng import DropoutRng
from robust_jax.core.types import MASKED, Array, Count, Hidden, TokenInts, Tokens
from robust_jax.models import fused_attention, positions
from robust_jax.models.products import matmul
from robust_jax.models.transformer_config import TransformerConfig

_WHOLE_SCORES = 512**2  # of one row and head; more are computed for a block of queries at a time
_BLOCK_SCORES = 2**22  # of all rows and heads
_BLOCK_QUERIES = (16, 256)  # the fewest and the most

Heads: TypeAlias = Float[Array, "row head column channel"]
Mixed: TypeAlias = Float[Array, "row column head channel"]


class View(NamedTuple):
    """What some queries may see of some keys: those of their own segment. Nothing in it is as large as the scores."""

    query_segments: Int[Array, "row query"]
    key_segments: Int[Array, "row key"]
    key_positions: Int[Array, "row key"]
    query_positions: Int[Array, "row query"] | None = None  # in self-attention
    first_query: Count | int = 0  # the column of the first query, which is not 0 when decoding
    bias: Float[Array, "head offset"] | None = None  # added to the scores; see `key_offsets`

    @classmethod
    def of_one_query(cls, keys: Tokens) -> "View":
        """Of a decoder, whose source is alone in its row."""
        return cls(0 * keys.segments[:, :1], jnp.minimum(keys.segments, 0), keys.positions)

    def key_offsets(self) -> Int[Array, " offset"]:
        """Every value of a key's column minus a query's, from the least."""
        return jnp.arange(1 - self.query_segments.shape[1], self.key_segments.shape[1]) - self.first_query


class _Queries(NamedTuple):
    """Any of a view's queries. All have the query as their second axis."""

    for_content: Float[Array, "row query head channel"]
    for_distance: Float[Array, "row query head channel"] | None
    segments: Int[Array, "row query"]
    places: Int[Array, "1 query"]  # among the view's
    dropout_keys: UInt32[Array, "row query"]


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
        return KeyValues(self._heads(self.key(x), at).swapaxes(1, 2), self._heads(self.value(x)).swapaxes(1, 2))

    def attend(self, x: Hidden, seen: KeyValues, view: View, dropout_rng: DropoutRng) -> Hidden:
        """The heads' results, side by side, before the output projection."""
        projected, (rows, count), config = self.query(x), x.shape[:2], self.config
        if self.positions == "relative":  # Transformer-XL's; within a sequence, columns are as far apart as positions
            content, distance = (self._heads(projected + bias.astype(projected.dtype)) for bias in self.query_biases)
            table = self.distance(positions.sinusoids(-view.key_offsets(), config.width))
        else:
            content, distance, table = self._heads(projected, view.query_positions), None, None
        queries = _Queries(content, distance, view.query_segments, jnp.arange(count)[None], dropout_rng.key)
        dropout_rng = dropout_rng if config.attention_dropout else DropoutRng()
        mix, is_cross = functools.partial(_mixed, config, seen, view, table, dropout_rng), view.query_positions is None
        has_dropout, has_bias = dropout_rng.rate is not None, table is not None or view.bias is not None
        if (
            config.fused
            and count > 1
            and not self.is_initializing()
            and fused_attention.can_serve(has_dropout=has_dropout, has_bias=has_bias, is_cross=is_cross)
        ):
            scaled = content * config.channels_per_head**-0.5 if config.scale_scores else content
            keys, values = (x.swapaxes(1, 2) for x in seen)
            causal = config.causal and not is_cross
            mixed = fused_attention.attend(scaled, keys, values, view.query_segments, view.key_segments, causal)
        elif count * seen.keys.shape[2] <= _WHOLE_SCORES:
            mixed = mix(queries)
        else:
            fitting = _BLOCK_SCORES // (rows * config.heads * seen.keys.shape[2])
            mixed = _in_blocks(mix, queries, int(np.clip(fitting, *_BLOCK_QUERIES)))
        return mixed.reshape(rows, count, -1)

    def _heads(self, x: Hidden, at: TokenInts | None = None) -> Mixed:
        x = x.reshape(*x.shape[:2], -1, self.config.channels_per_head)
        return positions.rotate(x, at, self.config.rotary_base) if self.positions == "rotary" and at is not None else x


def _mixed(
    config: TransformerConfig,
    seen: KeyValues,
    view: View,
    distances: Float[Array, "offset inner"] | None,
    dropout_rng: DropoutRng,
    queries: _Queries,
) -> Mixed:
    scores = _grouped_matmul(queries.for_content.swapaxes(1, 2), seen.keys.mT)
    if distances is not None and queries.for_distance is not None:
        by_pair = distances.reshape(len(distances), config.heads, -1)[_offset_places(view, queries)]
        scores += jnp.einsum("rqhc,qkhc->rhqk", queries.for_distance, by_pair)
    scores = scores.astype(jnp.result_type(scores, jnp.float32))
    scores = scores * seen.keys.shape[-1] ** -0.5 if config.scale_scores else scores
    scores = scores if view.bias is None else scores + view.bias[:, _offset_places(view, queries)]
    scores += jnp.where(_mask(config, view, queries), 0, MASKED)  # XLA's CPU kernels fuse a sum, and no choice
    # The softmax's division comes after the product, where there are fewer numbers.
    odds = jnp.exp(scores - jax.lax.stop_gradient(scores).max(axis=-1, keepdims=True))
    dropout_rng = dropout_rng.replace(key=queries.dropout_keys)
    kept = dropout_rng.drop_attention(odds.astype(seen.values.dtype), view.key_positions, 0)
    mixed = _grouped_matmul(kept, seen.values)
    return (mixed / odds.sum(axis=-1, keepdims=True).astype(mixed.dtype)).swapaxes(1, 2)


def _in_blocks(mix: Callable[[_Queries], Mixed], queries: _Queries, size: int) -> Mixed:
    """The backward pass computes each block's scores again, so memory grows with the length and not its square."""
    count = queries.places.shape[1]

    def blocks(x: Array) -> Array:
        padded = jnp.pad(x, [(0, 0), (0, -count % size), *[(0, 0)] * (x.ndim - 2)], mode="edge")
        return padded.reshape(len(x), -1, size, *x.shape[2:]).swapaxes(0, 1)

    mixed = jax.lax.map(jax.checkpoint(mix), jax.tree.map(blocks, queries)).swapaxes(0, 1)
    return mixed.reshape(len(mixed), -1, *mixed.shape[3:])[:, :count]


def _mask(config: TransformerConfig, view: View, queries: _Queries) -> Bool[Array, "row 1 query key"]:
    mask = queries.segments[:, :, None] == view.key_segments[:, None, :]
    if config.causal and view.query_positions is not None:
        mask &= jnp.arange(mask.shape[2]) <= queries.places[..., None] + view.first_query
    return mask[:, None]


def _offset_places(view: View, queries: _Queries) -> Int[Array, "query key"]:
    """In `View.key_offsets`."""
    return jnp.arange(view.key_segments.shape[1]) - queries.places.T + view.query_segments.shape[1] - 1


def _grouped_matmul(
    a: Float[Array, "row head query inner"], b: Float[Array, "row cached_head inner outer"]
) -> Float[Array, "row head query outer"]:
    """Neighbouring heads share one of `b`'s. Their queries are stacked, so that it is not copied."""
    return matmul(a.reshape(*b.shape[:2], -1, a.shape[-1]), b).reshape(*a.shape[:3], -1)
