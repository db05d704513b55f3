"""The form of a Transformer's layers, and the small trainable parts that can be set into frozen ones."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Literal

import flax.linen as nn
import jax

from robust_jax.core.types import Array
from robust_jax.models.products import dense_product

LORA_SCALE = 2.0  # alpha / rank

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {  # by their names in Hugging Face configs
    "relu": nn.relu,
    "gelu": lambda x: x * (1 + jax.lax.erf(x * 0.5**0.5)) / 2,  # quicker than nn.gelu's erfc
    "gelu_new": nn.gelu,
    "gelu_pytorch_tanh": nn.gelu,
    "silu": nn.silu,
}


@dataclasses.dataclass(frozen=True)
class TransformerConfig:
    """Each field is one independent part of a layer. A decoder-only model is `causal` with no `cross_attention`."""

    width: int
    hidden: int
    heads: int
    layers: int
    shared: bool = False  # one layer, applied `layers` times

    causal: bool = False
    cross_attention: bool = False
    key_value_heads: int = 0  # fewer than `heads` is grouped-query attention; 0 is as many
    head_size: int = 0  # 0 is width / heads
    scale_scores: bool = True  # by 1 / sqrt(head size)

    positions: str = "absolute"  # or one that acts in self-attention: "relative", "rotary" or "buckets"
    rotary_base: float = 10_000.0
    buckets: int = 0  # T5's classes of distances up to `farthest`, each with a learned bias
    farthest: int = 0

    norm: Literal["layer", "rms"] = "layer"
    norm_first: bool = True
    epsilon: float = 1e-5

    activation: str = "relu"
    gated: bool = False
    use_bias: bool = True
    inner_dropout: bool = True
    attention_dropout: bool = True

    lora_rank: int = 0
    adapter_size: int = 0

    dtype: str = "float32"
    remat: bool = False
    fused: bool = False

    @property
    def channels_per_head(self) -> int:
        return self.head_size or self.width // self.heads

    @property
    def cached_heads(self) -> int:
        return self.key_value_heads or self.heads

    def as_decoder(self) -> "TransformerConfig":
        """Of an encoder-decoder."""
        return dataclasses.replace(self, causal=True, cross_attention=True)

    def dense(self, features: int, rank: int = 0) -> nn.Module:
        kind = functools.partial(LoraDense, rank=rank) if rank else nn.Dense
        return kind(
            features,
            use_bias=self.use_bias,
            dtype=self.dtype,
            kernel_init=nn.initializers.xavier_uniform(),
            dot_general=dense_product,
        )

    def normalization(self, name: str | None = None) -> nn.Module:
        return (nn.RMSNorm if self.norm == "rms" else nn.LayerNorm)(epsilon=self.epsilon, name=name)


class LoraDense(nn.Dense):
    """Adds a low-rank change, which starts at zero (Hu et al. 2022)."""

    rank: int = 1

    @nn.compact
    def __call__(self, inputs: Array) -> Array:
        down = self.param("lora_down", nn.initializers.lecun_uniform(), (inputs.shape[-1], self.rank))
        up = self.param("lora_up", nn.initializers.zeros, (self.rank, self.features))
        frozen = super().__call__(inputs)
        return frozen + (LORA_SCALE * (inputs @ down) @ up).astype(frozen.dtype)


class Adapter(nn.Module):
    """A residual bottleneck, which starts as the identity (Houlsby et al. 2019)."""

    config: TransformerConfig

    @nn.compact
    def __call__(self, x: Array) -> Array:
        narrow = nn.gelu(nn.Dense(self.config.adapter_size, dtype=self.config.dtype)(x))
        return x + nn.Dense(x.shape[-1], dtype=self.config.dtype, kernel_init=nn.initializers.zeros)(narrow)
