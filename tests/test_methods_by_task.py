"""Every method on every task trains, or is refused in a sentence."""

import helpers
import numpy as np
import pytest

from robust_jax import UserError
from robust_jax.config.methods import METHODS
from robust_jax.tasks.base import KINDS

LABELS_ONLY = {"adversary", "dfr", "contrastive", "aflite", "z_balance", "counterfactual"}
NOT_FOR_UNITS = {"fishr", "mixup", "rationales", "word_swap"}
WITH_BIAS = {"product_of_experts", "learned_mixin", "reweight", "confidence_regularization"}
RECOMBINING = {"geca", "lexicon_swap"}
NEED_CLASSES = {"spectral_decoupling", "jtt", "lff", "focal", "forgettables", "data_map"}
REFUSED = {
    "classification": RECOMBINING,
    "regression": RECOMBINING | LABELS_ONLY | WITH_BIAS | NEED_CLASSES,
    "span": RECOMBINING | LABELS_ONLY | NOT_FOR_UNITS,
    "choice": RECOMBINING | LABELS_ONLY | NOT_FOR_UNITS,
    "seq2seq": LABELS_ONLY | NOT_FOR_UNITS | WITH_BIAS | {"eda"},
}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", KINDS)
def test_it_trains_or_is_refused(kind, method, tmp_path):
    config = {**helpers.SGD, **helpers.for_method(method, tmp_path, kind)}
    if method in REFUSED[kind]:
        with pytest.raises(UserError, match=rf"^\w+ is for [\w ]+, and {kind}.csv is for {kind}\.$"):
            helpers.trained(config)
    else:
        before, after = helpers.trained(config)
        assert np.isfinite(after).all()
        assert (before != after).any()
