"""IMDb reviews, tested on their counterfactual revisions. `method=counterfactual` trains on the revisions too."""

from ml_collections import ConfigDict
from robust_jax.configs import _recipes


def get_config(model: str = "bag") -> ConfigDict:
    config = _recipes.classifier("cad", model, steps=600)
    config.sweep.methods = ("erm", "counterfactual")
    return config
