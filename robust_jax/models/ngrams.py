"""Sums embeddings of words, bigrams and stems with TF-IDF weights. It is the default for labels, scores and choices."""

import flax.linen as nn
import jax.numpy as jnp

from robust_jax.core.rng import DropoutRng
from robust_jax.core.types import Features, Tokens
from robust_jax.input_pipeline.terms import KINDS
from robust_jax.models import pooling, rows
from robust_jax.models.encoder import Encoder, by_text
from robust_jax.models.products import Dense
from robust_jax.models.weights import QuickWeights

_BIGRAM_SCALE = 0.7  # they are rarer than words, and Adam moves every term as far
_FIRST_TEXT_SCALE = 0.3  # a premise or a passage is long and shared by rows, so its words are easily memorised


class Ngrams(QuickWeights, Encoder):
    """Gives the head the weighted sum directly, as in a linear model, and through a hidden layer beside that.

    For a pair, measures of the two texts' overlap are added to it.
    """

    layout = "flat"
    max_length = 2**16
    reads_terms = True
    table, lookups = "embedding", tuple(f"{kind}_terms" for kind in KINDS)

    @nn.compact
    def __call__(self, tokens: Tokens, dropout_rng: DropoutRng) -> Features:
        settings, extras = self.settings, tokens.extras
        # Near zero, so that a term that training barely saw adds no noise.
        table = self.param("embedding", nn.initializers.normal(1e-3), (self.vocabulary_size, settings.width))
        weights = jnp.stack([extras[f"{kind}_weights"] for kind in KINDS], axis=-1)
        if "types" in extras:
            weights *= jnp.where(extras["types"] == 0, _FIRST_TEXT_SCALE, 1)[..., None]
        weights = dropout_rng.per_token(tokens).drop(weights, 1)
        terms = jnp.stack([extras[name] for name in self.lookups], axis=-1)
        weights *= jnp.array([1, _BIGRAM_SCALE, 1])
        if self.is_probed(tokens):
            if "delta" in extras:  # it shifts a word's embedding, and so has the word's weight
                tokens = tokens.replace(extras={**extras, "delta": extras["delta"] * weights[..., :1]})
            embedded = (rows.take(table, terms) * weights[..., None]).sum(axis=-2)
            summed = pooling.total(self.exposed(embedded, tokens), tokens)
        else:
            summed = pooling.total_of_terms(table, terms, weights, tokens)
        if "types" in extras:
            summed += nn.Dense(settings.width, kernel_init=nn.initializers.zeros, name="overlap")(_overlap(tokens))
        hidden = nn.relu(Dense(settings.feed_forward, name="hidden")(summed))
        return jnp.concatenate([summed, hidden], axis=-1)


def _overlap(tokens: Tokens) -> Features:
    """Measures, by text and kind of term, how many the other text has and lacks, and its share by count and weight.

    They are shifted and scaled to about the mean 0 and the deviation 1 on sentence pairs.
    """
    shared = jnp.stack([tokens.extras[f"{kind}_shared"] for kind in KINDS], axis=-1)
    squares = jnp.stack([tokens.extras[f"{kind}_weights"] for kind in KINDS], axis=-1) ** 2
    having, lacking, having_weight, all_weight = (
        pooling.total(values, by_text(tokens)) for values in (shared, 1 - shared, shared * squares, squares)
    )
    shares = having / jnp.maximum(having + lacking, 1), having_weight / jnp.maximum(all_weight, 1e-6)
    measures = [jnp.log1p(having) - 1, jnp.log1p(lacking) - 1.5, *(3 * (share - 0.3) for share in shares)]
    return jnp.concatenate(measures, axis=-1).reshape(len(tokens.starts), -1)
