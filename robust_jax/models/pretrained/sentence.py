"""Implements the modules with which sentence-transformers turns a text's states into its embedding."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp

from robust_jax.core.types import Array, Features, Hidden, Tokens, widened
from robust_jax.models import pooling
from robust_jax.models.transformer_config import ACTIVATIONS

POOLINGS = {  # by their older keys, in the order in which those are joined
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
TORCH_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "Identity": lambda x: x,
    "Sigmoid": nn.sigmoid,
    **{name: ACTIVATIONS[name.lower()] for name in ("Tanh", "ReLU", "GELU", "SiLU")},
}


class Layer(NamedTuple):
    kind: str  # "Dense", "LayerNorm" or "Normalize"
    width: int  # of its output
    activation: str = "Identity"
    has_bias: bool = True


class Sentence(NamedTuple):
    """Describes an embedding: its poolings, the layers after them, and how many of their channels it keeps."""

    poolings: tuple[str, ...]
    layers: tuple[Layer, ...]
    width: int
    skipped: int = 0  # the first tokens, which hold a prompt that is not pooled

    @classmethod
    def of(cls, described: Mapping[str, Any]) -> "Sentence":
        layers = tuple(Layer(*layer) for layer in described["layers"])
        return cls(tuple(described["poolings"]), layers, described["width"], described["skipped"])

    def unnormalised(self) -> "Sentence":
        return self._replace(layers=self.layers[:-1]) if self.layers and self.layers[-1].kind == "Normalize" else self


class SentenceModules(nn.Module):
    sentence: Sentence

    @nn.compact
    def __call__(self, states: Hidden, tokens: Tokens) -> Features:
        poolings, layers, width, skipped = self.sentence
        x = jnp.concatenate([_pooled(mode, widened(states), tokens, skipped) for mode in poolings], axis=-1)
        for index, layer in enumerate(layers):
            if layer.kind == "Dense":
                x = TORCH_ACTIVATIONS[layer.activation](nn.Dense(layer.width, layer.has_bias, name=str(index))(x))
            elif layer.kind == "LayerNorm":
                x = nn.LayerNorm(1e-5, use_fast_variance=False, name=str(index))(x)
            else:
                x /= jnp.sqrt(jnp.maximum(jnp.square(x).sum(axis=-1, keepdims=True), 1e-24))
        return x[:, :width]


def _pooled(mode: str, states: Hidden, tokens: Tokens, skipped: int) -> Features:
    lengths = jnp.maximum(tokens.lengths - skipped, 0)
    segments = jnp.where(tokens.positions >= skipped, tokens.segments, -1)
    kept = tokens.replace(segments=segments, starts=tokens.starts + skipped * (lengths > 0), lengths=lengths)
    if mode == "mean_sqrt_len_tokens":
        return pooling.mean(states, kept) * jnp.sqrt(lengths)[:, None]
    if mode == "weightedmean":
        weights = (tokens.positions + 1.0)[..., None]
        return pooling.total(states * weights, kept) / jnp.maximum(pooling.total(weights, kept), 1)
    plain = {"cls": pooling.first, "max": pooling.maximum, "mean": pooling.mean, "lasttoken": pooling.last}
    return plain[mode](states, kept)
