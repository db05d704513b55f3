"""Estimates a model's accuracy and the classes' shares on rows without labels. Neither has a guarantee."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from robust_jax.core import class_shares
from robust_jax.evaluation.predictor import Scores, right_answers


def accuracy(known: Scores, new: Scores) -> dict[str, float]:
    """Returns the estimate of each method that the model's outputs allow, from its scores on held-out rows."""
    right = right_answers(known.predictions)
    if "confidence" not in known.predictions:
        return {"accuracy on the reference rows": float(right.mean())}
    temperature = known.fit_temperature()
    before, after = known.confidence(temperature), new.confidence(temperature)
    # Between the confidences on either side, so that the share above it is the accuracy even where rows tie.
    threshold = np.quantile(before, 1 - right.mean())
    ties = (right.mean() - (before > threshold).mean()) / max((before == threshold).mean(), 1e-12)
    return {
        "thresholded confidence": float((after > threshold).mean() + np.clip(ties, 0, 1) * (after == threshold).mean()),
        "difference of confidences": float(np.clip(right.mean() - before.mean() + after.mean(), 0, 1)),
    }


def shares(labels: Sequence[str], known: Scores, new: Scores) -> tuple[np.ndarray, np.ndarray]:
    """Returns the classes' shares if nothing else has changed, and the shares that the model itself gives them."""
    places = pd.Index(labels)
    targets = places.get_indexer(pd.Index(known.predictions["target"]))
    predicted, new_predicted = (places.get_indexer(pd.Index(one.predictions["prediction"])) for one in (known, new))
    counted = np.bincount(new_predicted, minlength=len(labels)) / len(new_predicted)
    if targets.min() < 0 or predicted.min() < 0:  # such as two-way labels for a three-way model
        return counted, counted
    if known.logits is None or new.logits is None:
        return class_shares.by_confusion(predicted, targets, new_predicted, len(labels)), counted
    probabilities = class_shares.calibrated(known.logits[:, 0], targets)(new.logits[:, 0])
    source = (np.bincount(targets, minlength=len(labels)) + 0.1) / (len(targets) + 0.1 * len(labels))
    return class_shares.by_em(probabilities, source), probabilities.mean(axis=0)
