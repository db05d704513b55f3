"""Scores runs on bootstrap draws of their test rows, from stored predictions. All runs get the same draws."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from robust_jax.core import storage
from robust_jax.reports import multibootstrap
from robust_jax.reports.multibootstrap import Scores
from robust_jax.sweeps.outcomes import Run
from robust_jax.tasks.intervals import effective_count
from robust_jax.tasks.metrics import UNIT, Metric, Predictions, draw_units, rows_of

_MOST_GROUPS = 200  # for the worst one
_ROUNDING = 1e-4


def resample(
    runs: Sequence[Run], split: str, metrics: Sequence[Metric], generator: np.random.Generator
) -> dict[str, Scores]:
    """Returns each score's draws by name, unless the stored rows do not reproduce it, as with overlapping groups."""
    tables = [_read(run, split, metrics) for run in runs]
    rows = tables[0][["id", "target", "group"]]
    if not all(table[rows.columns].equals(rows) for table in tables):  # a setting varied the data
        return {}
    quick = [metric for metric in metrics if metric.weighted or metric.name in tables[0]]
    metrics = list(dict.fromkeys([metrics[0], *quick]))
    if not (metrics[0].function or all(metrics[0].name in table for table in tables)):
        return {}
    # Rows on which all runs do the same are one kind, which keeps large test sets quick.
    read = list(dict.fromkeys(name for metric in metrics if metric.function for name in metric.reads))
    read = [name for name in read if all(name in table for table in tables)]
    read += ["group", *(metric.name for metric in metrics if not metric.function)]
    hashes = pd.DataFrame(dict(enumerate(pd.util.hash_pandas_object(table[read], index=False) for table in tables)))
    _, firsts, kind_of = np.unique(pd.util.hash_pandas_object(hashes, index=False), True, True)
    sizes, units = np.bincount(kind_of), next((table[UNIT] for table in tables if UNIT in table), None)
    kinds = [{name: table[name].to_numpy()[firsts] for name in read} for table in tables]
    groups = list(pd.Series(firsts).groupby(kinds[0]["group"]).indices.values())
    groups = groups if len(groups) <= _MOST_GROUPS and metrics[0] in quick else []

    def scores(counts: np.ndarray) -> dict[str, np.ndarray]:
        each = [_on_samples(metrics, predictions, groups, counts) for predictions in kinds]
        return {name: np.stack([one[name] for one in each], axis=1) for name in each[0]}

    unit_of = np.arange(len(rows)) if units is None else pd.factorize(units)[0]
    draws = multibootstrap.draw_rows(sizes, generator) if units is None else draw_units(unit_of, kind_of, generator)
    observed, pieces = scores(sizes[None].astype(float)), list(map(scores, draws))
    about = {metric.name: (effective_count(np.bincount(unit_of)), metric.limits) for metric in metrics}
    if groups:  # the worst group's score rests on that group's units alone
        each = [_by_group(metrics[0], predictions, groups, sizes[None].astype(float)) for predictions in kinds]
        worst = (np.isin(kind_of, groups[place]) for place in {int(np.nanargmin(own)) for own in each})
        fewest = min(effective_count(np.bincount(unit_of[chosen])) for chosen in worst)
        about[f"worst_group_{metrics[0].name}"] = fewest, metrics[0].limits
    recorded = {name: np.array([run.results["splits"][split].get(name, np.nan) for run in runs]) for name in observed}
    return {
        name: Scores(recorded[name], np.concatenate([piece[name] for piece in pieces]), *about[name])
        for name in observed
        if np.allclose(observed[name][0], recorded[name], atol=_ROUNDING)
    }


def _read(run: Run, split: str, metrics: Sequence[Metric]) -> pd.DataFrame:
    table = pd.DataFrame(storage.read_lines(run.predictions(split)))
    implied = [one.name for one in metrics if one.name in ("accuracy", "exact_match") and one.name not in table]
    return table.assign(**dict.fromkeys(implied, table["prediction"] == table["target"]))


def _on_samples(
    metrics: Sequence[Metric], predictions: Predictions, groups: Sequence[np.ndarray], counts: np.ndarray
) -> Mapping[str, np.ndarray]:
    scores, headline = {metric.name: metric.on_samples(predictions, counts) for metric in metrics}, metrics[0]
    if groups:
        worst = np.nanmin(_by_group(headline, predictions, groups, counts), axis=0)
        scores[f"worst_group_{headline.name}"] = headline.sign * worst
    return scores


def _by_group(metric: Metric, predictions: Predictions, groups: Sequence[np.ndarray], counts: np.ndarray) -> np.ndarray:
    """Returns the scores [group, sample], signed so that higher is better."""
    return metric.sign * np.array([metric.on_samples(rows_of(predictions, rows), counts[:, rows]) for rows in groups])
