"""Plots and lists scores by the size of the model, for a sweep that has models of several sizes."""

import collections
import statistics
from typing import NamedTuple

from robust_jax.config.values import as_pairs
from robust_jax.reports.canvas import Canvas
from robust_jax.reports.collect import Comparison
from robust_jax.reports.layout import Cell, heading
from robust_jax.reports.sentences import spread
from robust_jax.sweeps import outcomes
from robust_jax.tasks.metrics import mean_and_error

_SAME_SIZE = 1.1  # the ratio within which two settings compete, as those of two learning rates do
_WIDEST_LINEAR = 50  # the ratio of sizes above which the small ones would fall together
_MOST_PANELS = 4


class Point(NamedTuple):
    """Holds a method's best setting at one size."""

    method: str
    size: int  # the weights that are not zero
    setting: str
    scores: dict[str, list[float]]  # by `split/metric`, for each seed


def points(comparison: Comparison) -> list[Point]:
    """Returns each method's settings from small to large, or none if the sweep does not compare sizes.

    It does if a method has several, or one is smaller than the baseline. A method that only adds weights, as
    `irm_games` does, is not enough. Among the settings of one size, the comparison's selection rule chooses.
    """
    found = []
    for winner in comparison.winners:
        for runs in _by_size([run for run in winner.candidates if "weights" in run.results]):
            if best := outcomes.choose(comparison.rule, runs)[0]:
                by_seed = [run.scores(comparison.rule) for run in best]
                scores = {key: [one[key] for one in by_seed] for key in _keys(comparison) if key in by_seed[0]}
                found.append(Point(winner.method, _size(best), as_pairs(best[0].trial.setting), scores))
    methods = [point.method for point in found]
    compared = [one.size for one in found if one.method == comparison.baseline or methods.count(one.method) > 1]
    return found if compared and max(compared) > _SAME_SIZE * min(point.size for point in found) else []


def rows(found: list[Point]) -> list[dict[str, str]]:
    return [
        {"method": point.method, "setting": point.setting, "weights": f"{point.size:,}"}
        | {heading(key): spread(Cell(*mean_and_error(seeds), {})) for key, seeds in point.scores.items()}
        for point in found
    ]


def plot(canvas: Canvas, found: list[Point], baseline: str) -> None:
    """Plots a panel for each score, as the mean over seeds in a band from the lowest to the highest."""
    keys = [key for key in found[0].scores if all(key in point.scores for point in found)][:_MOST_PANELS]
    methods = [*dict.fromkeys(point.method for point in found)]
    for panels, shown in canvas.comparing(methods, len(keys), baseline=baseline):
        for axes, key in zip(panels, keys, strict=True):
            for method, series in shown.items():
                sizes, seeds = zip(*((one.size, one.scores[key]) for one in found if one.method == method), strict=True)
                series.line(axes, sizes, [*map(statistics.fmean, seeds)], ([*map(min, seeds)], [*map(max, seeds)]))
            if max(one.size for one in found) > _WIDEST_LINEAR * min(one.size for one in found):
                axes.set_xscale("log")
            axes.set(title=canvas.name(heading(key), 48), xlabel="weights that are not zero")
            axes.grid(axis="y")


def _keys(comparison: Comparison) -> list[str]:
    """Returns the score in distribution, and then those that may be of a challenge."""
    data, metric = comparison.data, comparison.metric
    splits = (data["in_distribution"], data["reported"], *data["extra_tests"])
    worst = [key for key in comparison.columns if "/worst_group_" in key]
    return list(dict.fromkeys([*(f"{split}/{metric}" for split in splits), *worst]))


def _size(runs: list[outcomes.Run]) -> int:
    return round(statistics.fmean(run.results["weights"]["nonzero"] for run in runs))


def _by_size(runs: list[outcomes.Run]) -> list[list[outcomes.Run]]:
    """Returns the runs in lists of about one size, from small to large. A setting's seeds stay together."""
    settings = collections.defaultdict(list)
    for run in runs:
        settings[run.trial.candidate].append(run)
    lists: list[list[outcomes.Run]] = []
    for own in sorted(settings.values(), key=_size):
        if not lists or _size(own) > _SAME_SIZE * _size(lists[-1]):
            lists.append([])
        lists[-1] += own
    return lists
