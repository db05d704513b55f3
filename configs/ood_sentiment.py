"""Hendrycks et al.'s (2020) sentiment shift, from SST-2 to IMDb reviews, as ood_sentiment:MODEL."""

from ml_collections import ConfigDict
from robust_jax.configs import _recipes


def get_config(model: str = _recipes.SMALL_BERT) -> ConfigDict:
    config = _recipes.classifier("sst2", model, steps=3000)
    config.data.tests = ("imdb",)
    config.model.max_length = 512
    return config
