"""Leave-one-domain-out sentiment: trains on 15 domains and tests on the other, as sentiment_domains:DOMAIN."""

from ml_collections import ConfigDict
from robust_jax.configs import _recipes


def get_config(domain: str = "MR") -> ConfigDict:
    config = _recipes.classifier("fdu_mtl", "bag", steps=800)
    config.batch_size = 60
    config.data.update(test_environment=domain, validation_fraction=0.1)
    config.model.max_length = 256
    config.sweep.update(methods=("erm", "balanced_erm", "group_dro", "irm", "fish", "coral"), selection=("validation",))
    return config
