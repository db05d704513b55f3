"""Sequence to sequence on COGS: short targets, an induced lexicon, and pointers for word positions."""

from ml_collections import ConfigDict
from robust_jax.configs import _recipes


def get_config() -> ConfigDict:
    config = _recipes.laptop("cogs", steps=3000)
    config.model.update(width=96, output="lexicon", pointers=True, min_count=3, word_dropout=0.2)
    config.decode.short_form = "cogs"
    return config
