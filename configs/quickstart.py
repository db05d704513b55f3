"""Seven methods over three seeds on synthetic text with a shortcut. It needs no download."""

from ml_collections import ConfigDict

from robust_jax import load_config


def get_config() -> ConfigDict:
    config = load_config("shortcut")
    config.sweep.methods = ("erm", "balanced_erm", "group_dro", "irm", "vrex", "fish", "idgm")
    config.sweep.seeds = (0, 1, 2)
    return config
