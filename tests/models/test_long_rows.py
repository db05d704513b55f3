"""Attention in blocks gives what it does whole, in memory that grows with the length."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from robust_jax.core import platforms
from robust_jax.core.rng import DropoutRng
from robust_jax.core.types import Tokens
from robust_jax.models import attention
from robust_jax.models.stack import Stack
from robust_jax.models.transformer_config import TransformerConfig

_BUCKETS = {"buckets": 8, "farthest": 16}


def loss_of(length, **parts):
    """A new function of the weights, for two packed rows under dropout, and those weights' shapes."""
    segments = np.repeat([[0, 1], [2, -1]], [length // 3, length - length // 3], axis=1)
    tokens = Tokens(segments, np.tile(np.arange(length), (2, 1)), segments, np.zeros(3, int), np.ones(3, int), {})
    x = np.random.default_rng(0).normal(size=(2, length, 8)).astype(np.float32)
    stack, dropout_rng = Stack(TransformerConfig(8, 8, 2, 1, **parts)), DropoutRng(jnp.arange(3), jnp.float32(0.2))

    def loss(params):
        return (stack.apply(params, x, tokens, dropout_rng.per_token(tokens)) * x).mean()

    return loss, jax.eval_shape(stack.init, jax.random.key(0), x, tokens, DropoutRng())


def loss_and_gradients(length, **parts):
    loss, shapes = loss_of(length, **parts)
    return jax.jit(jax.value_and_grad(loss)), shapes


@pytest.mark.parametrize(
    "parts",
    [
        {"positions": "relative"},
        {"positions": "buckets", "causal": True, **_BUCKETS},
        {"positions": "disentangled", **_BUCKETS},
    ],
)
def test_blocks_change_nothing(parts, monkeypatch):
    function, shapes = loss_and_gradients(23, **parts)
    generator = np.random.default_rng(1)
    params = jax.tree.map(lambda one: generator.normal(size=one.shape).astype(np.float32), shapes)
    whole = function(params)
    monkeypatch.setattr(attention, "_CPU_BLOCKS", attention._Blocks(0, 0, (5, 5)))
    in_blocks = loss_and_gradients(23, **parts)[0](params)
    for ours, expected in zip(jax.tree.leaves(in_blocks), jax.tree.leaves(whole), strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-5)


def test_memory_is_far_below_that_of_all_scores():
    function, shapes = loss_and_gradients(4096)
    all_scores = 2 * 2 * 4096**2 * 4
    assert function.lower(shapes).compile().memory_analysis().temp_size_in_bytes < all_scores / 2


@pytest.mark.parametrize(("platform", "length", "blocks"), [("cpu", 1024, 4), ("tpu", 1024, 1), ("gpu", 4096, 4)])
def test_accelerators_get_larger_blocks(platform, length, blocks):
    with platforms.tracing_for(platforms.Target(platform)):
        function, shapes = loss_and_gradients(length)
        lengths = re.findall(r"\blength=(\d+)", str(function.trace(shapes).jaxpr))
    assert {*map(int, lengths or [1])} == {blocks}


def test_an_accelerator_keeps_no_scores_of_long_rows_for_the_backward_pass():
    with platforms.tracing_for(platforms.Target("gpu")), platforms.computing("bfloat16", "highest", 1):
        loss, shapes = loss_of(512)
        kept = jax.eval_shape(lambda params: jax.vjp(loss, params)[1], shapes)
    assert 512 * 8 < max(one.size for one in jax.tree.leaves(kept)) < 512**2


def test_deberta_s_scores_need_no_gather():
    function, shapes = loss_and_gradients(23, positions="disentangled", **_BUCKETS)
    text = str(function.trace(shapes).jaxpr)
    assert "dot_general" in text
    assert not re.search(r"f32\S* = (gather|scatter)", text)
