"""What every way of doing seq2seq shares: its rows, its metrics and its limits."""

from collections.abc import Callable, Iterable, Set
from typing import ClassVar, NamedTuple

import pandas as pd

from robust_jax.core import limits
from robust_jax.core.capabilities import Capability
from robust_jax.core.errors import UserError
from robust_jax.input_pipeline.encoded import Ragged
from robust_jax.input_pipeline.shapes import round_up
from robust_jax.models.pretrained.heads import PublishedHead
from robust_jax.readers.schema import GROUP_ROLE, TEXT_ROLES, Roles, TaskSchema
from robust_jax.readers.settings import Columns
from robust_jax.tasks.base import Spec, Task
from robust_jax.tasks.metrics import EXACT_MATCH, Metric, order_free_match

_UNLABELLED_LENGTH = 511


class ShortForm(NamedTuple):
    """Both take a target and its source. A target that has no short form stays as it is."""

    shorten: Callable[[str, str], str]
    expand: Callable[[str, str], str]


SHORT_FORMS = {"none": ShortForm(lambda target, _: target, lambda short, _: short)}  # by `decode.short_form`


class Seq2SeqSchema(TaskSchema):
    name = "seq2seq"
    capabilities = Capability.CATEGORICAL | Capability.GENERATION
    roles: ClassVar[Roles] = {
        "source": ("input", "src", "command", "commands"),
        "target": ("output", "tgt", "actions", "query", "logical_form"),
        **GROUP_ROLE,
    }
    inputs, answer, editable = ("source",), "target", ()
    group_column, breakdowns = "case", ("length(5, source)",)

    def recognises(self, present: Set[str], columns: Columns) -> bool:
        has_text = present & {"text", *TEXT_ROLES["text"]}
        return bool(columns.source or columns.target) or (self.has(present, "source", "target") and not has_text)


class Generation(Task):
    schema = Seq2SeqSchema()
    metrics = (EXACT_MATCH, Metric("order_free_match"))
    default_model = "transformer"
    published_head = PublishedHead.GENERATION


def score_strings(predictions: list[str], table: pd.DataFrame, valid: Iterable[bool]) -> pd.DataFrame:
    """Compares text with text. An output that is not `valid` matches nothing."""
    targets = table["target"].tolist()
    rows = [
        (
            prediction,
            target,
            ok and prediction.split() == target.split(),
            ok and order_free_match(prediction, target),
        )
        for prediction, target, ok in zip(predictions, targets, valid, strict=True)
    ]
    return pd.DataFrame(rows, columns=["prediction", "target", "exact_match", "order_free_match"])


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
