"""A split's scores: overall, by group, and as the benchmarks whose columns it has define them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from robust_jax.tasks.base import Scoring

Members = Mapping[str, np.ndarray]  # each group's rows; groups may overlap

_RESAMPLES = 1000
_MANY_GROUPS = 20  # from here on the worst group is mostly dropout_rng, and the 10th percentile is given too


def members(names: pd.Series) -> Members:
    return {str(name): np.asarray(rows) for name, rows in sorted(names.groupby(names.to_numpy()).indices.items())}


def own_groupings(table: pd.DataFrame) -> dict[str, Members]:
    """HANS is scored by label and heuristic, and CivilComments by label and identity. `group` is the main one."""
    if {"heuristic", "subcase"} <= {*table}:
        return {"group": members(table["label"] + " / " + table["heuristic"]), "subcase": members(table["subcase"])}
    if "identities" in table:
        mentions = table["identities"].reset_index(drop=True).str.split("|").explode().loc[lambda name: name != ""]
        names = table["label"].to_numpy()[mentions.index] + " / " + mentions
        return {"group": {name: mentions.index[rows].to_numpy() for name, rows in members(names).items()}}
    return {}


def score_split(
    task: Scoring, table: pd.DataFrame, predictions: pd.DataFrame, groupings: Mapping[str, Members]
) -> dict[str, Any]:
    columns, headline = {name: predictions[name].to_numpy() for name in predictions}, task.metrics[0]

    def scores_of(rows: np.ndarray) -> dict[str, float]:
        return task.score({key: values[rows] for key, values in columns.items()})

    scores: dict[str, Any] = {"count": len(predictions), **scores_of(_counted(task, table, predictions))}
    if "variant_of" in table:
        scores |= {f"all_variants_{metric}": score for metric, score in task.score(columns).items()}
    if "pair_id" in table and headline in columns:
        right = pd.Series(columns[headline] == 1).groupby(table["pair_id"].to_numpy())
        if right.size().max() > 1:
            scores["consistency"] = float(right.all()[right.size() > 1].mean())
    found = {
        rule: {name: {"count": len(rows), **scores_of(rows)} for name, rows in groups.items()}
        for rule, groups in groupings.items()
    }
    groups = found.pop("group", {})
    if by_group := [group[headline] for group in groups.values()]:
        scores[f"worst_group_{headline}"] = min(by_group)
        if len(by_group) >= _MANY_GROUPS or "reviewer" in table:
            scores[f"percentile_10_{headline}"] = float(np.percentile(by_group, 10))
    return {**scores, "groups": groups, **({"breakdowns": found} if found else {})}


def bootstrap(task: Scoring, table: pd.DataFrame, predictions: pd.DataFrame) -> dict[str, Any]:
    """The 95% percentile interval of the headline score, over resampled rows."""
    headline, generator = task.metrics[0], np.random.default_rng(0)
    rows = predictions.iloc[_counted(task, table, predictions)]
    if headline in rows:  # a mean, so that only how often each value is drawn matters
        values, counts = np.unique(rows[headline].to_numpy(float), return_counts=True)
        scores = generator.multinomial(len(rows), counts / len(rows), _RESAMPLES) @ values / len(rows)
    else:
        pair = rows[["prediction", "target"]].to_numpy(float)
        draws = (pair[generator.integers(len(rows), size=len(rows))] for _ in range(_RESAMPLES))
        scores = np.array([task.score({"prediction": d[:, 0], "target": d[:, 1]})[headline] for d in draws])
    interval = np.percentile(scores, [2.5, 97.5]).tolist()
    return {"metric": headline, "interval": interval, "standard_error": float(scores.std())}


def gap(inside_name: str, inside: Mapping[str, Any], outside: Mapping[str, Any]) -> dict[str, Any]:
    """How far a split's score lies below the one in distribution, with a 95% interval from their bootstrap errors."""
    metric = inside["bootstrap"]["metric"]
    size = inside[metric] - outside[metric]
    margin = 1.96 * float(np.hypot(inside["bootstrap"]["standard_error"], outside["bootstrap"]["standard_error"]))
    return {"to": inside_name, "size": size, "interval": [size - margin, size + margin]}


def _counted(task: Scoring, table: pd.DataFrame, predictions: pd.DataFrame) -> np.ndarray:
    """Adversarial SQuAD counts each question once, by its worst variant."""
    if "variant_of" not in table or task.metrics[0] not in predictions:
        return np.arange(len(predictions))
    return predictions[task.metrics[0]].groupby(table["variant_of"].to_numpy()).idxmin().to_numpy()
