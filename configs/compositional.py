"""SCAN, COGS and CFQ x methods x seeds, with full-size Transformers. It is meant for an accelerator."""

from ml_collections import ConfigDict

from robust_jax import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.sweep.configs = ("csordas:scan:addprim_jump", "csordas:cogs", "csordas:cfq:mcd1")
    config.sweep.methods = ("erm", "group_dro", "irm", "fish", "geca", "lexicon_swap")
    return config
