"""Scores parameters on a data set's splits."""

import functools
from typing import Any

import pandas as pd

from robust_jax.data.dataset import Dataset
from robust_jax.data.grouping import Grouping
from robust_jax.tasks.base import Task
from robust_jax.tasks.scoring import score_split
from robust_jax.training.devices import Devices
from robust_jax.training.predict import Predictor
from robust_jax.types import Tree


class SplitEvaluator:
    def __init__(
        self,
        task: Task,
        table: pd.DataFrame,
        grouping: Grouping | None,
        breakdowns: dict[str, Grouping],
        devices: Devices,
    ) -> None:
        self._task, self.table, self._breakdowns = task, table, breakdowns
        self._inference = task.inference(table)
        self._predictor = Predictor(self._inference, devices)
        self.groups = grouping.names(table) if grouping else None
        self.truncated = self._inference.inputs.truncated

    @property
    def metrics(self) -> list[str]:
        worst = [] if self.groups is None else [f"worst_group_{self._task.metrics[0]}"]
        return [*self._task.metrics, *worst]

    def predict(self, params: Tree) -> pd.DataFrame:
        return self._task.read(self.table, self._inference.inputs, self._predictor(params))

    def headline(self, predictions: pd.DataFrame) -> dict[str, float]:
        scores = score_split(self._task, predictions, self.groups, {})
        return {metric: scores[metric] for metric in self.metrics}

    def scores(self, predictions: pd.DataFrame) -> dict[str, Any]:
        scores = score_split(self._task, predictions, self.groups, self._breakdown_names)
        return {**scores, "truncated": self.truncated} if self.truncated else scores

    def rows(self, predictions: pd.DataFrame) -> pd.DataFrame:
        """The lines of `predictions/<split>.jsonl`."""
        rows = predictions.drop(columns=list(self._task.metrics), errors="ignore")
        rows.insert(0, "id", self.table.get("id", self.table.index))
        rows["group"] = self.groups
        if "source" in self.table:
            rows["source"] = self.table["source"]
        return rows

    @functools.cached_property
    def _breakdown_names(self) -> dict[str, pd.Series]:
        names = {rule: grouping.names(self.table) for rule, grouping in self._breakdowns.items()}
        return {rule: found for rule, found in names.items() if found is not None}


def make_evaluators(task: Task, dataset: Dataset, devices: Devices) -> dict[str, SplitEvaluator]:
    train = dataset.splits["train"]
    grouping = Grouping(dataset.groups, train) if dataset.groups else None
    breakdowns = {rule: Grouping(rule, train) for rule in dataset.breakdowns}
    return {
        name: SplitEvaluator(task, table, grouping, breakdowns, devices)
        for name, table in dataset.splits.items()
        if name != "train"
    }
