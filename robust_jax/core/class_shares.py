"""Estimates the classes' shares among unlabelled rows, from a classifier's outputs on them.

Both estimators assume that only the shares have changed, and mislead where the texts of each class have changed too.
"""

from collections.abc import Callable

import numpy as np
import scipy

_MOST_ROUNDS, _TOLERANCE = 1000, 1e-8
_PULL = 0.1  # towards the logits as they are, so that a few rows that are all right do not make it certain


def calibrated(logits: np.ndarray, targets: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Fits a temperature and a bias for each class on held-out rows (Alexandari et al. 2020).

    It returns a function from logits [row, class] to probabilities.
    """
    logits, is_target = logits.astype(float), targets[:, None] == np.arange(logits.shape[1])

    def loss(fitted: np.ndarray) -> tuple[float, np.ndarray]:
        scaled = np.exp(fitted[0]) * logits
        log_p = scipy.special.log_softmax(scaled + fitted[1:], axis=1)
        errors = np.exp(log_p) - is_target
        gradient = np.array([(errors * scaled).sum(), *errors.sum(axis=0)]) + _PULL * fitted
        return float(-log_p[is_target].sum() + _PULL * fitted @ fitted / 2), gradient

    bounds = [(-5, 5), *[(None, None)] * logits.shape[1]]
    fitted = scipy.optimize.minimize(loss, np.zeros(len(bounds)), jac=True, bounds=bounds).x
    return lambda others: scipy.special.softmax(np.exp(fitted[0]) * others.astype(float) + fitted[1:], axis=1)


def by_em(probabilities: np.ndarray, source_shares: np.ndarray) -> np.ndarray:
    """Returns the likeliest shares (Saerens et al. 2002). The probabilities are calibrated under `source_shares`."""
    ratios, shares = probabilities / np.maximum(source_shares, 1e-12), source_shares
    for _ in range(_MOST_ROUNDS):
        earlier, shares = shares, shares * (ratios.T @ (1 / (ratios @ shares))) / len(ratios)
        if np.abs(shares - earlier).max() < _TOLERANCE:
            break
    return shares


def by_confusion(predicted: np.ndarray, targets: np.ndarray, new_predicted: np.ndarray, classes: int) -> np.ndarray:
    """Returns the shares that would give the new rows' predictions, given held-out confusions (Lipton et al. 2018)."""
    joint = np.bincount(predicted * classes + targets, minlength=classes**2).reshape(classes, classes) / len(targets)
    weights = np.linalg.lstsq(joint, np.bincount(new_predicted, minlength=classes) / len(new_predicted))[0]
    shares = np.maximum(weights, 0) * joint.sum(axis=0)
    return np.asarray(shares / shares.sum() if shares.any() else joint.sum(axis=0))


def under(probabilities: np.ndarray, source_shares: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Returns probabilities that were calibrated under `source_shares`, as they are under other shares."""
    weighted = probabilities * shares / np.maximum(source_shares, 1e-12)
    return np.asarray(weighted / weighted.sum(axis=1, keepdims=True))
