"""Scores the trivial and the linear baseline of a leaderboard's column."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from tf_idf import bradley_terry, tf_idf_inputs

Splits = dict[str, pd.DataFrame]
Right = dict[str, dict[str, Any]]  # by baseline and by split, whether each row is right


def floors(keys: dict[str, Any]) -> dict[str, dict[str, float]]:
    from robust_jax.config import schema
    from robust_jax.datasets import loading
    from robust_jax.datasets.grouping import Grouping

    dataset = loading.load_dataset(schema.data_settings_of(keys))
    splits, grouping = dict(dataset.splits), Grouping(dataset.groups, dataset.splits["train"])
    scores: dict[str, dict[str, float]] = {}
    for name, by_split in (_of_preferences if dataset.schema.name == "preference" else _of_labels)(splits).items():
        for split in sorted(splits.keys() - {"train"}):
            right = pd.Series(np.asarray(by_split[split], float), splits[split].index)
            scores.setdefault(name, {})[f"{split}/accuracy"] = right.mean()
            if (groups := grouping.names(splits[split])) is not None:
                scores[name][f"{split}/worst_group_accuracy"] = right.groupby(groups).mean().min()
    return scores


def _of_labels(splits: Splits) -> Right:
    """Scores the majority class, and logistic regression with the better of two strengths on validation rows."""
    from robust_jax.readers import features

    if features.has_features(splits["train"]):
        inputs = {name: features.vectors_of(table["pixels"]) for name, table in splits.items()}
    else:
        inputs = tf_idf_inputs(splits)
    labels = {name: table["label"] for name, table in splits.items()}
    fits = (LogisticRegression(C=c, max_iter=300).fit(inputs["train"], labels["train"]) for c in (1, 10))
    linear = max(fits, key=lambda one: one.score(inputs["validation"], labels["validation"]))
    return {
        "trivial": {name: own == labels["train"].mode()[0] for name, own in labels.items()},
        "linear": {name: own == linear.predict(inputs[name]) for name, own in labels.items()},
    }


def _of_preferences(splits: Splits) -> Right:
    """Scores the longer answer or the shorter, whichever wins more often in training, and a linear reward."""
    from robust_jax.readers.preferences import LONGER

    commonest, linear = splits["train"][LONGER].mode()[0], bradley_terry(splits["train"])
    return {
        "trivial": {name: table[LONGER] == commonest for name, table in splits.items()},
        "linear": {name: linear(table) for name, table in splits.items()},
    }
