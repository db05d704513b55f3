"""A decoder-only model is a configuration of the one Transformer layer."""

import helpers
import jax
import jax.numpy as jnp
import numpy as np

from robust_jax.core.rng import DropoutRng
from robust_jax.core.types import Tokens
from robust_jax.models.attention import empty_cache
from robust_jax.models.stack import Stack
from robust_jax.models.transformer_config import TransformerConfig

LLAMA = TransformerConfig(
    width=16,
    hidden=24,
    heads=4,
    layers=2,
    causal=True,
    key_value_heads=2,
    positions="rotary",
    rotary_base=100.0,
    norm="rms",
    activation="silu",
    gated=True,
    use_bias=False,
)
EMBEDDINGS = np.random.default_rng(0).normal(size=(1, 7, 16)).astype(np.float32)


def packed(*lengths):
    """Sequences side by side in one row."""
    segments = np.repeat(np.arange(len(lengths)), lengths)[None]
    positions = np.concatenate([np.arange(length) for length in lengths])[None]
    return Tokens(0 * segments, positions, segments, np.cumsum([0, *lengths[:-1]]), np.array(lengths), {})


def test_it_is_llama_for_each_packed_sequence():
    torch = helpers.needed("torch")
    import transformers

    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 24, "num_attention_heads": 4, "num_hidden_layers": 2}
    config = transformers.LlamaConfig(**sizes, num_key_value_heads=2, rms_norm_eps=1e-5, rope_theta=100.0, vocab_size=3)
    theirs = transformers.LlamaModel(config).requires_grad_(False)
    for weight in theirs.parameters():
        weight.add_(0.3 * torch.randn_like(weight))

    def dense(modules):
        return {name: {"kernel": module.weight.numpy().T} for name, module in modules.items()}

    params = {"final_norm": {"scale": theirs.norm.weight.numpy()}}
    for depth, layer in enumerate(theirs.layers):
        own, mlp = layer.self_attn, layer.mlp
        params[f"layers_{depth}"] = {
            "attention": dense({"query": own.q_proj, "key": own.k_proj, "value": own.v_proj, "output": own.o_proj}),
            "attention_norm": {"scale": layer.input_layernorm.weight.numpy()},
            "feed_norm": {"scale": layer.post_attention_layernorm.weight.numpy()},
            **dense({"up": mlp.gate_proj, "gate": mlp.up_proj, "down": mlp.down_proj}),
        }
    ours = Stack(LLAMA).apply({"params": params}, EMBEDDINGS, packed(4, 3), DropoutRng())
    each = [theirs(inputs_embeds=part).last_hidden_state for part in torch.tensor(EMBEDDINGS).split([4, 3], dim=1)]
    np.testing.assert_allclose(ours, torch.cat(each, dim=1), atol=1e-4)


def test_decoding_with_a_cache_gives_what_one_pass_gives():
    stack = Stack(LLAMA)
    whole, variables = stack.init_with_output(jax.random.key(0), EMBEDDINGS, packed(7), DropoutRng())
    cache = empty_cache(LLAMA, 1, 7)
    assert cache[0].keys.shape == (1, 2, 7, 4)
    for position in range(7):
        token = EMBEDDINGS[:, position, None]
        hidden, cache = stack.apply(
            {"params": variables["params"]}, token, jnp.array(position), None, cache, method="step"
        )
        np.testing.assert_allclose(hidden[:, 0], whole[:, position], atol=1e-5)
