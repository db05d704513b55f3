"""Scores parameters on a data set's splits."""

import functools
from typing import Any

import pandas as pd

from robust_jax.core.types import PyTree
from robust_jax.datasets.dataset import Dataset
from robust_jax.datasets.grouping import Grouping
from robust_jax.tasks import scoring
from robust_jax.tasks.base import Scoring, Task
from robust_jax.training.devices import Devices
from robust_jax.training.predict import Predictor


class SplitScorer:
    """`groupings` are by rule; the one called `group` gives the worst group."""

    def __init__(self, task: Scoring, table: pd.DataFrame, groupings: dict[str, Grouping]) -> None:
        self._task, self.table, self._rules = task, table, groupings
        self._own = scoring.own_groupings(table)
        self._groups = groupings["group"].names(table) if "group" in groupings and not self._own else None

    @property
    def metrics(self) -> list[str]:
        worst = [f"worst_group_{self._task.metrics[0]}"] if self._main else []
        return [*self._task.metrics, *worst]

    def headline(self, predictions: pd.DataFrame) -> dict[str, float]:
        scores = scoring.score_split(self._task, self.table, predictions, {"group": self._main})
        return {name: score for name, score in scores.items() if isinstance(score, float)}

    def scores(self, predictions: pd.DataFrame, truncated: int = 0) -> dict[str, Any]:
        scores = scoring.score_split(self._task, self.table, predictions, self._groupings)
        scores["bootstrap"] = scoring.bootstrap(self._task, self.table, predictions)
        return {**scores, "truncated": truncated} if truncated else scores

    def rows(self, predictions: pd.DataFrame) -> pd.DataFrame:
        """The lines of `predictions/<split>.jsonl`."""
        rows = predictions.drop(columns=list(self._task.metrics), errors="ignore").round(6)
        rows.insert(0, "id", self.table.get("id", self.table.index))
        rows["group"] = self._groups
        for name, members in self._own.get("group", {}).items():
            rows.loc[members, "group"] = [f"{other}; {name}" if other else name for other in rows["group"][members]]
        if "source" in self.table and "text" not in self.table:
            rows["source"] = self.table["source"]
        return rows

    @functools.cached_property
    def _main(self) -> scoring.Members:
        return self._own.get("group", {}) if self._groups is None else scoring.members(self._groups)

    @functools.cached_property
    def _groupings(self) -> dict[str, scoring.Members]:
        names = {rule: grouping.names(self.table) for rule, grouping in self._rules.items() if rule != "group"}
        found = {rule: scoring.members(groups) for rule, groups in names.items() if groups is not None}
        return {**found, **self._own, "group": self._main}


class SplitEvaluator(SplitScorer):
    def __init__(self, task: Task, table: pd.DataFrame, groupings: dict[str, Grouping], devices: Devices) -> None:
        super().__init__(task, table, groupings)
        self._read, self._inference = task.read, task.inference(table)
        self._predictor = Predictor(self._inference, devices)
        self.truncated = self._inference.inputs.truncated

    def predict(self, params: PyTree) -> pd.DataFrame:
        return self._read(self.table, self._inference.inputs, self._predictor(params))


def groupings_of(dataset: Dataset, fitted_on: pd.DataFrame) -> dict[str, Grouping]:
    rules = {"group": dataset.groups, **{rule: rule for rule in dataset.breakdowns}}
    return {name: Grouping(rule, fitted_on) for name, rule in rules.items() if rule}


def make_evaluators(task: Task, dataset: Dataset, devices: Devices) -> dict[str, SplitEvaluator]:
    groupings = groupings_of(dataset, dataset.splits["train"])
    splits = {name: table for name, table in dataset.splits.items() if name != "train"}
    return {name: SplitEvaluator(task, table, groupings, devices) for name, table in splits.items()}
