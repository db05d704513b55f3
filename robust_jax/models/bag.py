"""A bag of embeddings with one hidden layer."""

import flax.linen as nn

from robust_jax.models import pooling
from robust_jax.models.encoder import Encoder, by_text, compare_texts
from robust_jax.rng import Noise
from robust_jax.types import Array, Tokens


class Bag(Encoder):
    layout = "flat"
    max_length = 1_000_000

    @nn.compact
    def __call__(self, tokens: Tokens, noise: Noise) -> Array:
        settings = self.settings
        pooled = compare_texts(pooling.mean(self.embedded(tokens), by_text(tokens)), tokens)
        noise = noise.per_sequence(tokens)
        return nn.relu(nn.Dense(settings.feed_forward, dtype=settings.dtype, name="hidden")(noise.drop(pooled, 0)))
