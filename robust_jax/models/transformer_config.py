"""The form of a Transformer's layers, and the small trainable parts that can be set into frozen ones."""

import dataclasses
import functools
from collections.abc import Callable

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
    width: int
    hidden: int
    heads: int
    layers: int
    positions: str = "absolute"  # or "relative" or "rotary", which act in self-attention
    shared: bool = False
    norm_first: bool = True
    dtype: str = "float32"
    remat: bool = False
    fused: bool = False
    activation: str = "relu"
    gated: bool = False
    inner_dropout: bool = True
    epsilon: float = 1e-5
    head_size: int = 0  # 0 is width / heads
    buckets: int = 0  # of distances up to `farthest`, as in T5
    farthest: int = 0
    lora_rank: int = 0
    adapter_size: int = 0

    @property
    def t5(self) -> bool:
        """No biases, RMS norms, and unscaled attention scores with a learned bias for each distance."""
        return self.buckets > 0

    def dense(self, features: int, rank: int = 0) -> nn.Module:
        kind = functools.partial(LoraDense, rank=rank) if rank else nn.Dense
        return kind(
            features,
            use_bias=not self.t5,
            dtype=self.dtype,
            kernel_init=nn.initializers.xavier_uniform(),
            dot_general=dense_product,
        )

    def norm(self, name: str | None = None) -> nn.Module:
        return (nn.RMSNorm if self.t5 else nn.LayerNorm)(epsilon=self.epsilon, name=name)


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
