"""A trained model in Python: rows in, NumPy arrays out."""

import json
import logging
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import scipy.special

from robust_jax.core.capabilities import Capability
from robust_jax.core.errors import UserError, quoted
from robust_jax.evaluation.predictor import Predictor, Scores
from robust_jax.readers import label_types
from robust_jax.readers.in_memory import as_source
from robust_jax.readers.schema import require


class TrainedModel:
    """A trained model, as `load_model` returns it.

    Each method takes a list of texts or of pairs of texts, a DataFrame, a list of dicts or a path, and returns an array
    with a row for each of those, in their order. Labels in the input are ignored.
    """

    def __init__(self, model: Predictor) -> None:
        self._model, self._schema, self._labels = model, model.schema, np.array(model.labels)
        self._order: slice | np.ndarray = slice(None)
        if self._schema.can(Capability.LABEL_SET):
            self._labels = label_types.converted(model.labels, model.history.label_type)
            self._order = np.argsort(self._labels, kind="stable") if model.history.is_known else slice(None)

    @property
    def classes(self) -> np.ndarray:
        """The labels, in the type that they had in training, and in the order of the columns of `predict_proba`."""
        self._require(Capability.LABEL_SET | Capability.LABEL_LISTS, "classes")
        return self._labels[self._order]

    def predict(self, data: Any) -> np.ndarray:
        """Returns labels in the type of `classes`, or else the task's scores, answers or generated texts.

        Where a row has several labels, or a tag for each word, its entry is a list.
        """
        scored = self._score(data)
        if self._schema.capabilities & (Capability.LABEL_LISTS | Capability.TAGS):
            as_list = str.split if self._schema.can(Capability.TAGS) else json.loads
            return scored.predictions["prediction"].map(as_list).to_numpy()
        if self._schema.can(Capability.LABEL_SET) and scored.logits is not None:
            return np.asarray(self._labels[scored.logits[:, 0].argmax(axis=1)])
        return scored.predictions["prediction"].to_numpy()

    def predict_proba(self, data: Any) -> np.ndarray:
        """Returns the softmax of `logits`, with no temperature. Where a row has several labels, it is the sigmoid."""
        if self._schema.can(Capability.LABEL_LISTS):
            return np.asarray(scipy.special.expit(self.logits(data).astype(float)))
        return np.asarray(scipy.special.softmax(self.logits(data).astype(float), axis=1))

    def logits(self, data: Any) -> np.ndarray:
        """Returns logits [row, class or option]. A sweep's are the logarithms of its seeds' mean probabilities."""
        if not (several := self._schema.can(Capability.LABEL_LISTS)):
            self._require(Capability.LABEL_SET | Capability.OPTIONS, "A probability or a logit for each class")
        if (logits := self._score(data).logits) is None:
            raise UserError(f"{self._model.name} gives labels alone, and no probability for each class.")
        return np.diff(logits, axis=2)[..., 0] if several else logits[:, 0, self._order]

    def features(self, data: Any) -> np.ndarray:
        """Returns the features [row, feature] that the model's head reads. A sweep's come from its first seed."""
        if (features := self._score(data, features=True).features) is None:
            raise UserError(f"{self._model.name} gives no features for a row. A model that generates text has none.")
        return features

    def _require(self, any_of: Capability, what: str) -> None:
        require(lambda schema: bool(schema.capabilities & any_of), what, self._model.name, self._schema)

    def _score(self, data: Any, features: bool = False) -> Scores:
        table = self._model.rows_to_predict(as_source(self._with_columns(data), "rows")).splits["test"]
        scored = self._model.score_with_features(table) if features else self._model.score(table)
        if cut := scored.truncated:
            logging.getLogger(__name__).warning("%d rows are longer than the model's limit, and were cut to it.", cut)
        return scored

    def _with_columns(self, data: Any) -> Any:
        """Gives bare texts the names of the columns that the model was trained on."""
        if isinstance(data, str | os.PathLike | pd.DataFrame | Mapping) or not isinstance(data, Iterable):
            return data
        columns = vars(self._model.data_settings.columns)
        names = [columns.get(role) or role for role in dict.fromkeys((*(self._schema.inputs or ["text"]), "text_pair"))]

        def named(place: int, row: Any) -> Any:
            if vectors := self._model.feature_columns:
                return row if isinstance(row, Mapping) else {vectors[0]: np.ravel(row).tolist()}
            texts = [row] if isinstance(row, str) or self._schema.can(Capability.TAGS) else row
            if isinstance(row, Mapping):
                return row
            if not isinstance(texts, list | tuple | np.ndarray) or len(texts) > len(names):
                raise UserError(f"Row {place} is {quoted(row)}, and not a text, a pair of texts or a dict.")
            return dict(zip(names, texts, strict=False))

        return [named(place, row) for place, row in enumerate(data)]
