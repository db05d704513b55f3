"""Defines the tasks that a decoder does through a prompt, with no training: by scoring answers, or by writing one."""

import dataclasses
import itertools
import json
import logging
import re
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import numpy as np
import pandas as pd

from robust_jax.core import limits
from robust_jax.core.errors import UserError
from robust_jax.core.types import Array, Batch, PyTree
from robust_jax.input_pipeline.encoded import Encoded
from robust_jax.models.pretrained import families
from robust_jax.models.pretrained.heads import PublishedHead
from robust_jax.prompting import calibration
from robust_jax.prompting.prompt import Prompt
from robust_jax.prompting.rendering import GUARD, Query, Renderer, Row, guarded_tokenizer
from robust_jax.prompting.tokens import QueryTokenizer, shared_length
from robust_jax.readers import columns, labels
from robust_jax.readers.documents import YES_NO
from robust_jax.readers.questions import OPTION_LISTS
from robust_jax.readers.schema import TEXT_COLUMNS
from robust_jax.readers.settings import Columns
from robust_jax.tasks.base import Inference, Prefix, Results, Spec, Task
from robust_jax.tasks.causal import CausalText
from robust_jax.tasks.choice import Choice, options_of, read_choices, right_options
from robust_jax.tasks.classification import Classification, read_classes
from robust_jax.tasks.encoder_task import mean_token
from robust_jax.tasks.generation import Generation, score_strings
from robust_jax.tasks.metrics import Metric, answer_scores
from robust_jax.tasks.span import Span

_ANSWERS = ("label", "target", "answers", "answer_start")
_PROBES = ("a", "Z", "7")  # inputs whose prompts share only what all rows' do
_SHORTEST_PREFIX = 8  # tokens that repay a program of their own


@dataclasses.dataclass(frozen=True)
class _Score:
    network: nn.Module
    features: bool

    def __call__(self, params: PyTree, batch: Batch) -> dict[str, Array]:
        mutable = ["intermediates"] * self.features
        applied: Any = self.network.apply({"params": params}, batch, method="score", mutable=mutable)
        return applied[0] | mean_token(applied[1], len(batch.slots))


class Prompted(Task):
    """Prompts a decoder. `spec.learned` has the `prompt`, the `columns` of its fields, and its `demonstrations`."""

    published_head = PublishedHead.LANGUAGE

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        learned, self._text = spec.learned, CausalText(spec)
        self.prompt, self.network = Prompt(**learned["prompt"]), self._text.network
        self.further_columns = self.prompt.fields
        tokenizer, context = guarded_tokenizer(learned["tokenizer"]), min(self._text.context, limits.PROMPT_TOKENS)
        parts = learned["columns"], learned["demonstrations"], tokenizer, learned["tokenizer_config"]
        self._renderer = Renderer(self.prompt, *parts)
        self._tokens = QueryTokenizer(
            tokenizer, not self.prompt.chat, self._text.start, context, self._text.soft_prompt
        )

    @property
    def frozen_weights(self) -> dict[str, np.ndarray]:
        return self.start_weights

    def changed(self, demonstrations: Sequence[Row] | None = None, **changes: Any) -> "Prompted":
        """Returns a copy of the task with other demonstrations, or other keys of the prompt."""
        learned = self.spec.learned | {"prompt": vars(self.prompt.replace(**changes))}
        learned |= {} if demonstrations is None else {"demonstrations": list(demonstrations)}
        return type(self)(dataclasses.replace(self.spec, learned=learned))

    def records(self, table: pd.DataFrame) -> list[Row]:
        """Returns solved rows in the form of demonstrations."""
        self._rows(table)
        if self.prompt.labels:
            table = labels.match_labels(table, list(self.prompt.labels), "The demonstrations")
            if not table["label"].isin(self.prompt.labels).all():
                raise UserError("A demonstration has a label that [labels] has no text for. Add it there.")
        kept = {*self.spec.learned["columns"].values(), *TEXT_COLUMNS, "options", self.schema.answer}
        records: Any = table.filter(sorted(kept)).astype("str").to_dict("records")
        return list(records)

    def described(self, table: pd.DataFrame) -> dict[str, Any]:
        """Returns the prompt's description for a report, with the first row's prompt as an example."""
        text, endings = self._renderer.query(self._rows(table[:1])[0])
        shown = {"example": text.replace(GUARD, ""), "answers": [ending.replace(GUARD, "") for ending in endings]}
        return shown | {"shots": len(self.spec.learned["demonstrations"]), "calibration": self.prompt.calibration}

    def encode(self, table: pd.DataFrame) -> Encoded:
        return self.inference(table).inputs

    def limitations(self, table: pd.DataFrame) -> list[str]:
        shown = self.spec.learned["columns"].values()
        unused = [name for name in TEXT_COLUMNS if name in table and name not in shown and table[name].ne("").any()]
        return [f"The template has no {{{name}}}, so the model does not see that text." for name in unused]

    def _rows(self, table: pd.DataFrame) -> list[Any]:
        needed = {*self.spec.learned["columns"].values(), *["options"] * bool(self.prompt.options)}
        if missing := needed - {*table}:
            known = ", ".join(f"{{{name}}}" for name in table if name not in _ANSWERS)
            raise UserError(f"The template has {{{min(missing)}}}, which these rows lack. They have: {known:.300}.")
        return table[sorted(needed)].to_dict("records")

    def _asking(
        self, table: pd.DataFrame, rows: list[Row], further: Sequence[Query] = (), room: int = 0
    ) -> tuple[Encoded, Prefix]:
        def name_of(place: int) -> str:
            return f"the row with id {table.get('id', table.index.to_series()).iloc[min(place, len(table) - 1)]}"

        listed = ({"options": json.dumps([text])} if self.prompt.options else {} for text in _PROBES)
        probes = self._tokens.ids([query.text for query in map(self._renderer.with_inputs, listed, _PROBES)])
        prefix = probes[0][: shared_length(*probes)] if shared_length(*probes) >= _SHORTEST_PREFIX else []
        inputs = self._tokens.encode(itertools.chain(map(self._renderer.query, rows), further), prefix, room, name_of)
        inputs = inputs.replace(rows=np.where(inputs.rows < len(rows), inputs.rows, -1))
        return inputs, Prefix(self.network, np.array(prefix, np.int32))


class _Scored(Prompted):
    """Scores fixed answers. Its results have their own `log_probabilities`, and the `logits` after calibration."""

    def inference(self, table: pd.DataFrame, features: bool = False) -> Inference:
        rows, count = self._rows(table), len(table)
        correction = calibration.correction(self.prompt.calibration, self._renderer, rows, self.prompt.seed)
        inputs, prefix = self._asking(table, rows, correction.queries)

        def finish(results: Results) -> dict[str, np.ndarray]:
            logits = correction.logits(*np.split(results["log_probabilities"].astype(float), [count]))
            return {name: x[:count] for name, x in results.items()} | {"logits": logits[:, None].astype(np.float32)}

        inputs = inputs.replace(labels=np.pad(self.right_places(table), (0, len(correction.queries))).astype(np.int32))
        return Inference(_Score(self.network, features), inputs, "packed", prefix, finish)

    def inference_with_features(self, table: pd.DataFrame) -> Inference:
        return self.inference(table, features=True)

    def right_places(self, table: pd.DataFrame) -> np.ndarray:
        raise NotImplementedError


class PromptedClassification(_Scored):
    schema, metrics = Classification.schema, Classification.metrics

    def right_places(self, table: pd.DataFrame) -> np.ndarray:
        return pd.Index(self.spec.learned["labels"]).get_indexer(pd.Index(table["label"]))

    def read(self, table: pd.DataFrame, inputs: Encoded, results: Results) -> pd.DataFrame:
        return read_classes(self.spec.learned["labels"], table, results["logits"])


class PromptedChoice(_Scored):
    """Adds lm-evaluation-harness's scores, which are uncalibrated: `acc`, and `acc_norm`, by character of an option."""

    schema, metrics = Choice.schema, (*Choice.metrics, Metric("acc"), Metric("acc_norm"))

    def right_places(self, table: pd.DataFrame) -> np.ndarray:
        return right_options(table)

    def read(self, table: pd.DataFrame, inputs: Encoded, results: Results) -> pd.DataFrame:
        summed = results["log_probabilities"].astype(float)
        lengths = np.ones(summed.shape)
        for row, options in enumerate(options_of(table) if self.prompt.options == "text" else ()):
            lengths[row, : len(options)] = [max(len(option), 1) for option in options]
        scores = {"acc": summed, "acc_norm": summed / lengths}
        right = {name: read_choices(table, values[:, None])["accuracy"] for name, values in scores.items()}
        return read_choices(table, results["logits"]).assign(**right)


class PromptedGeneration(Prompted):
    schema, metrics = Generation.schema, Generation.metrics

    def inference(self, table: pd.DataFrame) -> Inference:
        inputs, prefix = self._asking(table, self._rows(table), room=self.prompt.max_tokens)
        decoder = self._text.decoder(self.prompt.max_tokens, self.spec.decode.beam, self.prompt.stop)
        return Inference(decoder, inputs, "padded", prefix)

    def read(self, table: pd.DataFrame, inputs: Encoded, results: Results) -> pd.DataFrame:
        texts, lengths = self._text.outputs(results["tokens"])
        stops = "|".join(map(re.escape, self.prompt.stop)) or "(?!)"
        parts = [re.split(stops, text, maxsplit=1) for text in texts]
        is_full = lengths == self.prompt.max_tokens
        if unfinished := sum(len(own) == 1 and full for own, full in zip(parts, is_full, strict=True)):
            message = "%d answers reached the prompt's max_tokens, %d, and end there."
            logging.getLogger(__name__).warning(message, unfinished, self.prompt.max_tokens)
        predictions = self._scored([own[0].strip() for own in parts], table)
        return predictions.assign(confidence=np.exp(results["log_probability"].astype(float)))

    def _scored(self, texts: list[str], table: pd.DataFrame) -> pd.DataFrame:
        return score_strings(texts, table)


class PromptedReading(PromptedGeneration):
    schema, metrics = Span.schema, Span.metrics  # type: ignore[assignment]

    def _scored(self, texts: list[str], table: pd.DataFrame) -> pd.DataFrame:
        yes_no = table["text_pair"].str.startswith(YES_NO)
        right, f1 = zip(*map(answer_scores, texts, map(json.loads, table["answers"]), yes_no), strict=True)
        return pd.DataFrame({"prediction": texts, "target": table["label"].array, "exact_match": right, "f1": f1})


PROMPTED: dict[str, type[Prompted]] = {
    task.schema.name: task for task in (PromptedClassification, PromptedChoice, PromptedGeneration, PromptedReading)
}


def task_of(prompt: Prompt) -> str:
    """Returns the name of the task that a prompt is written for."""
    if not prompt.generates:
        return (PromptedClassification if prompt.labels else PromptedChoice).schema.name
    is_reading = Span.schema.has({*map(columns.canonical, prompt.fields)}, "text", "text_pair")
    return (PromptedReading if is_reading else PromptedGeneration).schema.name


def with_prompt(spec: Spec, prompt: Prompt, named: Columns, demonstrations: pd.DataFrame | None) -> Prompted:
    """Returns the spec's decoder under a prompt. A field is a role, one of its usual names, or any column."""
    config, task = spec.learned.get("config"), PROMPTED[task_of(prompt)]
    if not (config and families.is_decoder(config)):
        raise UserError(f"A prompt needs a decoder, such as distilbert/distilgpt2, and {spec.model.name} is none.")
    roles = {role: names for role, names in task.schema.roles.items() if role != "group"}
    known = {name: role for role, names in roles.items() for name in names}
    known |= dict.fromkeys(OPTION_LISTS if prompt.options else (), "options")
    known |= {role: role for role in roles}
    known |= {columns.canonical(name): role for role, name in vars(named).items() if name and role in roles}
    of_fields = {field: known.get(columns.canonical(field), columns.canonical(field)) for field in prompt.fields}
    if leaks := [field for field, column in of_fields.items() if column in _ANSWERS]:
        raise UserError(
            f"The template has {{{leaks[0]}}}, which gives the answer away. End it where the answer begins."
        )
    learned = {key: spec.learned[key] for key in ("config", "tokenizer", "tokenizer_config")}
    learned |= {"prompt": vars(prompt), "columns": of_fields, "labels": list(prompt.labels), "demonstrations": []}
    made = task(Spec(task.schema.name, spec.model, spec.decode, learned))
    return made if demonstrations is None else made.changed(made.records(demonstrations))
