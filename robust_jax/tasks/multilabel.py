"""Defines multi-label classification, which predicts any number of labels for a text or a pair."""

import itertools
import json
import re
from collections.abc import Mapping, Set
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import scipy.sparse
import scipy.special

from robust_jax.core import limits
from robust_jax.core.capabilities import Capability
from robust_jax.core.errors import NoAnswersError, UserError, quoted, unknown
from robust_jax.input_pipeline.encoded import Encoded
from robust_jax.models.heads import LabelsChooser
from robust_jax.readers import columns, label_structures, labels, lists
from robust_jax.readers.schema import GROUP_ROLE, SCHEMAS, TEXT_ROLES, Roles
from robust_jax.readers.settings import Columns, ReadSettings
from robust_jax.tasks.base import Place, Results, Spec
from robust_jax.tasks.classification import LABEL_NAMES, MULTI_LABEL, TextSchema
from robust_jax.tasks.encoder_task import EncoderTask
from robust_jax.tasks.metrics import EXACT_MATCH, Metric, Predictions, f1_of, unweighted

_ANSWERS = {"yes": True, "no": False}
_FEWEST_INDICATORS = 3  # in a file whose task no one has named
_SHOWN_PROBABILITIES = 50  # labels, up to which a prediction has each one's


def _truth(cell: str) -> bool | None:
    return _ANSWERS.get(labels.spelling_key(cell), label_structures.truth(cell.replace(",", ".")))


def _indicators(table: pd.DataFrame) -> list[str]:
    others = ("id", "pair_id", "group", "split", *GROUP_ROLE["group"])
    distinct = {str(name): cells.unique() for name, cells in table.items() if name not in others}
    return [name for name, cells in distinct.items() if all(_truth(one) is not None for one in cells)]


class MultilabelSchema(TextSchema):
    name = "multilabel"
    capabilities = Capability.FIXED_CLASSES | Capability.LABEL_LISTS | Capability.FREE_TEXT
    roles: ClassVar[Roles] = {**TEXT_ROLES, "label": (*LABEL_NAMES, "tags", "topics", "categories"), **GROUP_ROLE}
    lists_answers = True

    def recognises(self, present: Set[str], columns: Columns) -> bool:
        others = (schema for schema in SCHEMAS.values() if schema is not self and schema.answer in schema.roles)
        has_answer = any(schema.has(present, schema.answer) for schema in others)
        return self.has(present, "text") and not (has_answer or columns.label)

    def suits_cells(self, head: pd.DataFrame) -> bool:
        head = head.loc[:, ~head.columns.duplicated()].map(str.strip)
        listed = head.filter(self.roles["label"])
        return len(_indicators(head)) >= _FEWEST_INDICATORS or (
            listed.shape[1] == 1 and self.recognises_labels(listed.iloc[:, 0][lambda cells: cells != ""])
        )

    def recognises_labels(self, labels: pd.Series) -> bool:
        """Returns whether the labels are lists, or come from fastText's lines with several labels."""
        distinct = labels.drop_duplicates()
        if distinct.str.contains(r"\s__label__", regex=True).any():
            return True
        each = [lists.items(cell) for cell in distinct] if distinct.str.startswith("[").all() else [None]
        return None not in each and any(len(names or ()) != 1 for names in each)

    def complete(
        self, table: pd.DataFrame, origin: str, settings: ReadSettings, labelled: bool
    ) -> tuple[pd.DataFrame, tuple[str, ...]]:
        """Turns `label` into a JSON list, in alphabetical order."""
        if not labelled:
            return table.assign(label="[]"), ()
        if "label" in table:
            each = {cell: _names(cell) for cell in table["label"].unique()}
            sizes = table["label"].value_counts()
            counts = pd.Series([sizes[cell] for cell in each for _ in each[cell]], [*itertools.chain(*each.values())])
            notes = labels.merged_spellings(counts.groupby(level=0).sum(), origin)
            written = pd.Series(sorted({*counts.index}), dtype="str")
            keys = map(labels.spelling_key, labels.with_names(written, settings.label_names))
            spelt = dict(zip(written, keys, strict=True))
            cells = {cell: lists.as_cell(sorted({spelt[name] for name in names})) for cell, names in each.items()}
            return table.assign(label=table["label"].map(cells).astype("str")), tuple(notes)
        names = sorted([*map(columns.canonical, settings.label_names)] or _indicators(table))
        if not names:
            raise NoAnswersError(f"{origin} has no column of labels, and none of 0 and 1. Set data.columns.label.")
        present = np.stack([_truths(table, name, origin) for name in names], axis=1)
        cells_of_rows = pd.array([lists.as_cell(np.array(names)[row].tolist()) for row in present], "str")
        note = f"The labels are the columns {', '.join(names):.300}. data.label_names names others."
        return table.assign(label=cells_of_rows), (note,) * (not settings.label_names)


def _names(cell: str) -> list[str]:
    listed = lists.items(cell)
    names = re.split(r"[|;,]|\s__label__", cell) if listed is None else listed
    return [name.strip() for name in names if name.strip()]


def _truths(table: pd.DataFrame, name: str, origin: str) -> np.ndarray:
    if name not in table:
        raise unknown(f"column of {origin} in data.label_names:", name, table.columns)
    truths = table[name].map({cell: _truth(cell) for cell in table[name].unique()})
    if len(odd := table[name][truths.isna()]):
        raise UserError(f"{origin}, line {odd.index[0]}: {name} is {quoted(odd.iloc[0])}, and not 0 or 1. Correct it.")
    return truths.to_numpy(bool)


def _totals(rows: Predictions, counts: np.ndarray) -> tuple[list[str], list[np.ndarray]]:
    """Returns the labels, and for each sample and label how often it is right, predicted and true."""
    codes, cells = pd.factorize(np.concatenate([rows["prediction"], rows["target"]]))
    each = list(map(json.loads, cells))
    places, names = pd.factorize(pd.Series([name for own in each for name in own], dtype="str"), sort=True)
    owners = np.repeat(np.arange(len(each)), [*map(len, each)])
    members = scipy.sparse.csr_array((np.ones(len(places)), (owners, places)), (len(each), len(names)))
    predicted, true = (members[side] for side in np.split(codes, 2))
    return list(names), [np.asarray(counts @ one) for one in (predicted * true, predicted, true)]


def _micro(rows: Predictions, counts: np.ndarray) -> np.ndarray:
    return f1_of(*(total.sum(axis=1) for total in _totals(rows, counts)[1]))


def _macro(rows: Predictions, counts: np.ndarray) -> np.ndarray:
    """Returns each sample's mean F1, over the labels that it has as a target or as a prediction."""
    right, predicted, true = _totals(rows, counts)[1]
    return np.asarray(f1_of(right, predicted, true).sum(axis=1) / np.maximum((predicted + true > 0).sum(axis=1), 1))


def _by_label(rows: Predictions) -> dict[str, dict[str, dict[str, float]]]:
    names, totals = _totals(rows, np.ones((1, len(rows["target"]))))
    each = zip(names, totals[2][0].tolist(), f1_of(*totals)[0].tolist(), strict=True)
    return {"label": {name: {"count": int(count), "micro_f1": f1} for name, count, f1 in each}}


class Multilabel(EncoderTask):
    schema = MultilabelSchema()
    metrics = (
        Metric("micro_f1", unweighted(_micro), weighted=_micro, breakdowns=_by_label),
        Metric("macro_f1", unweighted(_macro), weighted=_macro),
        EXACT_MATCH,
    )

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.labels = [labels.spelling_key(name) for name in spec.learned["labels"]]
        self.output_names = self.labels
        self.exported_config = {"problem_type": MULTI_LABEL}
        self.network = LabelsChooser(self.encoder, len(self.labels))
        if "shares" in spec.learned and self.encoder.has_head_bias:
            self.start_weights["head/bias"] = scipy.special.logit(np.array(spec.learned["shares"], np.float32))

    @classmethod
    def has_published_head(cls, config: Mapping[str, Any]) -> bool:
        return super().has_published_head(config) and config.get("problem_type") == MULTI_LABEL

    @classmethod
    def learn(cls, train: pd.DataFrame, spec: Spec) -> dict[str, Any]:
        counts = train["label"].map(json.loads).explode().value_counts().sort_index()
        if not 0 < len(counts) <= limits.CLASSES:
            raise UserError(f"The training rows have {len(counts):,} labels; 1 to {limits.CLASSES:,} are allowed.")
        ordered = labels.in_order_of(cls.published_labels(spec), [*counts.index])
        shares = ((counts[ordered or counts.index] + 1) / (len(train) + 2)).tolist()
        names = {"labels": ordered or list(counts.index), "shares": shares, "new_head": not ordered}
        return super().learn(train, spec) | names

    def encode(self, table: pd.DataFrame) -> Encoded:
        codes, cells = pd.factorize(table["label"])
        present = np.array([np.isin(self.labels, json.loads(cell or "[]")) for cell in cells], np.int32)[codes]
        return self.one_example_each(table, present)

    @classmethod
    def score_given(cls, table: pd.DataFrame, given: pd.Series, settings: ReadSettings, place: Place) -> pd.DataFrame:
        cells = label_structures.as_lists(given.replace("", "[]"), "", strict=False)
        if len(odd := cells.index[cells.str.startswith("{") | cells.str.match(r"\[\s*[\[{]")]):
            raise UserError(f"{place(odd[0])}: the answer {quoted(given[odd[0]])} is no list of labels.")
        predictions = cls.schema.complete(pd.DataFrame({"label": cells}), "The answers", settings, True)[0]["label"]
        rows = pd.DataFrame({"prediction": predictions, "target": table["label"].array})
        named = [{name for cell in rows[side].unique() for name in json.loads(cell)} for side in rows]
        if all(named) and {*map(str.isdecimal, named[0])} == {True} != {*map(str.isdecimal, named[1])}:
            raise UserError(f"{place(0)}: the answers number their labels. Name them in order with data.label_names.")
        return rows.assign(exact_match=rows["prediction"] == rows["target"])

    def limitations(self, table: pd.DataFrame) -> list[str]:
        unseen = sorted({name for cell in table["label"].unique() for name in json.loads(cell)} - {*self.labels})
        return [f"Some labels are not the model's, and count as missed: {', '.join(unseen):.200}."] * bool(unseen)

    def read(self, table: pd.DataFrame, inputs: Encoded, results: Results) -> pd.DataFrame:
        """Returns each row's predicted labels. The confidence is that of its least sure decision."""
        chances = scipy.special.expit(np.diff(results["logits"].astype(float), axis=2)[..., 0])
        given = chances > self.spec.decode.threshold
        predictions = [lists.as_cell(sorted(np.array(self.labels)[row].tolist())) for row in given]
        rows = pd.DataFrame({"prediction": predictions, "target": table["label"].array})
        rows["confidence"] = np.where(given, chances, 1 - chances).min(axis=1)
        if len(self.labels) <= _SHOWN_PROBABILITIES:
            by_label = (dict(zip(self.labels, row, strict=True)) for row in chances.round(6).tolist())
            rows["probabilities"] = list(map(json.dumps, by_label))
        return rows.assign(exact_match=rows["prediction"] == rows["target"])
