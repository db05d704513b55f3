"""A label for a text or for a pair of texts."""

import dataclasses
import pathlib
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import scipy.special

from robust_jax.core.capabilities import Capability
from robust_jax.input_pipeline.encoded import Encoded
from robust_jax.models.heads import Classifier
from robust_jax.models.pretrained import weights
from robust_jax.readers import labels
from robust_jax.readers.schema import GROUP_ROLE, TEXT_ROLES, Roles, TaskSchema
from robust_jax.readers.settings import Columns, ReadSettings
from robust_jax.tasks.base import Results, Spec
from robust_jax.tasks.encoder_task import EncoderTask
from robust_jax.tasks.metrics import ACCURACY, MACRO_F1

LABEL_NAMES = ("gold_label", "labels", "class", "sentiment", "target", "y", "is_duplicate", "intent", "quality")


class TextSchema(TaskSchema):
    """One answer for a text or a pair."""

    def name_columns(self, table: pd.DataFrame, columns: Columns) -> Columns:
        if {"question", "sentence"} <= {*table} and not (columns.text or columns.text_pair):  # as in QNLI
            return dataclasses.replace(columns, text="question", text_pair="sentence")
        return columns


class ClassificationSchema(TextSchema):
    """It is registered first, and so gets the files that no other task recognises."""

    name = "classification"
    capabilities = Capability.FIXED_CLASSES | Capability.SEQUENCE_LEVEL | Capability.LABEL_SET | Capability.FREE_TEXT
    roles: ClassVar[Roles] = {**TEXT_ROLES, "label": LABEL_NAMES, **GROUP_ROLE}

    def complete(
        self, table: pd.DataFrame, origin: str, settings: ReadSettings, labelled: bool
    ) -> tuple[pd.DataFrame, tuple[str, ...]]:
        marks_undecided = settings.label_names or (table["label"] == "entailment").any()
        if settings.label_names:
            table = table.assign(label=table["label"].replace({str(i): n for i, n in enumerate(settings.label_names)}))
        undecided = table["label"].isin(["-", "-1"] if marks_undecided else [])
        if not undecided.any():
            return table, ()
        note = f"Left out {undecided.sum():,} rows of {pathlib.Path(origin).name} whose annotators agreed on no label."
        return table[~undecided], (note,)


def likeliest(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The class and its probability, from logits [example, 1, class]."""
    probabilities = scipy.special.softmax(logits[:, 0].astype(float), axis=-1)
    return probabilities.argmax(axis=-1), probabilities.max(axis=-1)


class Classification(EncoderTask):
    schema = ClassificationSchema()
    metrics = (ACCURACY, MACRO_F1)

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.labels: list[str] = spec.learned["labels"]
        self.network = Classifier(self.encoder, len(self.labels))

    @classmethod
    def has_published_head(cls, config: Mapping[str, Any]) -> bool:
        return super().has_published_head(config) and len(weights.labels_of(config)) != 1

    @property
    def output_names(self) -> list[str]:
        return self.labels

    @classmethod
    def learn(cls, train: pd.DataFrame, spec: Spec) -> dict[str, Any]:
        """A published head for the same labels is kept, and with it their order."""
        names, config = sorted(train["label"].unique()), spec.learned.get("config")
        has_head = config and cls.has_published_head(config)
        ordered = labels.in_order_of(weights.labels_of(config), names) if config and has_head else None
        return {**super().learn(train, spec), "labels": ordered or names, "new_head": not ordered}

    def encode(self, table: pd.DataFrame) -> Encoded:
        tokens, cut = self.text.encode(table)
        classes = pd.Index(self.labels).get_indexer(pd.Index(table["label"])).astype(np.int32)
        return Encoded(tokens, np.arange(len(table)), labels=classes, truncated=int(cut.sum()))

    def read(self, table: pd.DataFrame, inputs: Encoded, results: Results) -> pd.DataFrame:
        chosen, confidence = likeliest(results["logits"])
        targets = table["label"].reset_index(drop=True)
        predictions = labels.as_scored(pd.Series(pd.Index(self.labels)[chosen]), targets)
        return pd.DataFrame(
            {"prediction": predictions, "target": targets, "confidence": confidence, "accuracy": predictions == targets}
        )
