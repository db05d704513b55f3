"""Compares each method with the baseline: the difference, its interval, and whether it is significant."""

import dataclasses
import zlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from robust_jax.reports import multibootstrap, resampling
from robust_jax.reports.collect import Comparison
from robust_jax.reports.multibootstrap import Difference
from robust_jax.tasks.metrics import Metric
from robust_jax.tasks.registry import TASKS

_ALPHA = 0.05


class Paired(NamedTuple):
    seeds: list[int]  # those that both methods have
    difference: Difference

    def of_seeds(self, seeds: Sequence[int]) -> Difference:
        places = list(map(self.seeds.index, seeds))
        whole = self.difference
        return dataclasses.replace(whole, observed=whole.observed[places], resampled=whole.resampled[:, places])


class Verdict(NamedTuple):
    """Holds a difference from the baseline. Its interval is corrected too, and so leaves out 0 just if it `holds`."""

    delta: float
    delta_low: float
    delta_high: float
    p_value: float  # one-sided: that the method is no better
    p_holm: float  # two-sided, and corrected for the number of methods

    @property
    def holds(self) -> bool:
        return self.p_holm < _ALPHA


ByScore = dict[str, dict[str, Paired]]  # by `split/metric`, and by method
Verdicts = dict[str, dict[str, Verdict]]


def paired(comparison: Comparison) -> ByScore:
    """Returns the differences on each test split, between the runs that still have their predictions of it."""
    baseline, task, by_score = comparison.baseline, comparison.data["task"], ByScore()
    if not (comparison.has_predictions and task in TASKS):
        return {}
    known, names = {metric.name: metric for metric in TASKS[task].metrics}, comparison.shared_metrics
    metrics = list((known | {name: Metric(name) for name in names if name not in known}).values())
    for split in comparison.test_splits:
        each = ((winner.method, run) for winner in comparison.winners for run in winner.runs)
        runs = {(method, run.trial.seed): run for method, run in each if run.predictions(split).exists()}
        places, common = {key: place for place, key in enumerate(runs)}, dict[str, list[int]]()
        for method, seed in (key for key in runs if key[0] != baseline and (baseline, key[1]) in runs):
            common.setdefault(method, []).append(seed)
        generator = np.random.default_rng(zlib.crc32(f"{comparison.test_environment} {split}".encode()))
        by_name = resampling.resample(list(runs.values()), split, metrics, generator) if common else {}
        for name, scores in by_name.items():
            for method, seeds in common.items():
                own, other = ([places[one, seed] for seed in seeds] for one in (method, baseline))
                by_score.setdefault(f"{split}/{name}", {})[method] = Paired(seeds, scores.difference(own, other))
    return by_score


def averaged(parts: Sequence[ByScore]) -> ByScore:
    """Averages the differences over the left-out domains, on the seeds that all of them have."""
    by_score: ByScore = {}
    for key, method in [(name, one) for name, by_method in parts[0].items() for one in by_method]:
        each = [part[key][method] for part in parts if method in part.get(key, {})]
        if len(each) == len(parts) and (seeds := sorted({*each[0].seeds}.intersection(*(one.seeds for one in each)))):
            difference = multibootstrap.average([one.of_seeds(seeds) for one in each])
            by_score.setdefault(key, {})[method] = Paired(seeds, difference)
    return by_score


def verdicts(by_score: ByScore, comparison: Comparison) -> Verdicts:
    return {key: _verdicts(by_method, comparison.sign(key)) for key, by_method in by_score.items()}


def _verdicts(by_method: Mapping[str, Paired], sign: int) -> dict[str, Verdict]:
    each = {method: one.difference for method, one in by_method.items()}
    corrected = multibootstrap.holm([difference.two_sided_p() for difference in each.values()])
    level = multibootstrap.holm_level(corrected, _ALPHA)
    return {
        method: Verdict(difference.mean, *difference.interval(level), difference.one_sided_p(sign), p_holm)
        for (method, difference), p_holm in zip(each.items(), corrected, strict=True)
    }
