"""Plots scores by period."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from robust_jax.datasets.dataset import VALIDATION_SPLITS
from robust_jax.reports import pages
from robust_jax.reports.collect import Comparison
from robust_jax.tasks.scoring import PERIOD

Results = Mapping[str, Any]

_MOST_TICKS = 14


def of_comparison(comparison: Comparison) -> str | None:
    by_method = {winner.method: [run.results for run in winner.runs] for winner in comparison.winners}
    shown = dict.fromkeys((comparison.data["in_distribution"], comparison.data["reported"]))
    return plot(by_method, list(shown), comparison.metric)


def of_evaluation(results: Results) -> str | None:
    return plot({"": [results]}, list(results["splits"]), results["metrics"][0])


def plot(by_method: Mapping[str, Sequence[Results]], splits: Sequence[str], metric: str) -> str | None:
    """Plots each method's mean over its runs, in a band: the 95% interval of one run, or the range of several."""
    rows = pd.DataFrame(
        {"method": method, "split": split, "period": period, "score": scores.get(metric), "interval": bounds}
        | {"commonest": scores.get("commonest_share") if metric == "accuracy" else None}
        for method, runs in by_method.items()
        for results in runs
        for split in splits
        for period, scores, bounds in _periods(results["splits"].get(split, {}), metric)
    )
    if rows.empty or len(periods := sorted({*rows.dropna(subset="score")["period"]})) < 2:
        return None
    rows["place"] = pd.Index(periods).get_indexer(pd.Index(rows["period"]))
    lines = rows.groupby(["method", "split"], sort=False)
    with pages.drawing(1, 6.5, 3.2) as picture:
        axes = picture.axes[0]
        for index, ((method, split), line) in enumerate(lines):
            colour = f"C{list(by_method).index(method) if method else index}"
            is_past = len(splits) > 1 and split in (*VALIDATION_SPLITS, "test_id")
            scores = line.groupby("place")["score"]
            style = {"color": colour, "markersize": 4, "markerfacecolor": "white" if is_past else colour}
            axes.plot(
                scores.mean(), "o--" if is_past else "o-", label=f" {method}, {split}".replace(" , ", " "), **style
            )
            band = scores.agg(["min", "max"])
            if scores.size().max() == 1 and len(known := line.dropna(subset="interval")):
                band = pd.DataFrame(known["interval"].tolist(), known["place"], ["min", "max"]).sort_index()
            axes.fill_between(band.index, band["min"], band["max"], color=colour, alpha=0.13, linewidth=0)
        for index, (_, line) in enumerate(rows.dropna(subset="commonest").groupby("split")):
            label = None if index else "the period's\ncommonest label"
            axes.plot(line.groupby("place")["commonest"].first(), ":", color="0.45", label=label)
        step = -(-len(periods) // _MOST_TICKS)
        axes.set_xticks(range(0, len(periods), step), periods[::step], rotation=45, ha="right")
        axes.set_ylabel(metric.replace("_", " "))
    return picture.source


def _periods(split: Results, metric: str) -> list[tuple[str, Results, list[float] | None]]:
    bootstrap = split.get("bootstrap", {})
    bounds = bootstrap.get("breakdowns", {}).get(PERIOD, {}) if bootstrap.get("metric") == metric else {}
    return [(name, scores, bounds.get(name)) for name, scores in split.get("breakdowns", {}).get(PERIOD, {}).items()]
