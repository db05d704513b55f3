"""From a sequence of tokens to another. Tokens are separated by spaces, and nothing is ever cut."""

import collections
import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from robust_jax.compositional.short_forms import POINTER, SHORT_FORMS
from robust_jax.core import limits
from robust_jax.core.errors import UserError
from robust_jax.input_pipeline.encoded import Encoded, Ragged
from robust_jax.input_pipeline.lexicon import induce_lexicon
from robust_jax.input_pipeline.shapes import round_up
from robust_jax.models.decoding import Decoder
from robust_jax.models.registry import BODIES
from robust_jax.models.seq2seq import END, RESERVED, START, UNKNOWN, Seq2Seq
from robust_jax.tasks import metrics
from robust_jax.tasks.base import Columns, Inference, Spec, Task

_NO_TOKEN = "<unk>"
_UNLABELLED_LENGTH = 511
_FUNCTION_WORD_SHARE = 0.01  # of the source tokens


def score_strings(predictions: list[str], table: pd.DataFrame, valid: Iterable[bool]) -> pd.DataFrame:
    """Compares text with text. An output that is not `valid` matches nothing."""
    targets = table["target"].tolist()
    rows = [
        (
            prediction,
            target,
            ok and prediction.split() == target.split(),
            ok and metrics.order_free_match(prediction, target),
        )
        for prediction, target, ok in zip(predictions, targets, valid, strict=True)
    ]
    return pd.DataFrame(rows, columns=["prediction", "target", "exact_match", "order_free_match"])


def vocabulary(counts: collections.Counter[str], min_count: int = 1) -> dict[str, int]:
    """Ids in order of frequency, after the reserved ones."""
    ranked = sorted((word for word in counts if counts[word] >= min_count), key=lambda word: (-counts[word], word))
    return {word: index for index, word in enumerate(ranked, RESERVED)}


def count_words(texts: Iterable[str]) -> collections.Counter[str]:
    return collections.Counter(itertools.chain.from_iterable(map(str.split, texts)))


class Transduction(Task):
    metrics = ("exact_match", "order_free_match")

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        model = self._model = spec.model
        body = BODIES["transformer" if model.name == "auto" else model.name](model)
        self._form = SHORT_FORMS[spec.decode.short_form]
        source_counts, target_counts = (collections.Counter(spec.learned[side]) for side in ("source", "target"))
        if model.pointers:
            target_counts = collections.Counter({t: n for t, n in target_counts.items() if not POINTER.fullmatch(t)})
        self._seen = set(source_counts)
        self._source_ids, self._target_ids = vocabulary(source_counts, model.min_count), vocabulary(target_counts)
        self._size = RESERVED + len(self._target_ids)
        self._lexicon = {}
        if model.output == "lexicon":
            induced = spec.learned["lexicon"]
            self._lexicon = {word: token for word, token in induced.items() if token in self._target_ids}
            self.artifacts = {"lexicon": self._lexicon}
        elif model.output == "copy":
            self._lexicon = {word: word for word in self._target_ids}
        lexical = {self._target_ids[token] for token in self._lexicon.values()} if model.output == "lexicon" else ()
        frequent = RESERVED + sum(count >= model.min_count for count in target_counts.values())
        common = _FUNCTION_WORD_SHARE * source_counts.total()
        function_words = RESERVED + sum(count >= common for count in source_counts.values())
        self.network = Seq2Seq(
            body, RESERVED + len(self._source_ids), self._size, function_words, frequent, tuple(sorted(lexical))
        )

    @classmethod
    def learn(cls, train: pd.DataFrame, spec: Spec) -> dict[str, Any]:
        sources = train["source"].tolist()
        targets = list(map(SHORT_FORMS[spec.decode.short_form].shorten, train["target"].tolist(), sources))
        lexicon = induce_lexicon(zip(sources, targets, strict=True)) if spec.model.output == "lexicon" else {}
        return {"source": count_words(sources), "target": count_words(targets), "lexicon": lexicon}

    def encode(self, table: pd.DataFrame) -> Encoded:
        ids = [[self._target_id(token) for token in target.split()] for target in self._short_targets(table)]
        target = within_limit(
            "target", Ragged.of(ids=[[START, *row] for row in ids], next=[[*row, END] for row in ids])
        )
        return Encoded({"source": self._sources(table), "target": target}, {}, np.arange(len(table)))

    def inference(self, table: pd.DataFrame) -> Inference:
        length = output_length(self.spec, max(len(target.split()) for target in self._short_targets(table)))
        inputs = Encoded({"source": self._sources(table)}, {}, np.arange(len(table)))
        return Inference(Decoder(self.network, length, self.spec.decode.beam), inputs, "padded")

    def read(self, table: pd.DataFrame, inputs: Encoded, results: Columns) -> pd.DataFrame:
        names = [_NO_TOKEN] * RESERVED + list(self._target_ids)
        predictions, valid = [], []
        for source, row in zip(table["source"].tolist(), results["tokens"].tolist(), strict=True):
            ids = row[: row.index(END)] if END in row else row
            words = source.split()
            tokens = [names[i] if i < self._size else self._source_token(i, words) for i in ids]
            predictions.append(self._form.expand(" ".join(tokens), source))
            valid.append(END in row and min(ids, default=RESERVED) >= RESERVED)
        return score_strings(predictions, table, valid).assign(
            confidence=np.exp(results["log_probability"].astype(float))
        )

    def _short_targets(self, table: pd.DataFrame) -> list[str]:
        return list(map(self._form.shorten, table["target"].tolist(), table["source"].tolist()))

    def _sources(self, table: pd.DataFrame) -> Ragged:
        rows = [source.split() for source in table["source"].tolist()]
        ids = [[*(self._source_ids.get(word, UNKNOWN) for word in row), END] for row in rows]
        translations = [[*itertools.starmap(self._translation, enumerate(row)), -1] for row in rows]
        return within_limit("source", Ragged.of(ids=ids, translations=translations))

    def _translation(self, position: int, word: str) -> int:
        if word in self._lexicon:
            return self._target_ids[self._lexicon[word]]
        copied = self._model.output == "copy" or (self._model.output == "lexicon" and word not in self._seen)
        return self._size + 2 * position if copied else -1

    def _target_id(self, token: str) -> int:
        if self._model.pointers and (pointer := POINTER.fullmatch(token)):
            return self._size + 2 * int(pointer[1]) + 1
        return self._target_ids.get(token, UNKNOWN)

    def _source_token(self, index: int, words: list[str]) -> str:
        position, is_pointer = divmod(index - self._size, 2)
        return f"@{position}" if is_pointer or position >= len(words) else words[position]


def output_length(spec: Spec, longest: int) -> int:
    """The steps to decode for. They tell the decoder nothing about a row: an output must still end by itself."""
    if spec.decode.max_length:
        return spec.decode.max_length + 1
    if longest > limits.SEQUENCE_TOKENS:
        raise _too_long("target", longest)
    return round_up((longest or _UNLABELLED_LENGTH) + 1, 16)


def within_limit(side: str, sequences: Ragged) -> Ragged:
    if sequences.lengths.max() - 1 > limits.SEQUENCE_TOKENS:
        raise _too_long(side, sequences.lengths.max() - 1)
    return sequences


def _too_long(side: str, length: int) -> UserError:
    return UserError(
        f"A {side} has {length:,} tokens, over the limit of {limits.SEQUENCE_TOKENS:,}. Shorten or remove it."
    )
