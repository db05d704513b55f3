"""Scores runs on bootstrap draws of their test rows, from stored predictions. All runs get the same draws."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from robust_jax.core import storage
from robust_jax.reports import multibootstrap
from robust_jax.sweeps.outcomes import Run
from robust_jax.tasks.metrics import UNIT, Metric, Predictions, rows_of

_MOST_GROUPS = 200  # for the worst one
_ROUNDING = 1e-4


class Scores(NamedTuple):
    observed: np.ndarray  # [run]
    resampled: np.ndarray  # [draw, run]


def resample(
    runs: Sequence[Run], split: str, metrics: Sequence[Metric], generator: np.random.Generator
) -> dict[str, Scores]:
    """Returns each score's draws by name, unless the stored rows do not reproduce it, as with overlapping groups."""
    if not all((run.folder / "predictions" / f"{split}.jsonl").exists() for run in runs):
        return {}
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

    if units is None:
        draws = multibootstrap.draw_rows(sizes, generator)
    else:
        draws = multibootstrap.draw_units(pd.factorize(units)[0], kind_of, generator)
    observed, pieces = scores(sizes[None].astype(float)), list(map(scores, draws))
    recorded = [run.results["splits"][split] for run in runs]
    return {
        name: Scores(np.array([one[name] for one in recorded]), np.concatenate([piece[name] for piece in pieces]))
        for name in observed
        if np.allclose(observed[name][0], [one.get(name, np.nan) for one in recorded], atol=_ROUNDING)
    }


def _read(run: Run, split: str, metrics: Sequence[Metric]) -> pd.DataFrame:
    table = pd.DataFrame(storage.read_lines(run.folder / "predictions" / f"{split}.jsonl"))
    implied = [one.name for one in metrics if one.name in ("accuracy", "exact_match") and one.name not in table]
    return table.assign(**dict.fromkeys(implied, table["prediction"] == table["target"]))


def _on_samples(
    metrics: Sequence[Metric], predictions: Predictions, groups: Sequence[np.ndarray], counts: np.ndarray
) -> Mapping[str, np.ndarray]:
    scores, headline = {metric.name: metric.on_samples(predictions, counts) for metric in metrics}, metrics[0]
    if groups:
        by_group = [headline.sign * headline.on_samples(rows_of(predictions, rows), counts[:, rows]) for rows in groups]
        scores[f"worst_group_{headline.name}"] = headline.sign * np.nanmin(by_group, axis=0)
    return scores
