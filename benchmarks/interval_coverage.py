"""Counts how often the 95% intervals hold a known truth, on simulated test sets with near copies.

python benchmarks/interval_coverage.py [TEST_SETS]
"""

import functools
import sys
from typing import NamedTuple

import numpy as np
import scipy
import tabulate

from robust_jax.reports.multibootstrap import Scores
from robust_jax.tasks import intervals, metrics

_AGREEMENT = 0.8  # the share of a row's luck that is its unit's
_SHARED = 0.6  # the share of a method's luck that the other has too


class Case(NamedTuple):
    """Describes test sets. Each draws its true accuracy from a range, since coverage jumps between single values."""

    units: int
    most_rows: int  # a unit has from 1 to this many
    accuracies: tuple[float, float]

    def draw(self, generator: np.random.Generator) -> tuple[np.ndarray, float]:
        units = np.repeat(np.arange(self.units), generator.integers(self.most_rows, size=self.units) + 1)
        return units, generator.uniform(*self.accuracies)


CASES = [
    Case(10, 4, (0.6, 0.9)),
    Case(30, 4, (0.6, 0.9)),
    Case(100, 20, (0.6, 0.9)),
    Case(30, 1, (0.9, 0.99)),
    Case(100, 4, (0.95, 0.99)),
]


def _luck(units: np.ndarray, generator: np.random.Generator, *shape: int) -> np.ndarray:
    """Returns standard normal values [row, ...] that are alike within a unit."""
    of_unit, own = (generator.normal(size=(size, *shape)) for size in (units.max() + 1, len(units)))
    return np.asarray(_AGREEMENT**0.5 * of_unit[units] + (1 - _AGREEMENT) ** 0.5 * own)


def _rows(units: np.ndarray, accuracy: float, generator: np.random.Generator) -> metrics.Predictions:
    right, target = _luck(units, generator) < scipy.special.ndtri(accuracy), generator.random(units.max() + 1) < 0.3
    return {"accuracy": right, "target": target[units], "prediction": target[units] == right, metrics.UNIT: units}


def _holds(bounds: list[float] | tuple[float, float] | None, truth: float) -> bool:
    return bounds is not None and bounds[0] <= truth <= bounds[1]


def accuracy(case: Case, generator: np.random.Generator) -> bool:
    units, truth = case.draw(generator)
    return _holds(intervals.estimate(metrics.ACCURACY, _rows(units, truth, generator), generator).interval(), truth)


def macro_f1(case: Case, generator: np.random.Generator) -> bool:
    units, right = case.draw(generator)
    truth = np.mean([2 * share * right / (2 * share * right + 1 - right) for share in (0.3, 0.7)])
    estimate = intervals.estimate(metrics.MACRO_F1, _rows(units, right, generator), generator)
    return _holds(estimate.interval(), float(truth))


def worst_group(case: Case, generator: np.random.Generator) -> bool:
    """Each of four groups is a test set of the case."""
    groups = [case.draw(generator) for _ in range(4)]
    each = [intervals.estimate(metrics.ACCURACY, _rows(*group, generator), generator) for group in groups]
    return _holds(intervals.of_worst(each, 1), min(truth for _, truth in groups))


def difference(case: Case, generator: np.random.Generator, seeds: int) -> bool:
    """Each method has its own luck with each row, with each seed and with each prediction."""
    (units, first), second = case.draw(generator), generator.uniform(*case.accuracies)
    own = (_luck(units, generator, 2, 1) + _luck(units, generator, 2, seeds)) * ((1 - _SHARED) / 2) ** 0.5
    spread = generator.uniform(0, 0.2) * (seeds > 1)  # one seed says nothing of others
    luck = _SHARED**0.5 * _luck(units, generator, 1, 1) + own + spread * generator.normal(size=(2, seeds))
    bars = scipy.special.ndtri([[first], [second]]) * np.hypot(1, spread)
    right = (luck < bars).reshape(len(units), -1).astype(float)
    counts = np.concatenate(list(metrics.draw_units(units, np.arange(len(units)), generator, 400)))
    resampled, count = counts @ right / counts.sum(axis=1, keepdims=True), intervals.effective_count(np.bincount(units))
    paired = Scores(right.mean(axis=0), resampled, count, (0, 1)).difference(range(seeds), range(seeds, 2 * seeds))
    return _holds(paired.interval(), first - second)


KINDS = {
    "Accuracy": accuracy,
    "Macro-F1": macro_f1,
    "Worst of 4 groups": worst_group,
    "Difference, 1 seed": functools.partial(difference, seeds=1),
    "3 seeds": functools.partial(difference, seeds=3),
    "5 seeds": functools.partial(difference, seeds=5),
}


def coverage(kind: str, case: Case, test_sets: int) -> float:
    generator = np.random.default_rng(0)
    return 100 * sum(KINDS[kind](case, generator) for _ in range(test_sets)) / test_sets  # type: ignore[operator]


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 3000
    rows = [
        [*case[:2], "{} to {}".format(*case.accuracies), *(coverage(kind, case, count) for kind in KINDS)]
        for case in CASES
    ]
    print(tabulate.tabulate(rows, ["Units", "Most rows in one", "True accuracy", *KINDS], "github", floatfmt=".1f"))
