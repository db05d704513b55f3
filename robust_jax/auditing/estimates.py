"""Estimates effects, each as a `size` and a 95% `interval`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy.stats

from robust_jax.datasets import units
from robust_jax.readers.schema import TaskSchema

_RESAMPLES = 1000
_LEAST_SIZE = 0.02
_FEWEST_UNITS = 20
_FEWEST_DIFFERING = 2  # units: where all agree, another sample may well have as many that do not


def mean(values: np.ndarray, tests: int = 1, unit: np.ndarray | None = None) -> dict[str, Any]:
    """Returns the mean of changes in a share, with Student's interval corrected for that many `tests`.

    The values of one `unit` need not be independent.
    """
    codes = np.arange(len(values)) if unit is None else np.unique(unit, return_inverse=True)[1]
    size, count = float(values.sum() / max(len(values), 1)), codes.max(initial=0) + 1
    if count < 2:
        return {"size": size, "interval": [-1.0, 1.0]}
    error = np.linalg.norm(np.bincount(codes, values - size)) / len(values) * np.sqrt(count / (count - 1))
    return _with_interval(size, error, count, count, tests)


def mean_over_draws(draws: Sequence[np.ndarray]) -> dict[str, Any]:
    """Returns the mean of each draw's mean change, with Student's interval over the draws that have rows."""
    means = np.array([one.mean() for one in draws if len(one)])
    if len(means) < 2:
        return mean(means)
    return _with_interval(float(means.mean()), scipy.stats.sem(means), len(means), sum(map(len, draws)), 1)


def _with_interval(size: float, error: float, count: int, observations: int, tests: int) -> dict[str, Any]:
    """Adds Student's interval from `count` values. It is no narrower than a few of the `observations` could make it."""
    least = scipy.stats.norm.ppf(1 - 0.025 / tests) * _FEWEST_DIFFERING**0.5 / observations
    margin = max(scipy.stats.t.ppf(1 - 0.025 / tests, count - 1) * error, least)
    return {"size": size, "interval": np.clip([size - margin, size + margin], -1, 1).tolist()}


def units_of(table: pd.DataFrame, schema: TaskSchema) -> pd.Series:
    """Returns each row's unit. Where a few prompts or passages have all the rows, they are topics, and no units."""
    codes = units.of(table, schema)
    return pd.Series(codes if codes.max() + 1 >= _FEWEST_UNITS else np.arange(len(table)), table.index)


def share(values: np.ndarray) -> dict[str, Any]:
    """Returns the mean of values from 0 to 1, with an interval that is cut to that range."""
    estimate = mean(values)
    return estimate | {"interval": np.clip(estimate["interval"], 0, 1).tolist()}


def negated(estimate: dict[str, Any]) -> dict[str, Any]:
    return {"size": 0.0 - estimate["size"], "interval": [0.0 - bound for bound in reversed(estimate["interval"])]}


def is_shown(estimate: dict[str, Any]) -> bool:
    """Tells whether an effect is above 0 beyond chance, and large enough to matter."""
    return bool(estimate["interval"][0] > 0 and estimate["size"] >= _LEAST_SIZE)


def in_points(estimate: dict[str, Any]) -> str:
    return "{:.1f} points ({:.1f} to {:.1f})".format(*(100 * x for x in (estimate["size"], *estimate["interval"])))


def spread(right: np.ndarray, are_drawn: bool) -> dict[str, Any]:
    """Returns the standard deviation of accuracy over the variants of `right` [variant, row], less the rows' noise.

    The bootstrap resamples rows, and the variants too if they `are_drawn` from many.
    """
    (count, size), generator = right.shape, np.random.default_rng(0)
    if count < 2:
        return {"size": 0.0, "interval": [0.0, 0.0]}

    def deviation(sample: np.ndarray, noises: int) -> float:
        noise = (sample - sample.mean(axis=0)).var(axis=1).sum() / (count - 1) / size
        return float(np.sqrt(max(sample.mean(axis=1).var(ddof=1) - noises * noise, 0)))

    def resampled() -> np.ndarray:
        variants = generator.integers(count, size=count) if are_drawn else np.arange(count)
        return right[variants][:, generator.integers(size, size=size)].astype(float)

    # A resample has the noise twice: that of the rows, and its own.
    bounds = np.percentile([deviation(resampled(), 2) for _ in range(_RESAMPLES)], [2.5, 97.5]).tolist()
    return {"size": deviation(right.astype(float), 1), "interval": bounds}
