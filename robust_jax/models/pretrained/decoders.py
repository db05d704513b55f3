"""Implements the decoder-only models: GPT-2, and Llama with its relatives Mistral and Qwen."""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp

from robust_jax.core.errors import UserError
from robust_jax.core.rng import DropoutRng
from robust_jax.core.types import Features, Hidden, TokenInts, Tokens
from robust_jax.models.pretrained import names, tuning
from robust_jax.models.pretrained.heads import PublishedHead
from robust_jax.models.pretrained.rotary_scaling import rotary_of
from robust_jax.models.pretrained.trunk import Trunk
from robust_jax.models.settings import ModelSettings
from robust_jax.models.stack import Kept, Stack
from robust_jax.models.transformer_config import TransformerConfig

_GPT2_LAYER = {
    **dict.fromkeys(("attention/query", "attention/key", "attention/value"), "attn.c_attn"),
    **{"attention/output": "attn.c_proj", "attention_norm": "ln_1", "feed_norm": "ln_2"},
    **{"up": "mlp.c_fc", "down": "mlp.c_proj"},
}
_LLAMA_LAYER = {
    **{f"attention/{part}": f"self_attn.{part[0]}_proj" for part in ("query", "key", "value", "output")},
    **{"attention_norm": "input_layernorm", "feed_norm": "post_attention_layernorm"},
    **{"up": "mlp.gate_proj", "gate": "mlp.up_proj", "down": "mlp.down_proj"},  # ours activates `up`
}
_HEAD_NORMS = {"attention/query_norm": "self_attn.q_norm", "attention/key_norm": "self_attn.k_norm"}


class CausalTrunk(Trunk):
    """Runs a decoder's layers. As a classifier it reads a sequence's last token."""

    @property
    def has_head_bias(self) -> bool:
        return self.is_frozen  # transformers' classifier has none, but the head on frozen features is our own

    def setup(self) -> None:
        self.words, self.stack = self.word_table(), Stack(self.config)
        if self.config.positions == "absolute":
            self.positions = nn.Embed(self.context, self.config.width)

    @nn.nowrap
    def placed(self, words: Hidden, at: TokenInts) -> Hidden:
        if self.config.positions != "absolute":
            return words
        return words + jnp.take(self.positions.embedding, at, axis=0, mode="clip")

    @nn.nowrap
    def states(self, tokens: Tokens, dropout_rng: DropoutRng, keep: Kept = None) -> Hidden:
        x = self.placed(self.exposed(self.words(tokens.ids), tokens), tokens.positions)
        return self.stack(dropout_rng.drop(x, 0), tokens, dropout_rng, keep=keep)

    @nn.nowrap
    def for_head(self, tokens: Tokens, dropout_rng: DropoutRng) -> Features:
        last = tokens.starts + jnp.maximum(tokens.lengths - 1, 0)
        return self.states(tokens, dropout_rng, last) * (tokens.lengths > 0)[:, None]


def trunk(config: dict[str, Any], settings: ModelSettings, per_token: bool = False) -> CausalTrunk:
    if per_token:
        raise UserError(f"{settings.name} reads only leftwards, so it cannot point at tokens. Use an encoder.")
    is_gpt2 = config["model_type"] == "gpt2"
    transformer = tuning.tuned((_gpt2 if is_gpt2 else _llama)(config), settings)
    context = config["n_positions" if is_gpt2 else "max_position_embeddings"]
    return CausalTrunk(settings, config["vocab_size"], False, transformer, context)


def _gpt2(config: dict[str, Any]) -> TransformerConfig:
    return TransformerConfig(
        config["n_embd"],
        config["n_inner"] or 4 * config["n_embd"],
        config["n_head"],
        config["n_layer"],
        causal=True,
        scale_scores=config["scale_attn_weights"],
        epsilon=config["layer_norm_epsilon"],
        activation=config["activation_function"],
        inner_dropout=False,
    )


def _llama(config: dict[str, Any]) -> TransformerConfig:
    family, width, heads = config["model_type"], config["hidden_size"], config["num_attention_heads"]
    channels, attention_bias = config.get("head_dim") or width // heads, config.get("attention_bias")
    biases = {
        "attention": attention_bias or family == "qwen2",
        "output": attention_bias,
        "feed": config.get("mlp_bias"),
    }
    return TransformerConfig(
        width,
        config["intermediate_size"],
        heads,
        config["num_hidden_layers"],
        causal=True,
        key_value_heads=config["num_key_value_heads"],
        head_size=channels,
        positions="rotary",
        rotary=rotary_of(config["rope_parameters"], channels),
        window=0 if family == "llama" else config["sliding_window"] or 0,
        global_layers=tuple(i for i, kind in enumerate(config.get("layer_types") or ()) if kind == "full_attention"),
        norm="rms",
        norm_heads=family == "qwen3",
        epsilon=config["rms_norm_eps"],
        activation=config["hidden_act"],
        gated=True,
        unbiased=tuple(part for part, has_bias in biases.items() if not has_bias),
        inner_dropout=False,
    )


def weight_names(config: dict[str, Any], head: PublishedHead) -> names.Names:
    if config["model_type"] == "gpt2":
        own = {"encoder/words/embedding": "transformer.wte", "encoder/positions/embedding": "transformer.wpe"}
        modules = names.of_layers(config["n_layer"], "transformer.h", _GPT2_LAYER)
        modules["encoder/stack/final_norm"] = "transformer.ln_f"
    else:
        own = {"encoder/words/embedding": "model.embed_tokens"}
        layer = _LLAMA_LAYER | (_HEAD_NORMS if config["model_type"] == "qwen3" else {})
        modules = names.of_layers(config["num_hidden_layers"], "model.layers", layer)
        modules["encoder/stack/final_norm"] = "model.norm"
    if head is not PublishedHead.LANGUAGE:
        own["head/kernel"] = "score"
    elif not config["tie_word_embeddings"]:
        own["output"] = "lm_head"
    return {ours: f"{its}.weight" for ours, its in own.items()} | names.of_modules(modules)
