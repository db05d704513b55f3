"""Gives a score its interval. Rows that belong together count as one unit.

A percentile bootstrap is too narrow with few units, and has no width where every row is right. So only the standard
error comes from the units' spread. The interval is Wilson's, for as many independent rows as would have that error,
with Student's quantile for the number of units (Korn and Graubard 1998).
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from robust_jax.tasks.metrics import DRAWS, UNIT, Metric, Predictions

_TAIL = 0.025


class Estimate(NamedTuple):
    score: float
    error: float  # the standard error
    units: float  # as `effective_count` counts them
    limits: tuple[float, float]
    is_mean: bool = False

    def interval(self, tail: float = _TAIL) -> list[float] | None:
        """Returns the bounds that each miss the truth in a share `tail`, or None for one unit of an unbounded score."""
        (least, most), normal = self.limits, -scipy.special.ndtri(tail)
        # The error of a score that is no mean rests on some of the units, as macro-F1's does on the rarer classes'.
        freedom = max((self.units if self.is_mean else self.units / 2) - 1, 1)
        margin = float(-scipy.special.stdtrit(freedom, tail) * self.error)
        if math.isinf(span := most - least):
            if self.units <= 1:
                return None
            if math.isinf(least) or self.score <= least:
                return [max(self.score - margin, least), min(self.score + margin, most)]
            return [least + (self.score - least) * math.exp(way * margin / (self.score - least)) for way in (-1, 1)]
        share, of_units = min(max((self.score - least) / span, 0), 1), normal**2 / self.units
        if self.error < 1e-9 or share in (0, 1):
            doubt = of_units
        else:
            doubt = (margin / span) ** 2 / (share * (1 - share))
            doubt = min(doubt, of_units) if self.is_mean else doubt  # no unit varies more than a coin
        reach = math.sqrt(doubt * share * (1 - share) + doubt**2 / 4)
        low, high = (least + span * float(share + doubt / 2 + way * reach) / (1 + doubt) for way in (-1, 1))
        return [min(max(low, least), self.score), max(min(high, most), self.score)]


def effective_count(sizes: np.ndarray) -> float:
    """Returns Kish's count of units of these sizes: how many equal ones would tell as much."""
    return float(sizes.sum() ** 2 / np.square(sizes, dtype=float).sum())


def estimate(metric: Metric, predictions: Predictions, generator: np.random.Generator) -> Estimate:
    score, rows = metric(predictions), len(next(iter(predictions.values())))
    units = pd.factorize(predictions[UNIT])[0] if UNIT in predictions else np.arange(rows)
    count = effective_count(sizes := np.bincount(units))
    if metric.function:
        scores = metric.resampled(predictions, DRAWS, generator) if count > 1 else np.zeros(1)
        return Estimate(score, float(scores.std()) * math.sqrt(count / max(count - 1, 1)), count, metric.limits)
    values = predictions[metric.name].astype(float)
    # A large unit pulls the mean towards itself, and so looks closer to it than it is (Bell and McCaffrey 2002).
    squares = np.bincount(units, values - score) ** 2 / np.maximum(1 - sizes / rows, 1e-12) * (count > 1)
    is_within = metric.limits[0] <= values.min() and values.max() <= metric.limits[1]
    limits = metric.limits if is_within else (-math.inf, math.inf)
    return Estimate(score, math.sqrt(squares.sum()) / rows, count, limits, is_mean=True)


def of_worst(groups: Sequence[Estimate], sign: int) -> list[float] | None:
    """Returns the interval of the worst group's true score. `sign` is 1 if higher is better, and else -1.

    Of groups that may be tied, the one that looks worst was unlucky. So the bound towards better is corrected for them,
    and the other bound, which then misses only if all were lucky, is drawn in.
    """

    def bounds(tail: float) -> np.ndarray:
        return np.sort(sign * np.array([one.interval(tail) or [np.nan] * 2 for one in groups]), axis=1)

    plain = bounds(_TAIL)
    if np.isnan(plain).any():
        return None
    rivals = int((plain[:, 0] <= plain[:, 1].min()).sum())
    worse = bounds(2 * _TAIL if rivals > 2 else _TAIL)[:, 0].min()
    return sorted([sign * float(worse), sign * float(bounds(2 * _TAIL / max(rivals, 2))[:, 1].min())])


def of_difference(first: float, first_bounds: Sequence[float], second: float, bounds: Sequence[float]) -> list[float]:
    """Returns the interval of one score less another on other rows, from their own intervals (Newcombe 1998)."""
    below = math.hypot(first - first_bounds[0], bounds[1] - second)
    return [first - second - below, first - second + math.hypot(first_bounds[1] - first, second - bounds[0])]
