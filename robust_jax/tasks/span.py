"""Defines extractive QA. A long passage is read in overlapping windows, each of which is one example."""

import dataclasses
import json
from collections.abc import Set
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import scipy.special

from robust_jax.core.capabilities import Capability
from robust_jax.input_pipeline.encoded import Encoded
from robust_jax.models.heads import SpanFinder
from robust_jax.models.pretrained.heads import PublishedHead
from robust_jax.readers import facts, questions
from robust_jax.readers.documents import YES_NO
from robust_jax.readers.schema import GROUP_ROLE, PASSAGE_NAMES, Roles, TaskSchema
from robust_jax.readers.settings import Columns, ReadSettings
from robust_jax.tasks import supporting_facts
from robust_jax.tasks.base import Place, Results, Spec
from robust_jax.tasks.encoder_task import EncoderTask
from robust_jax.tasks.metrics import EXACT_MATCH, Metric, answer_scores


class SpanSchema(TaskSchema):
    name = "span"
    capabilities = Capability.FIXED_CLASSES | Capability.SPANS | Capability.FREE_TEXT
    roles: ClassVar[Roles] = {
        "text": ("question",),
        "text_pair": PASSAGE_NAMES,
        "label": ("answer", "answer_text"),
        **GROUP_ROLE,
    }
    inputs = ("text", "text_pair")
    lists_answers = has_offsets = True
    passage = "text_pair"
    editable = ("text",)  # the answer's offset counts the passage's characters

    def recognises(self, present: Set[str], columns: Columns) -> bool:
        has_answers = present & {"answers", *self.roles["label"]}
        return "answer_start" in present or bool(present & {*PASSAGE_NAMES} and has_answers)

    def complete(
        self, table: pd.DataFrame, origin: str, settings: ReadSettings, labelled: bool
    ) -> tuple[pd.DataFrame, tuple[str, ...]]:
        if facts.has_facts(table):
            facts.check(table, origin)
        return questions.with_spans(table, origin, labelled)


class Span(EncoderTask):
    schema = SpanSchema()
    metrics = (Metric("f1"), EXACT_MATCH)
    default_model = "transformer"
    published_head = PublishedHead.SPAN
    per_token = True
    default_length = 384
    output_names = ("start", "end")

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self._marks_support = spec.learned.get("marks_support", False)
        self.network = SpanFinder(self.encoder, self.max_length, self._marks_support)

    @classmethod
    def learn(cls, train: pd.DataFrame, spec: Spec) -> dict[str, Any]:
        own = {"marks_support": True} if facts.has_facts(train) else {}
        return {**super().learn(train, spec), "unanswerable": bool((train["label"] == "").any()), **own}

    def encode(self, table: pd.DataFrame) -> Encoded:
        """Returns the windows as examples. One that lacks part of the answer is trained to say that it has none."""
        windows = self.text.windows(table, self.spec.decode.window_overlap)
        begins = table["answer_start"].to_numpy()
        if self._marks_support:
            values = windows.inputs.values | {"supports": supporting_facts.marks(table, windows)}
            windows = windows.replace(inputs=dataclasses.replace(windows.inputs, values=values))
            begins = supporting_facts.answer_starts(table) if facts.has_facts(table) else begins
        begins = begins[windows.rows]
        ends = begins + table["label"].str.len().to_numpy()[windows.rows]
        targets = np.zeros((len(windows), 2), np.int32)
        for index in np.flatnonzero(begins >= 0).tolist():
            first, stop = windows.columns["passage"][index]
            characters = windows.characters.sequence(index, "begin"), windows.characters.sequence(index, "end")
            starts, stops = (offsets[first:stop] for offsets in characters)
            if len(starts) and starts[0] <= begins[index] and ends[index] <= stops[-1]:
                last = np.searchsorted(starts, ends[index]) - 1
                targets[index] = first + np.searchsorted(stops, begins[index], "right"), first + last
        return windows.replace(labels=targets)

    @property
    def _may_refuse(self) -> bool:
        return self.spec.learned.get("unanswerable", False) or self.spec.decode.may_refuse

    def limitations(self, table: pd.DataFrame) -> list[str]:
        unanswerable = 0 if self._may_refuse else (table["answers"] == "[]").sum()
        advice = "If it was trained to refuse, set decode.may_refuse."
        note = f"{unanswerable:,} questions have no answer, and the model always gives one. {advice}"
        return [note] if unanswerable else []

    def deciding_examples(self, inputs: Encoded, results: Results) -> np.ndarray:
        return pd.Series(self._best_spans(results["logits"])[0]).groupby(inputs.rows).idxmax().to_numpy()

    def read(self, table: pd.DataFrame, inputs: Encoded, results: Results) -> pd.DataFrame:
        logits, answers = results["logits"], list(map(json.loads, table["answers"].tolist()))
        scores, starts, ends = self._best_spans(logits)
        no_answer = pd.Series(logits[:, :, 0].sum(axis=1)).groupby(inputs.rows).min().to_numpy()
        windows = self.deciding_examples(inputs, results)
        rows = []
        for row, (window, passage) in enumerate(zip(windows, table["text_pair"], strict=True)):
            first, stop = inputs.columns["passage"][window]
            refused = first == stop or (self._may_refuse and no_answer[row] > scores[window])
            span = (0, 0) if refused else (starts[window], ends[window])
            begin, end = (inputs.characters.sequence(window, n)[i] for n, i in zip(("begin", "end"), span, strict=True))
            text = "" if refused else passage[begin:end]
            probabilities = scipy.special.softmax(logits[window].astype(float), axis=-1)[(0, 1), span]
            rows.append((text, probabilities.prod(), *answer_scores(text, answers[row], passage.startswith(YES_NO))))
        predictions = pd.DataFrame(rows, columns=["prediction", "confidence", "exact_match", "f1"])
        predictions.insert(1, "target", table["label"].array)
        if "support" in results and facts.has_facts(table):
            support = supporting_facts.scores(table, inputs, results["support"], predictions["prediction"])
            return predictions.join(support)
        return predictions

    @classmethod
    def score_given(cls, table: pd.DataFrame, given: pd.Series, settings: ReadSettings, place: Place) -> pd.DataFrame:
        each = zip(given, map(json.loads, table["answers"]), table["text_pair"].str.startswith(YES_NO), strict=True)
        rows = pd.DataFrame([answer_scores(*row) for row in each], columns=["exact_match", "f1"])
        return pd.concat([pd.DataFrame({"prediction": given, "target": table["label"].array}), rows], axis=1)

    def margins(self, inputs: Encoded, results: Results) -> np.ndarray:
        """Returns, for each row, how far its best span's logits are above those of no answer."""
        margins = self._best_spans(results["logits"])[0] - results["logits"][:, :, 0].sum(axis=1)
        return np.asarray(margins[self.deciding_examples(inputs, results)])

    def _best_spans(self, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        size, windows = logits.shape[-1], np.arange(len(logits))
        scores, starts, ends = np.full(len(logits), -np.inf), np.zeros_like(windows), np.zeros_like(windows)
        for extra in range(min(self.spec.decode.answer_tokens, size - 1)):
            sums = logits[:, 0, 1 : size - extra] + logits[:, 1, 1 + extra :]
            best = sums.argmax(axis=1)
            better = sums[windows, best] > scores
            scores[better] = sums[windows, best][better]
            starts[better] = best[better] + 1
            ends[better] = starts[better] + extra
        return scores, starts, ends
