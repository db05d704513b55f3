"""Transformer layers and stacks of them, for encoders and decoders."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from robust_jax.core.rng import DropoutRng
from robust_jax.core.types import Array, Tokens
from robust_jax.models import pooling, positions
from robust_jax.models.attention import Attention, KeyValues, View
from robust_jax.models.transformer_config import ACTIVATIONS, Adapter, TransformerConfig


class Source(NamedTuple):
    """What a decoder's layers attend to."""

    layers: list[KeyValues]
    view: View


class Layer(nn.Module):
    config: TransformerConfig
    decoder: bool = False

    def setup(self) -> None:
        config = self.config
        self.attention, self.attention_norm = Attention(config, config.positions), config.norm()
        if self.decoder:
            self.cross, self.cross_norm = Attention(config), config.norm()
        self.up, self.down, self.feed_norm = config.dense(config.hidden), config.dense(config.width), config.norm()
        if config.gated:
            self.gate = config.dense(config.hidden)
        self.adapters = [Adapter(config) for _ in range(2)] if config.adapter_size else []

    def __call__(
        self,
        x: Array,
        view: View,
        dropout_rng: DropoutRng,
        source: tuple[KeyValues, View] | None = None,
        cache: KeyValues | None = None,
        keep: Array = None,
    ) -> tuple[Array, KeyValues]:
        """With `keep`, only the tokens at those flat places go on past attention."""
        inputs = self._before(self.attention_norm, x)
        seen = self.attention.key_values(inputs, view.query_positions)
        if cache is not None:
            seen = jax.tree.map(
                lambda a, b: jax.lax.dynamic_update_slice_in_dim(a, b, view.first_query, 2), cache, seen
            )
        mixed = self.attention.attend(inputs, seen, view, dropout_rng)
        if keep is not None:
            x, mixed = pooling.flat(x)[keep], pooling.flat(mixed)[keep]
            dropout_rng = (
                dropout_rng if dropout_rng.key is None else dropout_rng.replace(key=pooling.flat(dropout_rng.key)[keep])
            )
        x = self._after(self.attention_norm, x, self._adapted(0, dropout_rng.drop(self.attention.output(mixed), 1)))
        if source is not None:
            mixed = self.cross.attend(self._before(self.cross_norm, x), *source, dropout_rng.fold(0))
            x = self._after(self.cross_norm, x, dropout_rng.drop(self.cross.output(mixed), 2))
        inputs = self._before(self.feed_norm, x)
        hidden = ACTIVATIONS[self.config.activation](self.up(inputs))
        hidden = hidden * self.gate(inputs) if self.config.gated else hidden
        hidden = dropout_rng.drop(hidden, 3) if self.config.inner_dropout else hidden
        return self._after(self.feed_norm, x, self._adapted(1, dropout_rng.drop(self.down(hidden), 4))), seen

    def _adapted(self, place: int, x: Array) -> Array:
        return self.adapters[place](x) if self.adapters else x

    def _before(self, norm: nn.Module, x: Array) -> Array:
        return norm(x) if self.config.norm_first else x

    def _after(self, norm: nn.Module, x: Array, change: Array) -> Array:
        return x + change if self.config.norm_first else norm(x + change)


class Stack(nn.Module):
    config: TransformerConfig
    decoder: bool = False

    def setup(self) -> None:
        config = self.config
        layer: Any = nn.remat(Layer) if config.remat else Layer
        self.layers = [layer(config, self.decoder) for _ in range(1 if config.shared else config.layers)]
        if config.norm_first:
            self.final_norm = config.norm()
        if config.t5:
            self.distance_bias = self.param("distance_bias", nn.initializers.zeros, (config.buckets, config.heads))

    def __call__(
        self, x: Array, tokens: Tokens, dropout_rng: DropoutRng, source: Source | None = None, keep: Array = None
    ) -> Array:
        mask = pooling.same_sequence(tokens, tokens)
        if self.decoder:
            mask &= jnp.tri(x.shape[1], dtype=bool)
        view = View(mask, tokens.positions, tokens.positions)
        return self._run(x, view, dropout_rng, source, [None] * self.config.layers, keep, tokens)[0]

    def step(self, x: Array, position: Array, source: Source, cache: list[KeyValues]) -> tuple[Array, list[KeyValues]]:
        """Decodes the one token x[row, 1, channel]."""
        columns = jnp.arange(cache[0].keys.shape[2])[None]
        view = View((columns <= position)[None], columns, position[None, None], position)
        return self._run(x, view, DropoutRng(), source, cache, None, None)

    def read(self, memory: Array, view: View) -> Source:
        return Source([layer.cross.key_values(memory) for layer in self.layers], view)

    def _run(
        self,
        x: Array,
        view: View,
        dropout_rng: DropoutRng,
        source: Source | None,
        cache: list[Any],
        keep: Array,
        tokens: Any,
    ) -> tuple[Array, list[KeyValues]]:
        caches = []
        if self.config.t5:
            offsets = jnp.arange(view.mask.shape[2]) - jnp.arange(x.shape[1])[:, None] - view.first_query
            buckets = positions.buckets(offsets, self.config.buckets, self.config.farthest, self.decoder)
            view = view._replace(bias=self.distance_bias.T[:, buckets])
        for depth in range(self.config.layers):
            if self.is_mutable_collection("intermediates"):
                self.sow("intermediates", "token_means", pooling.mean(x, tokens))
            index = depth % len(self.layers)
            attended = (source.layers[index], source.view) if source else None
            kept = keep if depth == self.config.layers - 1 else None
            x, seen = self.layers[index](x, view, dropout_rng.fold(depth), attended, cache[depth], kept)
            caches.append(seen)
        return self.final_norm(x) if self.config.norm_first else x, caches
