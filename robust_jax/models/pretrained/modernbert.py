"""Implements ModernBERT (Warner et al. 2024): rotary positions, gated layers, and a sliding window in most of them."""

from typing import Any

import flax.linen as nn

from robust_jax.core.rng import DropoutRng
from robust_jax.core.types import Features, Hidden, Tokens
from robust_jax.models import pooling
from robust_jax.models.pretrained import names, tuning
from robust_jax.models.pretrained.heads import PublishedHead
from robust_jax.models.pretrained.rotary_scaling import rotary_of
from robust_jax.models.pretrained.trunk import Trunk
from robust_jax.models.settings import ModelSettings
from robust_jax.models.stack import Kept, Stack
from robust_jax.models.transformer_config import ACTIVATIONS, TransformerConfig

_LAYER = {
    **dict.fromkeys(("attention/query", "attention/key", "attention/value"), "attn.Wqkv"),
    **{"attention/output": "attn.Wo", "attention_norm": "attn_norm", "feed_norm": "mlp_norm"},
    **{"up": "mlp.Wi", "gate": "mlp.Wi", "down": "mlp.Wo"},
}


class ModernBert(Trunk):
    pools_mean: bool = False
    pooler_bias: bool = False
    pooler_activation: str = "gelu"

    @nn.nowrap
    def states(self, tokens: Tokens, dropout_rng: DropoutRng, keep: Kept = None) -> Hidden:
        x = self.config.normalization("norm")(self.exposed(self.word_table()(tokens.ids), tokens))
        self.note("layer", x)
        return Stack(self.config, name="stack")(dropout_rng.drop(x, 0), tokens, dropout_rng, keep=keep)

    @nn.nowrap
    def for_head(self, tokens: Tokens, dropout_rng: DropoutRng) -> Features | Hidden:
        x = self.states(tokens, dropout_rng, None if self.per_token or self.pools_mean else tokens.starts)
        x = pooling.mean(x, tokens) if self.pools_mean and not self.per_token else x
        x = ACTIVATIONS[self.pooler_activation](self.pooler(self.pooler_bias)(x))
        return self.config.normalization("pooler_norm")(x)


def encoder(config: dict[str, Any], settings: ModelSettings, per_token: bool) -> ModernBert:
    width, heads = config["hidden_size"], config["num_attention_heads"]
    local, whole = (
        rotary_of(config["rope_parameters"][kind], width // heads) for kind in ("sliding_attention", "full_attention")
    )
    transformer = TransformerConfig(
        width,
        config["intermediate_size"],
        heads,
        config["num_hidden_layers"],
        positions="rotary",
        rotary=local,
        window=config["local_attention"] // 2 + 1,
        global_layers=tuple(depth for depth, kind in enumerate(config["layer_types"]) if kind == "full_attention"),
        global_rotary=whole,
        norm_bias=config["norm_bias"],
        normed_input=True,
        epsilon=config["norm_eps"],
        activation=config["hidden_activation"],
        gated=True,
        unbiased=("attention", "output") * (not config["attention_bias"]) + ("feed",) * (not config["mlp_bias"]),
        inner_dropout=False,
    )
    return ModernBert(
        settings,
        config["vocab_size"],
        per_token,
        tuning.tuned(transformer, settings),
        context=config["max_position_embeddings"],
        pools_mean=config["classifier_pooling"] == "mean",
        pooler_bias=config["classifier_bias"],
        pooler_activation=config["classifier_activation"],
    )


def weight_names(config: dict[str, Any], head: PublishedHead) -> names.Names:
    modules = names.of_layers(config["num_hidden_layers"], "model.layers", _LAYER)
    del modules["encoder/stack/layers_0/attention_norm"]
    modules |= {"encoder/norm": "model.embeddings.norm", "encoder/stack/final_norm": "model.final_norm"}
    modules |= {"encoder/pooler": "head.dense", "encoder/pooler_norm": "head.norm", "head": "classifier"}
    return {"encoder/words/embedding": "model.embeddings.tok_embeddings.weight"} | names.of_modules(modules)
