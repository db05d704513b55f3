"""Defines multiple choice and cloze: each option is read with its passage and question, and scored."""

import dataclasses
import json
import re
from collections.abc import Set
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from robust_jax.core.capabilities import Capability
from robust_jax.core.errors import UserError, quoted
from robust_jax.input_pipeline.encoded import Encoded, Ragged
from robust_jax.models.heads import Chooser
from robust_jax.models.pretrained.heads import PublishedHead
from robust_jax.readers import columns, questions
from robust_jax.readers.labels import spelling_key
from robust_jax.readers.schema import GROUP_ROLE, PASSAGE_NAMES, Roles, TaskSchema
from robust_jax.readers.settings import Columns, ReadSettings
from robust_jax.tasks.base import Place, Results, Spec
from robust_jax.tasks.classification import likeliest
from robust_jax.tasks.encoder_task import EncoderTask
from robust_jax.tasks.metrics import ACCURACY, answer_scores

_BLANK = re.compile(r"@placeholder|(?<!\w)_+(?!\w)")


def options_of(table: pd.DataFrame) -> list[list[str]]:
    return list(map(json.loads, table["options"].tolist()))


def right_options(table: pd.DataFrame) -> np.ndarray:
    pairs = zip(options_of(table), table["label"], strict=True)
    return np.array([options.index(label) if label else 0 for options, label in pairs], np.int32)


def _as_pairs(table: pd.DataFrame) -> pd.DataFrame:
    """Returns a row for each option: the passage, and the question with the option in its blank or after it."""
    pairs = []
    for passage, question, options in zip(table["text"], table["text_pair"], options_of(table), strict=True):
        first, second = (passage, question) if passage or _BLANK.search(question) else (question, "")
        before, *after = _BLANK.split(second, maxsplit=1)
        pairs += [(first, before + option + after[0] if after else f"{second} {option}".strip()) for option in options]
    return pd.DataFrame(pairs, columns=["text", "text_pair"])


class ChoiceSchema(TaskSchema):
    name = "choice"
    capabilities = Capability.FIXED_CLASSES | Capability.OPTIONS | Capability.FREE_TEXT
    roles: ClassVar[Roles] = {
        "text": (*PASSAGE_NAMES, "sent1", "premise", "dialogue"),
        "text_pair": ("question", "query", "sent2"),
        "label": ("answer", "answerkey", "correct", "answer_key", "correct_answer"),
        **GROUP_ROLE,
    }
    inputs = ()  # it may have no passage, or no question
    lists_answers = True
    passage = "text"

    def recognises(self, present: Set[str], columns: Columns) -> bool:
        return questions.has_options(present)

    def name_columns(self, table: pd.DataFrame, columns: Columns) -> Columns:
        """Takes a column of a less usual name as the passage, if none has a usual one."""
        present = {*table.columns}
        others = [name for name in ("sentence", "ctx", "goal", "prompt", "stem") if name in present]
        is_needed = others and not (columns.text or self.has(present, "text"))
        return dataclasses.replace(columns, text=others[0]) if is_needed else columns

    def suits_cells(self, head: pd.DataFrame) -> bool:
        lists = head.loc[:, head.columns.isin(questions.OPTION_LISTS)]
        return lists.empty or any(cell.lstrip().startswith(("[", "{")) for cell in lists.to_numpy().ravel())

    def complete(
        self, table: pd.DataFrame, origin: str, settings: ReadSettings, labelled: bool
    ) -> tuple[pd.DataFrame, tuple[str, ...]]:
        blanks = {name: "" for name in ("text", "text_pair") if name not in table}
        table = questions.with_options(table.assign(**blanks), origin, labelled)
        if len(blanks) == 2 and (unread := columns.with_sentences(table.drop(columns=["options", "answers", "label"]))):
            raise UserError(f"{origin} has options and no question. Name it, as in data.columns.text={unread[0]}.")
        return table, ()


class Choice(EncoderTask):
    schema = ChoiceSchema()
    metrics = (ACCURACY,)
    published_head = PublishedHead.CHOICE

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.network = Chooser(self.encoder, 1)

    @classmethod
    def learn(cls, train: pd.DataFrame, spec: Spec) -> dict[str, Any]:
        return super().learn(_as_pairs(train), spec)

    def encode(self, table: pd.DataFrame) -> Encoded:
        counts = np.array(list(map(len, options_of(table))))
        tokens, cut = self.text.encode(_as_pairs(table))
        present = np.arange(counts.max()) < counts[:, None]
        lengths = np.zeros(present.shape, np.int32)
        lengths[present] = tokens.lengths
        truncated = len(np.unique(np.nonzero(present)[0][cut]))
        stream = Ragged.from_flat(tokens.values, lengths.ravel(), tokens.file)
        return Encoded(stream, np.arange(len(table)), labels=right_options(table), truncated=truncated)

    @classmethod
    def score_given(cls, table: pd.DataFrame, given: pd.Series, settings: ReadSettings, place: Place) -> pd.DataFrame:
        """Scores answers that are each an option's text, its letter, or its place from 0."""
        chosen = []
        for row, (answer, options) in enumerate(zip(given, options_of(table), strict=True)):
            marks = {mark: one for index, one in enumerate(options) for mark in (str(index), chr(ord("a") + index))}
            marks |= {spelling_key(option): option for option in options}
            key = spelling_key(answer)
            if (option := answer if answer in options else marks.get(key, marks.get(key.strip("().")))) is None:
                raise UserError(
                    f"{place(row)}: the answer {quoted(answer)} is no option's text, letter or place from 0."
                )
            chosen.append(option)
        return _scored(table, chosen)

    def read(self, table: pd.DataFrame, inputs: Encoded, results: Results) -> pd.DataFrame:
        return read_choices(table, results["logits"])


def read_choices(table: pd.DataFrame, logits: np.ndarray) -> pd.DataFrame:
    chosen, confidence = likeliest(logits)
    predictions = [options[index] for options, index in zip(options_of(table), chosen, strict=True)]
    rows = _scored(table, predictions)
    rows.insert(2, "confidence", confidence)
    return rows


def _scored(table: pd.DataFrame, predictions: list[str]) -> pd.DataFrame:
    pairs = list(zip(predictions, map(json.loads, table["answers"]), strict=True))
    rows = pd.DataFrame({"prediction": predictions, "target": table["label"].array})
    if not table["text_pair"].str.contains("@placeholder", regex=False).all():
        return rows.assign(accuracy=[option in answers for option, answers in pairs])
    right, f1 = zip(*(answer_scores(*pair) for pair in pairs), strict=True)  # ReCoRD is scored as SQuAD is
    return rows.assign(accuracy=right, exact_match=right, f1=f1)
