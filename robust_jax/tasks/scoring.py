"""A split's scores: overall, by group, and for the worst group."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from robust_jax.tasks.base import Task


def score_split(
    task: Task, predictions: pd.DataFrame, groups: pd.Series | None, breakdowns: Mapping[str, pd.Series]
) -> dict[str, Any]:
    columns = {name: predictions[name].to_numpy() for name in predictions}

    def by(names: pd.Series) -> dict[str, dict[str, float]]:
        return {
            str(name): {"count": len(rows), **task.score({key: values[rows] for key, values in columns.items()})}
            for name, rows in sorted(names.groupby(names).indices.items())
        }

    scores: dict[str, Any] = {"count": len(predictions), **task.score(columns)}
    by_group = {} if groups is None else by(groups)
    if by_group:
        headline = task.metrics[0]
        scores[f"worst_group_{headline}"] = min(group[headline] for group in by_group.values())
    scores["groups"] = by_group
    if breakdowns:
        scores["breakdowns"] = {rule: by(names) for rule, names in breakdowns.items()}
    return scores
