"""Extractive QA on SQuAD 1.1, as squad:MODEL."""

from ml_collections import ConfigDict
from robust_jax.configs import _recipes


def get_config(model: str = _recipes.SMALL_BERT) -> ConfigDict:
    return _recipes.classifier("squad", model, steps=3000)
