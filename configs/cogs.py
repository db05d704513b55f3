"""The plain baseline on COGS, with its targets as published."""

from ml_collections import ConfigDict
from robust_jax.configs import _recipes


def get_config() -> ConfigDict:
    return _recipes.laptop("cogs", steps=1500)
