"""A graph parser with a COGS-specific printer. Its scores are not comparable with sequence to sequence."""

from ml_collections import ConfigDict
from robust_jax.configs import _recipes


def get_config() -> ConfigDict:
    config = _recipes.laptop("cogs", steps=1500)
    config.model.update(name="cogs_graph", min_count=3, word_dropout=0.2)
    config.optimizer.learning_rate = 5e-3
    return config
