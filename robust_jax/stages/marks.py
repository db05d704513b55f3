"""Stages that mark tokens or pairs of examples, for the algorithms that need such marks."""

import dataclasses
import json
import re
from collections.abc import Iterable
from typing import cast

import numpy as np
import pandas as pd

from robust_jax.bias_models import views
from robust_jax.core.errors import UserError, quoted
from robust_jax.readers.features import require_text
from robust_jax.stages.base import Stage, StageContext
from robust_jax.tasks.encoder_task import EncoderTask
from robust_jax.training.plan import Plan

Spans = list[tuple[int, int, int]]  # field, first character, and end
_FIELDS = ("text", "text_pair")


class MarkRationales(Stage):
    """`rationale` holds phrases, as a JSON list or separated by |, or [start, end] offsets into `text`.

    A row without any is not penalised.
    """

    def check(self, context: StageContext) -> None:
        require_text(context.table, "rationales")
        if "rationale" not in context.table:
            raise UserError("rationales needs a column `rationale`, with the phrases that justify each label.")
        _rationales(context.table)

    def before(self, plan: Plan, context: StageContext) -> Plan:
        return _marked(plan, context, "rationale", _rationales(context.table))


class RequireTokens(Stage):
    def check(self, context: StageContext) -> None:
        require_text(context.table, "infobert")


class MarkBiasedTokens(Stage):
    """Marks what `bias.models` names of the input. Its other models, such as `overlap`, name no tokens."""

    def check(self, context: StageContext) -> None:
        require_text(context.table, "adversary")
        allowed = {"tokens", *(_FIELDS if "text_pair" in context.table else ())}
        if not any(views.parse(view)[0] in allowed for view in context.bias.models):
            raise UserError(
                "adversary needs bias.models to name the biased input: tokens(A|B), or of a pair text or text_pair."
            )

    def before(self, plan: Plan, context: StageContext) -> Plan:
        models = dict(map(views.parse, context.bias.models))
        pattern = views.phrases_pattern(models["tokens"].split("|")) if "tokens" in models else None
        whole = [(field, 0, 2**31) for field, name in enumerate(_FIELDS) if name in models]
        rows = context.table.filter(_FIELDS).itertuples(index=False)
        return _marked(plan, context, "biased", [whole + (_mentions(pattern, row) if pattern else []) for row in rows])


class PairUp(Stage):
    """Rows that share a `pair_id` follow each other in a ring. So do the rows that have no partner."""

    def check(self, context: StageContext) -> None:
        if "pair_id" not in context.table or not self._pairs(context).any():
            raise UserError(
                "counterfactual needs training rows that share a `pair_id`. Add it, or use word_swap+counterfactual."
            )

    def before(self, plan: Plan, context: StageContext) -> Plan:
        pairs, kept = self._pairs(context), pd.Series(context.generator().permutation(np.flatnonzero(plan.counts)))
        rings = kept.groupby(pairs[kept])
        partners = np.arange(len(pairs))
        partners[kept] = rings.shift(-1).fillna(rings.transform("first"))
        context.report(paired_rows=int((pairs > 0).sum()))
        return plan.with_columns(pair=pairs).replace(partners=partners)

    def _pairs(self, context: StageContext) -> np.ndarray:
        ids = context.table["pair_id"].fillna("").astype("str")
        return np.where(ids.duplicated(keep=False) & (ids != ""), pd.factorize(ids)[0] + 1, 0).astype(np.int32)


def _mentions(pattern: re.Pattern[str], texts: Iterable[str]) -> Spans:
    return [(field, *match.span()) for field, text in enumerate(texts) for match in pattern.finditer(text)]


def _rationales(table: pd.DataFrame) -> list[Spans]:
    by_row = []
    for cell, texts in zip(table["rationale"], table.filter(_FIELDS).itertuples(index=False), strict=True):
        try:
            items = json.loads(cell) if cell.startswith("[") else list(filter(str.strip, cell.split("|")))
            each = [
                _mentions(views.phrases_pattern([item]), texts)
                if isinstance(item, str)
                else [(0, int(item[0]), int(item[1]))]
                for item in items
            ]
        except (ValueError, TypeError, LookupError) as error:
            raise UserError(
                f"The rationale {quoted(cell)} is neither phrases nor [start, end] offsets. Correct it."
            ) from error
        if not all(each):
            raise UserError(f"The rationale {quoted(cell)} is not in its row's text, {quoted(texts[0])}. Correct it.")
        by_row.append([span for spans in each for span in spans] or [(0, 0, 2**31), (1, 0, 2**31)])
    return by_row


def _marked(plan: Plan, context: StageContext, name: str, rows: list[Spans]) -> Plan:
    """Special tokens are always marked."""
    marks = []
    for (fields, begins, ends), spans in zip(
        cast(EncoderTask, context.task).text.characters(context.table), rows, strict=True
    ):
        inside = [(fields == field) & (begins < np.int64(end)) & (ends > begin) for field, begin, end in spans]
        marks.append(np.any([fields < 0, *inside], axis=0))
    stream = plan.examples.inputs
    stream = dataclasses.replace(stream, values={**stream.values, name: np.concatenate(marks).astype(np.int32)})
    return plan.replace(examples=plan.examples.replace(inputs=stream))
