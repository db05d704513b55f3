"""Implements an encoder's head for masked words, and loads its published weights."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np

from robust_jax.core.errors import UserError
from robust_jax.core.rng import DropoutRng
from robust_jax.core.types import Batch, Outputs, widened
from robust_jax.models import pooling
from robust_jax.models.pretrained.hub import Published
from robust_jax.models.pretrained.trunk import Trunk
from robust_jax.models.pretrained.weights import by_bare_name
from robust_jax.models.transformer_config import ACTIVATIONS

_ROBERTA = ("lm_head.dense", "lm_head.layer_norm", "lm_head.bias")
_NAMES = {  # of the dense layer, its norm, and the words' biases
    "bert": ("cls.predictions.transform.dense", "cls.predictions.transform.LayerNorm", "cls.predictions.bias"),
    "distilbert": ("vocab_transform", "vocab_layer_norm", "vocab_projector.bias"),
    "roberta": _ROBERTA,
    "xlm-roberta": _ROBERTA,
}


class MaskedWords(nn.Module):
    """Predicts a unit for each of an example's `places`. One whose label is -1 is padding."""

    encoder: Trunk

    @nn.compact
    def __call__(self, batch: Batch, dropout_rng: DropoutRng) -> Outputs:
        tokens, config, is_masked = batch.inputs, self.encoder.config, batch.labels >= 0
        states = widened(self.encoder(tokens, dropout_rng.fold(0)))
        x = pooling.flat(states)[(tokens.starts[:, None] + batch.columns["places"]).ravel()]
        x = ACTIVATIONS[config.activation](nn.Dense(config.width, name="head")(x))
        x = nn.LayerNorm(config.epsilon, name="head_norm")(x)
        table = widened(self.encoder.variables["params"]["words"]["embedding"])
        logits = x @ table.T + self.param("head_words", nn.initializers.zeros, (len(table),))
        weights = is_masked / jnp.maximum(is_masked.sum(axis=1, keepdims=True), 1)
        owners = jnp.repeat(jnp.arange(len(is_masked)), is_masked.shape[1])
        targets = jnp.maximum(batch.labels, 0).ravel()
        return Outputs(logits, targets, owners, weights.ravel(), pooling.mean(states, tokens))


def head_weights(published: Published, name: str) -> dict[str, np.ndarray]:
    stored = by_bare_name(published)
    dense, norm, biases = _NAMES.get(published.config["model_type"], ("", "", ""))
    if f"{dense}.weight" not in stored or not published.config.get("tie_word_embeddings", True):
        raise UserError(
            f"{name} has no tied head for masked words. Use a BERT, DistilBERT, RoBERTa or XLM-R as pretrained."
        )
    named = {"head/bias": f"{dense}.bias", "head_norm/scale": f"{norm}.weight", "head_norm/bias": f"{norm}.bias"}
    named["head_words"] = tied if (tied := biases.replace(".bias", ".decoder.bias")) in stored else biases
    if lacking := [its for its in named.values() if its not in stored]:
        raise UserError(f"The weights of {name} lack {lacking[0]}, which its head for masked words calls for.")
    weights = {ours: stored[its] for ours, its in named.items()}
    weights["head/kernel"] = stored[f"{dense}.weight"].T
    return {path: np.asarray(x, np.float32) for path, x in weights.items()}
