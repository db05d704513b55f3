"""A file of another program's predictions as a `Predictor`."""

import dataclasses
import pathlib

import numpy as np
import pandas as pd

from robust_jax.core.capabilities import Capability
from robust_jax.core.errors import UserError, quoted
from robust_jax.datasets.dataset import Dataset
from robust_jax.datasets.settings import DataSettings
from robust_jax.evaluation.outside import answers
from robust_jax.evaluation.outside.answering import Answering
from robust_jax.evaluation.outside.answers import Answer, BadAnswerError
from robust_jax.readers import lists, numbers, predictions
from robust_jax.readers.predictions import PROBABILITY

_PLACE = "_prediction"  # a column that says which of the predictions is each row's


class PredictionFile(Answering):
    """Answers from its file for the first rows that it reads. Later ones bring predictions, or have ids in the file."""

    def __init__(self, what: str, settings: DataSettings) -> None:
        super().__init__(what, settings)
        self._what, self._own = what, pd.DataFrame()
        self.files = 0  # that predictions were read from
        self._answers: list[Answer] = []
        self._places: list[str] = []  # the file and the line of each answer
        self._taken = np.zeros(0, bool)  # which of the file's own belong to some row

    def load(self, what: str, settings: DataSettings, labelled: bool, split: str) -> Dataset:
        if len(self._own) and (given := predictions.read_if_any(what, settings)) is not None:
            dataset = self._with_own_predictions(what, given, labelled)
            places = self._add(given, what)
        else:
            dataset = super().load(what, settings, labelled, split if len(self._own) else "")
            places = self._matched(dataset.splits["test"], what)
        return dataclasses.replace(dataset, splits={"test": dataset.splits["test"].assign(**{_PLACE: places})})

    def announce(self, count: int, is_exact: bool = True) -> None:
        if not self._taken.all():
            stray = self._own["id"][~self._taken]
            raise UserError(f"{len(stray):,} ids are in {self._what} and not in the data, such as {stray.iloc[0]!r}.")

    def answers(self, table: pd.DataFrame) -> list[Answer]:
        return [self._answers[place] for place in table[_PLACE]]

    def place(self, table: pd.DataFrame, row: int) -> str:
        return self._places[table[_PLACE].iloc[row]]

    def unknown_label(self, table: pd.DataFrame, rows: np.ndarray, name: str) -> None:
        given = {str(answer.value) for answer in self._answers}
        if not self._matches(sorted(given)):
            raise UserError(
                f"{self._what}: no prediction, such as {quoted(name)}, is among the data's labels, which are "
                f"{', '.join(self.labels):.200}. Name the labels 0, 1, ... in the model's order with data.label_names."
            )
        if count := sum(answer.value == name for answer in self.answers(table)):
            some = "1 prediction is" if count == 1 else f"{count:,} predictions are"
            self.note(f"{some} of a label that no row has, and so wrong: {name:.100}.")

    def _matched(self, table: pd.DataFrame, what: str) -> np.ndarray:
        """Returns the place of each row's prediction in the file, by its id, or without ids by its order."""
        is_first = self._own.empty
        if is_first:
            self._own = predictions.read(
                self._what, self.data_settings, len(table), self.schema.can(Capability.LABEL_SET)
            )
            self._taken = self._add(self._own, self._what) < 0
        if "id" not in self._own:
            if not is_first:
                raise UserError(f"{what} needs its own columns of predictions, since {self._what} has no ids.")
            if len(self._own) != len(table):
                raise UserError(
                    f"{self._what} has {len(self._own):,} predictions and no ids, and {what} has {len(table):,} rows. "
                    "Give one for each row, in their order, or add a column `id`."
                )
            self._taken[:] = True
            return np.arange(len(table))
        ids = predictions.plain_ids(table.get("id", pd.Series(range(len(table)))))
        places = pd.Index(self._own["id"]).get_indexer(pd.Index(ids))
        if not is_first and (self._taken[places] | (places < 0)).any():
            raise UserError(f"{what} needs its own columns of predictions, or ids of its own that {self._what} has.")
        if len(lacking := ids[places < 0]):
            raise UserError(
                f"{len(lacking):,} ids are in the data and not in {self._what}, such as {lacking.iloc[0]!r}."
            )
        self._taken[places] = True
        return places

    def _with_own_predictions(self, what: str, given: pd.DataFrame, labelled: bool) -> Dataset:
        """Reads validation rows or anomalies that hold their own predictions. They need no text."""
        if "target" not in given and labelled:
            raise UserError(f"{what} has predictions and no true labels. Add a column `label`.")
        if not self.schema.can(Capability.LABEL_SET):
            return super().load(what, self.data_settings, labelled, "")
        texts = [f"{what} {line}" for line in given.index]
        table = given.filter(["id"]).assign(text=texts, label=given["target"] if labelled else "")
        self.adopt(self.schema, table)
        return Dataset(pathlib.Path(what).name, self.schema, {"test": table})

    def _add(self, given: pd.DataFrame, what: str) -> np.ndarray:
        """Reads the rows' answers, and returns their places among all."""
        names = [name for name in given if name.startswith(PROBABILITY) or name == "confidence"]
        figures = {
            name: numbers.read(given[name], what, self.data_settings, "probability")[0].tolist() for name in names
        }
        stated, classes = (
            figures.pop("confidence", None),
            [name.removeprefix(PROBABILITY) for name in names if name != "confidence"],
        )
        values, start = given["prediction"].tolist() if "prediction" in given else None, len(self._answers)
        for row, line in enumerate(given.index):
            try:
                shares = [own[row] for own in figures.values()]
                answer = answers.from_probabilities(classes, shares, self.schema) if classes else Answer(None)
                answer = self._with_value(answer, values[row]) if values else answer
                self._answers.append(
                    answer._replace(confidence=answers.checked([stated[row]])[0]) if stated and not classes else answer
                )
            except BadAnswerError as error:
                raise UserError(f"{what}, line {line}: {error}. Correct it.") from None
        self.files += 1
        self._places += [f"{what}, line {line}" for line in given.index]
        return np.arange(start, len(self._answers))

    def _with_value(self, answer: Answer, cell: str) -> Answer:
        may_be_empty = self.schema.capabilities & (Capability.SPANS | Capability.GENERATION | Capability.LABEL_LISTS)
        if not (cell or may_be_empty):
            raise BadAnswerError("it has no prediction; `none` would count as wrong")
        has_classes = self.schema.capabilities & (Capability.LABEL_SET | Capability.OPTIONS | Capability.LABEL_LISTS)
        parsed = lists.parsed(cell) if has_classes and cell.startswith(("[", "{")) and not answer.classes else None
        return answer._replace(value=cell) if parsed is None else answers.from_raw(parsed, self.schema)
