"""Scores a predictor that only answers. Its task, and its labels unless it declares them, are those of the data."""

import abc
import dataclasses
import json
import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from robust_jax.core.capabilities import Capability
from robust_jax.core.errors import UserError, quoted
from robust_jax.datasets import loading
from robust_jax.datasets.dataset import Dataset
from robust_jax.datasets.settings import DataSettings
from robust_jax.evaluation.outside.answers import Answer
from robust_jax.evaluation.predictor import Predictor, Scores
from robust_jax.readers import labels
from robust_jax.readers.schema import SCHEMAS, TaskSchema
from robust_jax.readers.tables import as_text
from robust_jax.tasks.registry import TASKS

_log = logging.getLogger(__name__)


class Answering(Predictor):
    """A predictor whose subclass gives each row's `Answer`."""

    def __init__(self, name: str, settings: DataSettings, declared: Sequence[Any] = ()) -> None:
        self.name, self.data_settings = name, settings
        self.notes: list[str] = []
        self._is_declared, self._has_task = bool(len(declared)), False
        self._typed = {as_text(label): label for label in declared}  # the model's own value for each label
        self.labels: list[str] = [*self._typed] or [*settings.label_names]
        self._given_labels = len(self.labels)  # those of the model, the user or the data; answers may add more
        self._spelt: dict[str, str] = {}  # the label that each of the model's names stands for
        if settings.task != "auto":
            self._take_task(SCHEMAS[settings.task])

    @abc.abstractmethod
    def answers(self, table: pd.DataFrame) -> list[Answer]: ...

    @abc.abstractmethod
    def place(self, table: pd.DataFrame, row: int) -> str:
        """Names where the answer for a row of the table came from, to begin a message."""

    def adopt(self, schema: TaskSchema, table: pd.DataFrame) -> None:
        if not self._has_task:
            self._take_task(schema)
        if self.schema.can(Capability.LABEL_SET) and not self._is_declared:
            given = sorted(labels.commonest_spellings(table["label"][table["label"] != ""]).values())
            known = labels.matches(given, self.labels)
            self.labels += [label for label in given if label not in known]
            self._given_labels += len(given) - len(known)

    def rows(self, what: str, labelled: bool = True, join_pairs: bool = False, split: str = "test") -> Dataset:
        if not (self._has_task or self._is_declared or labelled):
            self._take_task(loading.task_without_answers(what, self.data_settings))
        return super().rows(what, labelled, join_pairs, split)

    def load(self, what: str, settings: DataSettings, labelled: bool, split: str) -> Dataset:
        dataset = loading.load_rows(
            what, settings, self.schema if self._has_task or not labelled else None, labelled, split
        )
        self.adopt(dataset.schema, dataset.splits["test"])
        return dataset

    def score(self, table: pd.DataFrame) -> Scores:
        table = table.reset_index(drop=True)
        return self.scores_of(table, self.answers(table))

    def scores_of(self, table: pd.DataFrame, answers: Sequence[Answer]) -> Scores:
        """Compares answers with the table's own, and refuses one that is none of its task's."""
        if self.schema.can(Capability.LABEL_SET):
            return self._classified(table, answers)
        given = pd.Series([as_text(answer.value).strip() for answer in answers], dtype="str")
        rows = TASKS[self.schema.name].score_given(table, given, self.data_settings, lambda row: self.place(table, row))
        shares = [np.frombuffer(answer.probabilities) for answer in answers if answer.classes]
        if len(shares) == len(answers) and self.schema.can(Capability.LABEL_LISTS):
            rows["confidence"] = [np.maximum(own, 1 - own).min() for own in shares]
            each = (
                zip(self._keys(one.classes), own.round(6).tolist(), strict=True)
                for one, own in zip(answers, shares, strict=True)
            )
            rows["probabilities"] = [json.dumps(dict(pairs)) for pairs in each]
        elif len(shares) == len(answers):
            rows["confidence"] = [own.max() for own in shares]
        return _with_confidence(Scores(rows), answers)

    def typed(self, predictions: pd.Series) -> pd.Series:
        if not self.schema.can(Capability.LABEL_SET) or all(isinstance(own, str) for own in self._typed.values()):
            return predictions
        values = {label: self._typed.get(label, label) for label in predictions.unique()}
        return predictions.astype(object).map(values).infer_objects()

    def unknown_label(self, table: pd.DataFrame, rows: np.ndarray, name: str) -> None:
        """Is told that these rows of the table got a label that is not known. If it returns, they count as wrong."""
        whose = "model's own" if self._is_declared else "data's"
        advice = "" if self._is_declared else " If the model has further classes, list them all in data.label_names."
        raise UserError(
            f"{self.place(table, int(rows[0]))}: the label {quoted(name)} is unknown. The {whose} are "
            f"{', '.join(self.labels):.200}.{advice}"
        )

    def note(self, message: str) -> None:
        if message not in self.notes:
            self.notes.append(message)
            _log.info("%s", message)

    def _take_task(self, schema: TaskSchema) -> None:
        self.schema, self.metrics, self._has_task = schema, TASKS[schema.name].metrics, True

    def _keys(self, classes: Sequence[Any]) -> list[str]:
        names = labels.with_names(pd.Series(map(as_text, classes)), self.data_settings.label_names)
        return [*map(labels.spelling_key, names)]

    def _classified(self, table: pd.DataFrame, answers: Sequence[Answer]) -> Scores:
        kinds, lists = pd.factorize(pd.Series([answer.classes for answer in answers], dtype=object))
        codes, names = pd.factorize(pd.Series([as_text(answer.value).strip() for answer in answers], dtype=object))
        for kind, classes in enumerate(lists):
            self._learn_names(table, kinds == kind, classes, are_all=True)
        values = [answers[row].value for row in np.unique(codes, return_index=True)[1].tolist()]
        self._learn_names(table, codes, values, are_all=False)
        predicted = pd.Series(np.array([self._spelt[name] for name in names], object)[codes], dtype="str")
        predictions = labels.as_scored(predicted, table["label"])
        rows = pd.DataFrame({"prediction": predictions, "target": table["label"]})
        rows["accuracy"] = predictions == table["label"]
        if not all(map(len, lists)):
            return _with_confidence(Scores(rows), answers)
        shares, places = np.zeros((len(table), len(self.labels))), pd.Index(self.labels)
        for kind, classes in enumerate(lists):
            own = np.flatnonzero(kinds == kind)
            given = np.frombuffer(b"".join([answers[row].probabilities for row in own.tolist()])).reshape(len(own), -1)
            for column, name in zip(given.T, classes, strict=True):  # two of the model's may stand for one label
                shares[own, places.get_loc(self._spelt[as_text(name).strip()])] += column
        shares /= shares.sum(axis=1, keepdims=True)
        rows.insert(2, "confidence", shares[np.arange(len(table)), places.get_indexer(pd.Index(predicted))])
        return dataclasses.replace(Scores.from_probabilities(self.labels, table, shares), predictions=rows)

    def _learn_names(self, table: pd.DataFrame, owners: np.ndarray, values: Sequence[Any], are_all: bool) -> None:
        """Finds the labels that the model's values stand for.

        If they `are_all` the classes that it gave probabilities for, `owners` marks the rows that got them. Otherwise
        it has each row's place among the values.
        """
        given = {as_text(value).strip(): value for value in values}
        if not (new := [name for name in given if name not in self._spelt]):
            return
        found = self._matches([*self._spelt, *new]) if self._given_labels else {}
        has_every_label = are_all and not self._spelt and {*self.labels} <= {*found.values()}
        is_open = not self._is_declared and (has_every_label or self._given_labels < 2)  # a challenge set may have one
        for name in new:
            if name not in found:
                if not is_open:
                    self.unknown_label(
                        table, np.flatnonzero(owners if are_all else owners == [*given].index(name)), name
                    )
                self.labels.append(name)
            self._spelt[name] = found.get(name, name)
            self._typed.setdefault(self._spelt[name], given[name])
        if renamed := [
            f"{name} as {self._spelt[name]}" for name in new if name in found and not labels.is_same(name, found[name])
        ]:
            self.note(f"The answers of {self.name} were read thus: {', '.join(renamed):.200}.")

    def _matches(self, names: list[str]) -> dict[str, str]:
        is_numbered = not (self._is_declared or {*names} <= {*self.labels})
        named = labels.with_names(pd.Series(names, dtype="str"), self.data_settings.label_names * is_numbered).tolist()
        found = labels.matches(named, self.labels)
        return {name: found[other] for name, other in zip(names, named, strict=True) if found.get(other) in self.labels}


def _with_confidence(scores: Scores, answers: Sequence[Answer]) -> Scores:
    """Adds the confidence that the answers state, where rows are right or wrong."""
    stated = [answer.confidence for answer in answers]
    if None in stated or not {"accuracy", "exact_match"} & {*scores.predictions}:
        return scores
    return Scores(scores.predictions.assign(confidence=stated))
