"""A small relative universal Transformer on SCAN's length split, as scan_length:CUTOFF."""

from ml_collections import ConfigDict
from robust_jax.configs import _recipes


def get_config(cutoff: str = "22") -> ConfigDict:
    config = _recipes.relative_universal(_recipes.laptop(f"scan:length_{cutoff}", steps=8000))
    config.model.update(name="transformer", layers=3, norm="post")
    config.optimizer.learning_rate = 2e-3
    return config
