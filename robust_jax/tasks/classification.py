"""Defines classification, which predicts a label for a text or for a pair of texts."""

import dataclasses
import pathlib
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import scipy.special

from robust_jax.core.capabilities import Capability
from robust_jax.core.errors import UserError, quoted
from robust_jax.input_pipeline.encoded import Encoded
from robust_jax.models.heads import Classifier
from robust_jax.models.pretrained import families
from robust_jax.readers import label_structures, labels, lists, numbers
from robust_jax.readers.schema import GROUP_ROLE, TEXT_ROLES, Roles, TaskSchema
from robust_jax.readers.settings import Columns, ReadSettings
from robust_jax.tasks.base import Results, Spec
from robust_jax.tasks.encoder_task import EncoderTask
from robust_jax.tasks.metrics import ACCURACY, MACRO_F1

LABEL_NAMES = ("gold_label", "labels", "class", "sentiment", "target", "y", "is_duplicate", "intent", "quality")
MULTI_LABEL = "multi_label_classification"  # transformers' `problem_type`
_RARER_NAMES = ("rating", "stars", "star_rating", "overall", "cats", "stance")
_LOGITS_AT_ONCE = 2**18
_TWINS = {"a": "b", "1": "2"}


class TextSchema(TaskSchema):
    """Describes rows that have one answer for a text or a pair."""

    def name_columns(self, table: pd.DataFrame, columns: Columns) -> Columns:
        """Guesses roles from weaker signs, such as a column `rating`, where the usual names are absent or mislead."""
        present = {*table.columns}
        ratings = [name for name in _RARER_NAMES if name in present]
        usual = present & {"label", *self.roles["label"]}
        if len(ratings) == 1 and not columns.label and (not usual or (usual, ratings) == ({"target"}, ["stance"])):
            columns = dataclasses.replace(columns, label=ratings[0])
        if columns.text or columns.text_pair:
            return columns
        if "claim" in present and (evidence := present & {"evidence", "evidence_sentence"}) and "text" not in present:
            return dataclasses.replace(columns, text=min(evidence), text_pair="claim")  # as in FEVER
        if {"question", "sentence"} <= present:  # as in QNLI
            return dataclasses.replace(columns, text="question", text_pair="sentence")
        twins = [(name, name[:-1] + _TWINS[name[-1]]) for name in table.columns if name[-1] in _TWINS]
        twins = [pair for pair in twins if pair[1] in present and table[pair[0]].head(100).str.contains(" ").any()]
        if len(twins) == 1 and not self.has(present, "text"):  # such as sentence_A and sentence_B
            return dataclasses.replace(columns, text=twins[0][0], text_pair=twins[0][1])
        return columns


class ClassificationSchema(TextSchema):
    """Describes rows with a label. It is registered first, and so gets the files that no other task recognises."""

    name = "classification"
    capabilities = Capability.FIXED_CLASSES | Capability.SEQUENCE_LEVEL | Capability.LABEL_SET | Capability.FREE_TEXT
    roles: ClassVar[Roles] = {**TEXT_ROLES, "label": LABEL_NAMES, **GROUP_ROLE}

    def complete(
        self, table: pd.DataFrame, origin: str, settings: ReadSettings, labelled: bool
    ) -> tuple[pd.DataFrame, tuple[str, ...]]:
        table = table.assign(label=label_structures.unwrapped(table["label"]))
        if labelled and settings.task == "auto":
            _check_single(table["label"], origin)
        if "text_pair" in table and table["text"].str.startswith('["').all():
            table = table.assign(text=[" ".join(lists.items(cell) or [cell]) for cell in table["text"]])  # sentences
        marks_undecided = settings.label_names or (table["label"] == "entailment").any()
        table = table.assign(label=labels.with_names(table["label"], settings.label_names))
        undecided = table["label"].isin(["-", "-1"] if marks_undecided else [])
        if not undecided.any():
            return table, ()
        note = f"Left out {undecided.sum():,} rows of {pathlib.Path(origin).name} whose annotators agreed on no label."
        return table[~undecided], (note,)


def _check_single(cells: pd.Series, origin: str) -> None:
    """Refuses a label that joins other labels with a separator, since it could be several labels or one."""
    distinct = cells.drop_duplicates()
    if numbers.lenient(distinct).notna().all():  # a comma in a number joins nothing
        return
    alone, parts = set(distinct), distinct.str.split(r"\s*[|;,]\s*", regex=True)
    if len(several := distinct[parts.map(lambda names: len(names) > 1 and alone.issuperset(names))]):
        raise UserError(
            f"{origin}, line {several.index[0]}: {quoted(several.iloc[0])} looks like several labels. Set "
            "data.task=multilabel; or to make each combination a class, data.task=classification."
        )


def likeliest(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the likeliest class and its probability, from logits [example, 1, class]."""
    pieces = np.array_split(logits[:, 0], 1 + logits.size // _LOGITS_AT_ONCE)
    confidence = [scipy.special.softmax(piece.astype(float), axis=-1).max(axis=-1) for piece in pieces if len(piece)]
    return logits[:, 0].argmax(axis=-1), np.concatenate(confidence)


def read_classes(names: list[str], table: pd.DataFrame, logits: np.ndarray) -> pd.DataFrame:
    chosen, confidence = likeliest(logits)
    targets = table["label"].reset_index(drop=True)
    predictions = labels.as_scored(pd.Series(pd.Index(names)[chosen]), targets)
    return pd.DataFrame(
        {"prediction": predictions, "target": targets, "confidence": confidence, "accuracy": predictions == targets}
    )


class Classification(EncoderTask):
    schema = ClassificationSchema()
    metrics = (ACCURACY, MACRO_F1)

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.labels: list[str] = spec.learned["labels"]
        self.output_names = self.labels
        confounder = spec.learned.get("confounder", ())  # its scale, and then its values' shares
        self.network = Classifier(
            self.encoder, len(self.labels), spec.learned.get("players", 0), tuple(confounder[1:]), *confounder[:1]
        )

    @classmethod
    def has_published_head(cls, config: Mapping[str, Any]) -> bool:
        return (
            super().has_published_head(config)
            and len(families.labels_of(config)) != 1
            and config.get("problem_type") not in (MULTI_LABEL, "regression")
        )

    @classmethod
    def learn(cls, train: pd.DataFrame, spec: Spec) -> dict[str, Any]:
        """Learns the labels. A published head for the same labels is kept, and with it their order."""
        names = sorted({*train["label"].unique()} - {""})  # unlabelled rows give only their words
        ordered = labels.in_order_of(cls.published_labels(spec), names)
        return {**super().learn(train, spec), "labels": ordered or names, "new_head": not ordered}

    def encode(self, table: pd.DataFrame) -> Encoded:
        classes = pd.Index(self.labels).get_indexer(pd.Index(table["label"])).astype(np.int32)
        return self.one_example_each(table, classes)

    def read(self, table: pd.DataFrame, inputs: Encoded, results: Results) -> pd.DataFrame:
        return read_classes(self.labels, table, results["logits"])
