"""Implements multi-head attention over packed rows, with a cache for decoding."""

import functools
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int, UInt32

from robust_jax.core import platforms
from robust_jax.core.rng import DropoutRng
from robust_jax.core.types import MASKED, Array, Count, Hidden, TokenInts, Tokens
from robust_jax.kernels import library
from robust_jax.models import cpu_attention, fused_attention, positions
from robust_jax.models.products import Dense, matmul
from robust_jax.models.transformer_config import TransformerConfig


class _Blocks(NamedTuple):
    """Sizes the blocks of queries in which long rows' scores are computed."""

    whole_scores: int  # the most, of one row and head, that need no blocks
    scores: int  # in a block, of all rows and heads
    queries: tuple[int, int]  # the fewest and the most in a block


_CPU_BLOCKS = _Blocks(512**2, 2**22, (16, 256))  # which stay in its cache
_ACCELERATOR_BLOCKS = _Blocks(256**2, 2**28, (256, 1024))  # which fill its matrix units

Heads: TypeAlias = Float[Array, "row head column channel"]
Mixed: TypeAlias = Float[Array, "row column head channel"]


class View(NamedTuple):
    """Says which keys each query may see: those of its own segment. Nothing in it is as large as the scores."""

    query_segments: Int[Array, "row query"]
    key_segments: Int[Array, "row key"]
    key_positions: Int[Array, "row key"]
    query_positions: Int[Array, "row query"] | None = None  # in self-attention
    first_query: Count | int = 0  # the column of the first query, which is not 0 when decoding
    bias: Float[Array, "head offset"] | None = None  # added to the scores; see `key_offsets`
    distances: Float[Array, "bucket channel"] | None = None  # DeBERTa's embeddings of them
    branches: Int[Array, "row key"] | None = None  # alternative endings, which see branch 0 and not each other

    @classmethod
    def of_one_query(cls, keys: Tokens) -> "View":
        """Returns the view of a decoder's one query onto a source that is alone in its row."""
        return cls(0 * keys.segments[:, :1], jnp.minimum(keys.segments, 0), keys.positions)

    def key_offsets(self) -> Int[Array, " offset"]:
        """Returns every value of a key's column minus a query's, in ascending order."""
        return jnp.arange(1 - self.query_segments.shape[1], self.key_segments.shape[1]) - self.first_query


class _Queries(NamedTuple):
    """Holds some or all of a view's queries. Every field has the query as its second axis."""

    for_content: Float[Array, "row query head channel"]
    for_distance: Float[Array, "row query head channel"] | None
    segments: Int[Array, "row query"]
    places: Int[Array, "1 query"]  # among the view's
    dropout_keys: UInt32[Array, "row query"]
    positions: Int[Array, "row query"] | None
    branches: Int[Array, "row query"] | None
    past_limits: tuple[Int[Array, "row query"], ...]


class KeyValues(NamedTuple):
    keys: Heads
    values: Heads


class Past(NamedTuple):
    """Holds the keys and values of earlier tokens, computed before. If it has one row, all rows share that."""

    seen: KeyValues
    positions: Int[Array, "row key"]
    limits: Int[Array, "row query"]  # a query sees the positions below its limit


class _Disentangled(NamedTuple):
    """Holds the distances' embeddings, projected as keys and as queries (He et al. 2021)."""

    keys: Float[Array, "offset head channel"]
    queries: Float[Array, "offset head channel"]


def empty_cache(config: TransformerConfig, rows: int, length: int) -> list[KeyValues]:
    """Returns zero keys and values for each layer."""
    zeros = jnp.zeros((rows, config.cached_heads, length, config.channels_per_head))
    return [KeyValues(zeros, zeros)] * config.layers


class Attention(nn.Module):
    config: TransformerConfig
    positions: str = "absolute"

    def setup(self) -> None:
        config = self.config
        inner, cached = (heads * config.channels_per_head for heads in (config.heads, config.cached_heads))
        self.query = config.dense(inner, config.lora_rank, "attention")
        self.value = config.dense(cached, config.lora_rank, "attention")
        self.key, self.output = config.dense(cached, part="attention"), config.dense(config.width, part="output")
        if config.norm_heads:
            self.query_norm, self.key_norm = config.normalization(), config.normalization()
        if self.positions == "relative":
            self.distance = Dense(inner, use_bias=False)
            self.query_biases = self.param("query_biases", nn.initializers.zeros, (2, inner))

    def key_values(self, x: Hidden, at: TokenInts | None = None) -> KeyValues:
        keys = self._placed(self.key(x), at, "key_norm")
        return KeyValues(keys.swapaxes(1, 2), self._heads(self.value(x)).swapaxes(1, 2))

    def attend(
        self, x: Hidden, seen: KeyValues, view: View, dropout_rng: DropoutRng, pasts: tuple[Past, ...] = ()
    ) -> Hidden:
        """Returns the heads' results, side by side, before the output projection."""
        projected, (rows, count), config = self.query(x), x.shape[:2], self.config
        table: Array | _Disentangled | None
        if self.positions == "relative":  # Transformer-XL's; within a sequence, columns are as far apart as positions
            content, distance = (self._heads(projected + bias) for bias in self.query_biases)
            table = self.distance(positions.sinusoids(-view.key_offsets(), config.width))
        else:
            content, distance = self._placed(projected, view.query_positions, "query_norm"), None
            table = None if view.distances is None else self._disentangled(view.distances, count)
        dropout_rng = dropout_rng if config.attention_dropout else DropoutRng()
        is_cross, has_bias = view.query_positions is None, table is not None or view.bias is not None
        has_own_mask, keys, values = bool(pasts) or view.branches is not None, *(x.swapaxes(1, 2) for x in seen)
        if (
            config.fused
            and count > 1
            and not self.is_initializing()
            and fused_attention.can_serve(
                channels=config.channels_per_head,
                has_dropout=dropout_rng.rate is not None,
                has_bias=has_bias,
                has_own_mask=has_own_mask or 0 < config.window < count,
            )
        ):
            scaled = content * config.channels_per_head**-0.5 if config.scale_scores else content
            causal = config.causal and not is_cross
            mixed = fused_attention.attend(scaled, keys, values, view.query_segments, view.key_segments, causal)
        elif count > 1 and not (has_bias or has_own_mask) and library.suit(content, keys, values):
            plain = functools.partial(_without_kernel, config)
            mixed = cpu_attention.attend(plain, config, (content, keys, values), (view, dropout_rng))
        else:
            mixed = _in_xla(config, (content, distance), seen, pasts, view, table, dropout_rng)
        return mixed.reshape(rows, count, -1)

    def _heads(self, x: Array) -> Array:
        return x.reshape(*x.shape[:-1], -1, self.config.channels_per_head)

    def _placed(self, x: Hidden, at: TokenInts | None, norm: str) -> Mixed:
        x = getattr(self, norm)(self._heads(x)) if self.config.norm_heads else self._heads(x)
        return self.config.rotary.rotate(x, at) if self.positions == "rotary" and at is not None else x

    def _disentangled(self, distances: Array, count: int) -> _Disentangled:
        """Projects, as keys and as queries, only those distances that a row can hold."""
        buckets = positions.signed_buckets(np.arange(1 - count, count), self.config.buckets, self.config.farthest)
        used = distances[buckets.min() : buckets.max() + 1]
        chosen = jax.nn.one_hot(buckets - buckets.min(), len(used), dtype=used.dtype)
        return _Disentangled(*(self._heads(matmul(chosen, project(used))) for project in (self.key, self.query)))


def _without_kernel(config: TransformerConfig, arrays: cpu_attention.Arrays, context: cpu_attention.Context) -> Mixed:
    seen = KeyValues(arrays[1].swapaxes(1, 2), arrays[2].swapaxes(1, 2))
    return _in_xla(config, (arrays[0], None), seen, (), context[0], None, context[1])


def _in_xla(
    config: TransformerConfig,
    asking: tuple[Mixed, Mixed | None],
    seen: KeyValues,
    pasts: tuple[Past, ...],
    view: View,
    distances: Float[Array, "offset inner"] | _Disentangled | None,
    dropout_rng: DropoutRng,
) -> Mixed:
    """Computes attention without a kernel. `asking` has the queries for content, and any for distance."""
    (rows, count), keys_seen = asking[0].shape[:2], sum(part.keys.shape[2] for part in _parts(seen, pasts))
    of_queries = view.query_segments, jnp.arange(count)[None], dropout_rng.key, view.query_positions, view.branches
    queries = _Queries(asking[0], asking[1], *of_queries, tuple(past.limits for past in pasts))
    mix = functools.partial(_mixed, config, seen, pasts, view, distances, dropout_rng)
    blocks = _CPU_BLOCKS if platforms.is_cpu() else _ACCELERATOR_BLOCKS
    if count * keys_seen <= blocks.whole_scores:
        return mix(queries)
    size = int(np.clip(blocks.scores // (rows * config.heads * keys_seen), *blocks.queries))
    return _in_blocks(mix, queries, min(size, count))


def _parts(seen: KeyValues, pasts: tuple[Past, ...]) -> list[KeyValues]:
    return [seen, *(past.seen for past in pasts)]


def _mixed(
    config: TransformerConfig,
    seen: KeyValues,
    pasts: tuple[Past, ...],
    view: View,
    distances: Float[Array, "offset inner"] | _Disentangled | None,
    dropout_rng: DropoutRng,
    queries: _Queries,
) -> Mixed:
    parts, asking = _parts(seen, pasts), queries.for_content.swapaxes(1, 2)
    each, terms = [_grouped_matmul(asking, part.keys.mT) for part in parts], 1
    if isinstance(distances, _Disentangled):
        each[0], terms = each[0] + _disentangled_scores(asking, seen.keys, distances, queries.places[0, 0]), 3
    elif distances is not None and queries.for_distance is not None:
        by_pair = distances.reshape(len(distances), config.heads, -1)[_offset_places(view, queries)]
        each[0] += jnp.einsum("rqhc,qkhc->rhqk", queries.for_distance, by_pair)
    each = [scores * (terms * asking.shape[-1]) ** -0.5 for scores in each] if config.scale_scores else each
    each[0] = each[0] if view.bias is None else each[0] + view.bias[:, _offset_places(view, queries)]
    # XLA's CPU kernels fuse a sum, and no choice.
    masks = _masks(config, view, pasts, queries)
    each = [scores + jnp.where(mask[:, None], 0, MASKED) for scores, mask in zip(each, masks, strict=True)]
    # The softmax's division comes after the product, where there are fewer numbers.
    top = functools.reduce(jnp.maximum, (jax.lax.stop_gradient(x).max(axis=-1, keepdims=True) for x in each))
    odds = [jnp.exp(scores - top) for scores in each]
    kept = list(odds)
    kept[0] = dropout_rng.replace(key=queries.dropout_keys).drop_attention(kept[0], view.key_positions, 0)
    mixed = functools.reduce(jnp.add, map(_grouped_matmul, kept, (part.values for part in parts)))
    total = functools.reduce(jnp.add, (x.sum(axis=-1, keepdims=True) for x in odds))
    return (mixed / total).swapaxes(1, 2)


def _disentangled_scores(
    queries: Heads, keys: Heads, distances: _Disentangled, first_query: Count
) -> Float[Array, "row head query key"]:
    """Returns DeBERTa's position scores from products with every offset, and shifts, since a TPU is slow to gather."""
    count, width = queries.shape[2], keys.shape[2]

    def offsets(table: Array) -> Array:
        """Slices out these queries' offsets. The padding is for a last block, which reaches past the row's end."""
        padded = jnp.pad(table, ((count, 0), (0, 0), (0, 0)))
        return jax.lax.dynamic_slice_in_dim(padded, width - first_query, count + width - 1).transpose(1, 2, 0)[None]

    to_position = _by_pair(_grouped_matmul(queries, offsets(distances.keys)))
    return to_position + _by_pair(_grouped_matmul(keys, offsets(distances.queries)[..., ::-1])).mT


def _by_pair(by_offset: Float[Array, "*leading token offset"]) -> Float[Array, "*leading token other"]:
    """Turns scores by offset into scores by pair, moving each row one place further right than the row before it."""
    *leading, count, offsets = by_offset.shape
    joined = jnp.pad(by_offset, [(0, 0)] * (len(leading) + 1) + [(0, 1)]).reshape(*leading, -1)
    return joined[..., count - 1 : count - 1 + count * offsets].reshape(by_offset.shape)[..., : offsets - count + 1]


def _in_blocks(mix: Callable[[_Queries], Mixed], queries: _Queries, size: int) -> Mixed:
    """Runs `mix` by blocks, whose scores the backward pass recomputes, so that memory is linear in the length."""
    count = queries.places.shape[1]

    def blocks(x: Array) -> Array:
        padded = jnp.pad(x, [(0, 0), (0, -count % size), *[(0, 0)] * (x.ndim - 2)], mode="edge")
        return padded.reshape(len(x), -1, size, *x.shape[2:]).swapaxes(0, 1)

    mixed = jax.lax.map(jax.checkpoint(mix), jax.tree.map(blocks, queries)).swapaxes(0, 1)
    return mixed.reshape(len(mixed), -1, *mixed.shape[3:])[:, :count]


def _masks(
    config: TransformerConfig, view: View, pasts: tuple[Past, ...], queries: _Queries
) -> list[Bool[Array, "row query key"]]:
    own = queries.segments[:, :, None] == view.key_segments[:, None, :]
    if queries.positions is None:
        return [own]
    behind = [queries.positions[..., None] - at[:, None] for at in (view.key_positions, *(p.positions for p in pasts))]
    if config.causal:
        own &= behind[0] >= 0
    if view.branches is not None and queries.branches is not None:
        own &= (view.branches[:, None] == 0) | (view.branches[:, None] == queries.branches[..., None])
    limited = zip(pasts, queries.past_limits, strict=True)
    masks = [own, *(past.positions[:, None] < limits[..., None] for past, limits in limited)]
    if not config.window:
        return masks
    return [mask & (jnp.abs(distance) < config.window) for mask, distance in zip(masks, behind, strict=True)]


def _offset_places(view: View, queries: _Queries) -> Int[Array, "query key"]:
    """Returns the index in `View.key_offsets` of each pair of a query and a key."""
    return jnp.arange(view.key_segments.shape[1]) - queries.places.T + view.query_segments.shape[1] - 1


def _grouped_matmul(
    a: Float[Array, "row head query inner"], b: Float[Array, "row cached_head inner outer"]
) -> Float[Array, "row head query outer"]:
    """Returns `a @ b`. Nearby heads, and maybe all rows, share a `b`, so queries are stacked and `b` is not copied."""
    if len(b) < len(a):
        stacked = a.swapaxes(0, 1).reshape(b.shape[1], -1, a.shape[-1])
        return matmul(stacked, b[0]).reshape(a.shape[1], len(a), a.shape[2], -1).swapaxes(0, 1)
    return matmul(a.reshape(*b.shape[:2], -1, a.shape[-1]), b).reshape(*a.shape[:3], -1)
