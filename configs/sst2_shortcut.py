"""A bag of embeddings on SST-2 with a planted marker."""

from ml_collections import ConfigDict

from robust_jax import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.data.name = "sst2_shortcut"
    config.steps = 1000
    config.batch_size = 256
    config.eval_every = 50
    config.optimizer.learning_rate = 3e-3
    config.sweep.methods = ("erm", "balanced_erm", "group_dro", "irm", "vrex", "fish", "idgm")
    return config
