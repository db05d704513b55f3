"""Implements layer normalization, which a CPU kernel does in one pass over memory."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from robust_jax.core.derivatives import with_kernels
from robust_jax.core.types import Array, Hidden
from robust_jax.kernels import library
from robust_jax.models.weights import QuickWeights

_Arrays = tuple[Array, Array, Array]  # the values, the scale and the bias


class LayerNorm(QuickWeights, nn.Module):
    epsilon: float
    use_bias: bool = True

    @nn.compact
    def __call__(self, x: Hidden) -> Hidden:
        scale = self.param("scale", nn.initializers.ones, x.shape[-1:], jnp.float32)
        bias = self.param("bias", nn.initializers.zeros, x.shape[-1:], jnp.float32) if self.use_bias else 0 * scale
        normalized = _fused if library.suit(x, scale, bias) else _plain
        return jnp.asarray(normalized((x, scale, bias), jnp.float32(self.epsilon)))


def _plain(arrays: _Arrays, epsilon: Array) -> Hidden:
    x, scale, bias = arrays
    mean = x.mean(axis=-1, keepdims=True)
    variance = jnp.maximum((x * x).mean(axis=-1, keepdims=True) - mean * mean, 0)
    return (x - mean) * (jax.lax.rsqrt(variance + epsilon) * scale) + bias


def _forward(arrays: _Arrays, epsilon: Array) -> Hidden:
    return library.call("layer_norm", (*arrays, epsilon), [arrays[0].shape])[0]


def _backward(arrays: _Arrays, epsilon: Array, cotangent: Hidden) -> tuple[Array, ...]:
    return tuple(library.call("layer_norm_backward", (*arrays, epsilon, cotangent), [x.shape for x in arrays]))


_fused = with_kernels(_plain, _forward, _backward)
