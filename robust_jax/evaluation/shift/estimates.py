"""Estimates a model's accuracy and the classes' shares on rows without labels. Neither has a guarantee."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from robust_jax.core import class_shares
from robust_jax.datasets.dataset import input_text
from robust_jax.evaluation import two_samples
from robust_jax.evaluation.predictor import Scores, right_answers

_FEWEST_TO_FIT, _MOST_CLASSES = 200, 50
_AS_GOOD = 0.08  # each has half of the rows, and loses some points by that


def thresholded_confidence(known: Scores, new: Scores) -> float:
    """Returns the share of new rows above the confidence at which that share is the accuracy on held-out rows.

    This is ATC (Garg et al. 2022). For a model that gives no confidence, it is the held-out accuracy.
    """
    right = right_answers(known.predictions)
    if "confidence" not in known.predictions:
        return float(right.mean())
    temperature = known.fit_temperature()
    before, after = known.confidence(temperature), new.confidence(temperature)
    threshold = np.quantile(before, 1 - right.mean())
    of_ties = np.clip((right.mean() - (before > threshold).mean()) / max((before == threshold).mean(), 1e-12), 0, 1)
    return float((after > threshold).mean() + of_ties * (after == threshold).mean())


def agreement(train: pd.DataFrame, held_out: pd.DataFrame, accuracy: float, new: Sequence[str]) -> float | None:
    """Returns how often two linear models, fitted on halves of `train`, agree on the new texts (Jiang et al. 2022).

    They can stand for a model of this held-out `accuracy` only if they are about as good. Otherwise it returns None.
    """
    from sklearn.feature_extraction.text import TfidfVectorizer  # slow to import
    from sklearn.linear_model import LogisticRegression

    halves, targets = (slice(0, None, 2), slice(1, None, 2)), train["label"].to_numpy()
    if len(train) < _FEWEST_TO_FIT or not all(1 < len({*targets[half]}) <= _MOST_CLASSES for half in halves):
        return None
    vectorizer = TfidfVectorizer(analyzer=lambda text: ["", *two_samples.as_words(text)], sublinear_tf=True)
    features = vectorizer.fit_transform(input_text(train))
    models = [LogisticRegression(C=10, tol=1e-3).fit(features[half], targets[half]) for half in halves]
    known, others = vectorizer.transform(input_text(held_out)), vectorizer.transform(new)
    if abs(np.mean([model.score(known, held_out["label"]) for model in models]) - accuracy) > _AS_GOOD:
        return None
    return float(np.mean(models[0].predict(others) == models[1].predict(others)))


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
