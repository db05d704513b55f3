"""Your own files: set data.train, and maybe data.validation and data.test. Every other key is at its default."""

from ml_collections import ConfigDict

from robust_jax import default_config


def get_config() -> ConfigDict:
    return default_config()
