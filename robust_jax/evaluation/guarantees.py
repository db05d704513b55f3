"""Thresholds that keep a promise on rows like those that they were fitted on: conformal sets, and a bound on risk."""

import math

import numpy as np
import scipy

FAILURE = 0.1  # the chance, over the calibration rows, that the true risk is above the bound

_START = 0.2  # the share of the rows that the strictest threshold answers


def rows_for_sets(coverage: float) -> int:
    return math.ceil(coverage / (1 - coverage) - 1e-9)


def conformal_threshold(scores: np.ndarray, coverage: float) -> float:
    """Returns the score up to which a label joins a set, from the scores of the right labels (Vovk et al. 2005)."""
    rank = math.ceil((len(scores) + 1) * coverage - 1e-9)
    return float(np.sort(scores)[rank - 1]) if rank <= len(scores) else math.inf


def nonconformity(logits: np.ndarray) -> np.ndarray:
    """Returns each class's log odds against it. They rank as 1 - p does, and do not round to ties near certainty."""
    logits = logits.astype(float) - logits.max(axis=1, keepdims=True)
    powers, is_top = np.exp(logits), np.arange(logits.shape[1]) == logits.argmax(axis=1)[:, None]
    rest = np.where(is_top, 0, powers).sum(axis=1, keepdims=True)
    return np.asarray(np.log(np.maximum(np.where(is_top, rest, 1 + rest - powers), 1e-300)) - logits)


def rows_for_risk(risk: float) -> int:
    """Returns the fewest rows that can show a risk to be under this bound, which they do if all are right."""
    return math.ceil(math.log(FAILURE) / math.log1p(-risk))


def risk_threshold(confidence: np.ndarray, right: np.ndarray, risk: float) -> float:
    """Returns the lowest confidence that Learn-then-Test certifies (Angelopoulos et al. 2021), or else infinity.

    It tests thresholds from strict to loose, and stops at the first that fails. Each is where the test first allows one
    more error, since any between two of those could only end it early. No label has a say in where they lie.
    """
    order = np.argsort(-confidence, kind="stable")
    confidence, errors, counts = confidence[order], np.cumsum(~right[order]), np.arange(1, len(order) + 1)
    allowed = scipy.stats.binom.ppf(FAILURE, counts, risk)
    allowed -= scipy.stats.binom.cdf(allowed, counts, risk) > FAILURE
    steps = counts[np.diff(allowed, prepend=-1) > 0]
    steps = steps[max(int(np.searchsorted(steps, _START * len(order), "right")) - 1, 0) :]
    certified = math.inf
    for count in (*steps, len(order)):
        answered = int(np.searchsorted(-confidence, -confidence[count - 1], "right"))  # with the rows that tie
        if errors[answered - 1] > allowed[answered - 1]:
            break
        certified = -math.inf if answered == len(order) else float(confidence[count - 1])
    return certified
