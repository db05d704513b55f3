"""The Pallas kernels, interpreted on a CPU, against plain attention."""

import helpers
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from robust_jax.core import platforms
from robust_jax.core.rng import DropoutRng
from robust_jax.core.types import Tokens
from robust_jax.models import fused_attention
from robust_jax.models.attention import View
from robust_jax.models.stack import Stack
from robust_jax.models.transformer_config import TransformerConfig

SEGMENTS = np.repeat([[0, 1], [2, -1]], [5, 7], axis=1)
TOKENS = Tokens(SEGMENTS, np.tile(np.arange(12), (2, 1)), SEGMENTS, np.zeros(3, int), np.ones(3, int), {})
X = np.random.default_rng(0).normal(size=(2, 12, 8)).astype(np.float32)


def derivative(order, platform, fused, rate=None, **parts):
    """Of a loss on two packed rows, as one vector. Also the code, and what was logged."""
    stack = Stack(TransformerConfig(8, 8, 2, 1, fused=fused, **parts))
    dropout_rng = DropoutRng(jnp.arange(3), rate).per_token(TOKENS)

    def run(stack, x):
        source = stack.read(X[:, 2:9], View(SEGMENTS, SEGMENTS[:, 2:9], TOKENS.positions[:, 2:9])) if cross else None
        return stack(x, TOKENS, dropout_rng, source)

    cross = parts.get("cross_attention")
    shapes = jax.eval_shape(lambda: stack.init(jax.random.key(0), X, method=run))
    generator = np.random.default_rng(1)
    params = jax.tree.map(lambda one: np.float32(0.5 * generator.normal(size=one.shape)), shapes)

    def loss(params):
        return (stack.apply(params, X, method=run) * X).mean(where=SEGMENTS[..., None] >= 0)

    def squared_gradient(params):
        return sum((leaf**2).sum() for leaf in jax.tree.leaves(jax.grad(loss)(params)))

    fused_attention.note_plain.cache_clear()
    with platforms.tracing_for(platforms.Target(platform, interpret=True)), helpers.logged() as log:
        traced = jax.jit(jax.value_and_grad(loss if order == 1 else squared_gradient)).trace(params)
    return helpers.as_vector(traced.lower().compile()(params)), str(traced.jaxpr), log.getvalue()


@pytest.mark.parametrize(
    ("platform", "parts"),
    [
        ("gpu", {"rate": jnp.float32(0.2), "attention_dropout": False}),
        ("gpu", {"causal": True, "key_value_heads": 1, "positions": "rotary"}),
        ("tpu", {"causal": True, "cross_attention": True}),
    ],
)
def test_a_kernel_gives_plain_attention_s_values_and_gradients(platform, parts):
    values, code, log = derivative(1, platform, True, **parts)
    has_kernel = platform == "tpu" or fused_attention.has_gpu_kernel()
    assert ("pallas_call" in code) == has_kernel
    assert not log if has_kernel else "this JAX has no kernel" in log
    np.testing.assert_allclose(values, derivative(1, platform, False, **parts)[0], atol=1e-5)


@pytest.mark.parametrize(
    ("order", "platform", "parts", "reason"),
    [
        (2, "tpu", {}, "second derivatives"),
        (1, "tpu", {"rate": jnp.float32(0.2)}, "attention_dropout=never"),
        (1, "cpu", {}, "CPU"),
    ],
)
def test_where_it_cannot_serve_it_says_so_once(order, platform, parts, reason):
    values, _, log = derivative(order, platform, True, **parts)
    assert log.count(reason) == log.count("\n") == 1
    np.testing.assert_allclose(values, derivative(order, platform, False, **parts)[0], atol=1e-5, rtol=1e-4)
