"""Multiple choice and cloze: each option is read with its passage and question, and scored."""

import json
import re
from typing import Any

import numpy as np
import pandas as pd

from robust_jax.input_pipeline.encoded import Encoded, Ragged
from robust_jax.models.heads import Chooser
from robust_jax.tasks.base import Columns, Spec
from robust_jax.tasks.classification import likeliest
from robust_jax.tasks.encoder_task import EncoderTask

_BLANK = re.compile(r"@placeholder|(?<!\w)_+(?!\w)")


def options_of(table: pd.DataFrame) -> list[list[str]]:
    return list(map(json.loads, table["options"].tolist()))


def _as_pairs(table: pd.DataFrame) -> pd.DataFrame:
    """A row for each option: the passage, and the question with the option in its blank or after it."""
    pairs = []
    for passage, question, options in zip(table["text"], table["text_pair"], options_of(table), strict=True):
        first, second = (passage, question) if passage or _BLANK.search(question) else (question, "")
        before, *after = _BLANK.split(second, maxsplit=1)
        pairs += [(first, before + option + after[0] if after else f"{second} {option}".strip()) for option in options]
    return pd.DataFrame(pairs, columns=["text", "text_pair"])


class Choice(EncoderTask):
    metrics = ("accuracy",)

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.network = Chooser(self.encoder, 1)

    @classmethod
    def learn(cls, train: pd.DataFrame, spec: Spec) -> dict[str, Any]:
        return super().learn(_as_pairs(train), spec)

    def encode(self, table: pd.DataFrame) -> Encoded:
        options = options_of(table)
        counts = np.array(list(map(len, options)))
        tokens, cut = self.text.encode(_as_pairs(table))
        present = np.arange(counts.max()) < counts[:, None]
        lengths = np.zeros(present.shape, np.int32)
        lengths[present] = tokens.lengths
        right = [row.index(label) if label else 0 for row, label in zip(options, table["label"], strict=True)]
        truncated = len(np.unique(np.nonzero(present)[0][cut]))
        stream = Ragged.from_flat(tokens.values, lengths.ravel())
        return Encoded({"text": stream}, {"label": np.array(right, np.int32)}, np.arange(len(table)), truncated)

    def read(self, table: pd.DataFrame, inputs: Encoded, results: Columns) -> pd.DataFrame:
        chosen, confidence = likeliest(results["logits"])
        predictions = [options[index] for options, index in zip(options_of(table), chosen, strict=True)]
        right = [found in json.loads(answers) for found, answers in zip(predictions, table["answers"], strict=True)]
        return pd.DataFrame(
            {"prediction": predictions, "target": table["label"].array, "confidence": confidence, "accuracy": right}
        )
