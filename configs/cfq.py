"""A small baseline on a CFQ split, as cfq:SPLIT. It learns short targets, and is scored on the published ones."""

from ml_collections import ConfigDict
from robust_jax.configs import _recipes


def get_config(split: str = "mcd1") -> ConfigDict:
    config = _recipes.laptop(f"cfq:{split}", steps=3000)
    config.model.width = 96
    config.decode.short_form = "cfq"
    return config
