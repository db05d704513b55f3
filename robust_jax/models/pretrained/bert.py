"""BERT, DistilBERT and RoBERTa: one network, and three ways to name its weights."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from robust_jax.core.errors import UserError
from robust_jax.core.rng import DropoutRng
from robust_jax.core.types import Features, Hidden, Tokens
from robust_jax.models import pooling
from robust_jax.models.encoder import Encoder, by_text, pair_features, perturbed
from robust_jax.models.pretrained import tuning
from robust_jax.models.pretrained.heads import PublishedHead
from robust_jax.models.products import dense_product
from robust_jax.models.settings import ModelSettings
from robust_jax.models.stack import Stack
from robust_jax.models.transformer_config import TransformerConfig

_LAYER = ("attention/query", "attention/key", "attention/value", "attention/output", "attention_norm")
_FEED = ("up", "down", "feed_norm")
_BERT_LAYER = (
    *("attention.self.query", "attention.self.key", "attention.self.value", "attention.output.dense"),
    *("attention.output.LayerNorm", "intermediate.dense", "output.dense", "output.LayerNorm"),
)
_DISTILBERT_LAYER = (
    *("attention.q_lin", "attention.k_lin", "attention.v_lin", "attention.out_lin"),
    *("sa_layer_norm", "ffn.lin1", "ffn.lin2", "output_layer_norm"),
)


class Bert(Encoder):
    config: TransformerConfig = TransformerConfig(0, 0, 0, 0)
    positions: int = 512
    first_position: int = 0
    types: int = 0
    relu_pooler: bool = False

    reads_tokens = True

    @property
    def embedding_width(self) -> int:
        return self.config.width

    @nn.compact
    def __call__(self, tokens: Tokens, dropout_rng: DropoutRng) -> Features | Hidden:
        width = self.config.width
        words = tuning.Words(self.vocabulary_size, width, tuning.size_of(self.settings, "prompt"), name="words")
        x = perturbed(words(tokens.ids), tokens)
        x += nn.Embed(self.positions, width, name="positions")(tokens.positions + self.first_position)
        if self.types:
            types = jnp.minimum(tokens.extras.get("types", jnp.zeros_like(tokens.ids)), self.types - 1)
            x += nn.one_hot(types, self.types) @ nn.Embed(self.types, width, name="types").embedding
        dropout_rng = dropout_rng.per_token(tokens)
        x = dropout_rng.drop(self.config.normalization("norm")(x), 0)
        x = Stack(self.config, name="stack")(x, tokens, dropout_rng, keep=None if self.per_token else tokens.starts)
        if self.per_token:
            return x
        # Where the published weights have no pooler, it starts by passing the features on.
        pooled = nn.Dense(width, kernel_init=lambda key, shape, dtype: jnp.eye(width, dtype=dtype), name="pooler")(x)
        return nn.relu(pooled) if self.relu_pooler else jnp.tanh(pooled)


class FrozenBert(Bert):
    """For `model.tuning=head`: the mean of the tokens' states, standardised, and one trained hidden layer beside it.

    Tokens with the extra `features` stand for whole sequences, whose means were computed before.
    """

    @nn.compact
    def __call__(self, tokens: Tokens, dropout_rng: DropoutRng, only_means: bool = False) -> Features:
        if only_means:
            return self.means(tokens)
        if "features" not in tokens.extras:
            features = self.means(tokens)
        elif tokens.extras.keys() == {"features"}:
            features = pooling.first(tokens.extras["features"], tokens)
        else:
            raise UserError(
                "This method changes tokens. For model.tuning=head, its class must set reads_tokens = True."
            )
        if features.shape[1] > self.config.width:
            features = pair_features(*jnp.split(features, 2, axis=-1))
        dropped = dropout_rng.per_sequence(tokens).drop(features, 0)
        hidden = nn.Dense(self.settings.feed_forward, dot_general=dense_product, name="head_hidden")(dropped)
        return jnp.concatenate([features, nn.relu(hidden)], axis=-1)

    @nn.nowrap
    def means(self, tokens: Tokens) -> Features:
        """A pair is read together, and has a mean for each text."""
        means = pooling.mean(Bert.__call__(self, tokens, DropoutRng()), by_text(tokens))
        return jax.nn.standardize(means).reshape(len(tokens.starts), -1)


def encoder(config: dict[str, Any], settings: ModelSettings, per_token: bool) -> Bert:
    family = config["model_type"]
    if config.get("position_embedding_type", "absolute") != "absolute" or config.get("is_decoder"):
        raise UserError(f"{settings.name} is a decoder or has relative positions; this {family} is not supported.")
    if family == "distilbert":
        keys = ("dim", "hidden_dim", "n_heads", "n_layers", "activation")
    else:
        keys = ("hidden_size", "intermediate_size", "num_attention_heads", "num_hidden_layers", "hidden_act")
    width, hidden, heads, layers, activation = (config[key] for key in keys)
    epsilon = config.get("layer_norm_eps", 1e-12)
    transformer = TransformerConfig(
        width, hidden, heads, layers, norm_first=False, activation=activation, inner_dropout=False, epsilon=epsilon
    )
    if per_token and settings.tuning == "head":
        raise UserError("model.tuning=head keeps one vector for each text, which cannot point at tokens. Try lora.")
    return (FrozenBert if settings.tuning == "head" else Bert)(
        settings,
        config["vocab_size"],
        per_token or settings.tuning == "head",
        tuning.tuned(transformer, settings),
        positions=config["max_position_embeddings"],
        first_position=config["pad_token_id"] + 1 if family == "roberta" else 0,
        types=0 if family == "distilbert" else config["type_vocab_size"],
        relu_pooler=family == "distilbert",
    )


def weight_names(config: dict[str, Any], head: PublishedHead) -> dict[str, str]:
    """For each of our weights, transformers' name in its model with that head."""
    family = config["model_type"]
    distilled = family == "distilbert"
    tables = {"words": "word", "positions": "position"} | ({} if distilled else {"types": "token_type"})
    names = {
        f"encoder/{ours}/embedding": f"{family}.embeddings.{its}_embeddings.weight" for ours, its in tables.items()
    }
    modules = {"encoder/norm": f"{family}.embeddings.LayerNorm"}
    for depth in range(config["n_layers" if distilled else "num_hidden_layers"]):
        layer = f"{family}.{'transformer' if distilled else 'encoder'}.layer.{depth}"
        for ours, its in zip((*_LAYER, *_FEED), _DISTILBERT_LAYER if distilled else _BERT_LAYER, strict=True):
            modules[f"encoder/stack/layers_{depth}/{ours}"] = f"{layer}.{its}"
    if head is PublishedHead.SPAN:
        modules["head"] = "qa_outputs"
    elif family == "roberta" and head is not PublishedHead.CHOICE:
        modules |= {"encoder/pooler": "classifier.dense", "head": "classifier.out_proj"}
    else:
        modules |= {"encoder/pooler": "pre_classifier" if distilled else f"{family}.pooler.dense", "head": "classifier"}
    for ours, its in modules.items():
        names |= {
            f"{ours}/{'scale' if ours.endswith('norm') else 'kernel'}": f"{its}.weight",
            f"{ours}/bias": f"{its}.bias",
        }
    return names
