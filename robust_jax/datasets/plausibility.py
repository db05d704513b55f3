"""Refuses labels that were read without an error, and still cannot be what the user means."""

import json

import pandas as pd

from robust_jax.core.capabilities import Capability
from robust_jax.core.errors import UserError, quoted
from robust_jax.readers import labels, numbers
from robust_jax.readers.schema import TaskSchema

_FEWEST_ROWS = 20
_BY_CHANCE = 1e-3  # below this probability, a split's single answer is no accident
_RARE = 0.05


def check_classes(cells: pd.Series, origin: str) -> None:
    """Refuses training labels that are hardly classes. It is for files whose task the user has not named."""
    counts = cells.value_counts()
    if len(cells) >= _FEWEST_ROWS and 2 * (counts == 1).sum() > len(cells):
        raise UserError(
            f"{origin} has {len(counts):,} different labels in {len(cells):,} rows, such as {quoted(cells.iloc[0])}, "
            "so they do not look like classes. Name the right column with data.columns.label, or say what they are: "
            "data.task=regression, seq2seq or classification."
        )
    is_number = numbers.lenient(counts.index.to_series()).notna()
    strays = min(counts[is_number], counts[~is_number], key=lambda own: own.sum())
    if strays.sum() == 1 and len(cells) >= _FEWEST_ROWS and len(counts) > 2 and counts.median() > 1:
        raise UserError(
            f"{origin}, line {cells.index[cells == strays.index[0]][0]}: the label {quoted(strays.index[0])} is unlike "
            "every other, as in a row of units or totals. Remove the row, or keep it with data.task=classification."
        )
    is_numbered = {*counts.index} == {labels.HIDDEN, *map(str, range(len(counts) - 1))} and len(counts) > 2
    if is_numbered and (len(counts) > 3 or counts[labels.HIDDEN] < _RARE * len(cells)):
        raise UserError(
            f"{origin}, line {cells.index[cells == labels.HIDDEN][0]}: -1 may be a class, or mark a row with no label. "
            "To leave such rows out, name the classes 0, 1, ... with data.label_names. To keep them, set "
            "data.task=classification."
        )


def check_varied(name: str, table: pd.DataFrame, train: pd.DataFrame, schema: TaskSchema, origin: str) -> None:
    """Refuses a split that has one answer throughout where training has several, since that is a placeholder."""
    if schema.answer not in table or schema.can(Capability.LIKELIHOOD) or (only := _only_answer(table, schema)) is None:
        return
    share = _answers(train.head(10_000) if schema.can(Capability.TAGS) else train, schema).eq(only).mean()
    if max(share, 0.25) ** len(table) < _BY_CHANCE:
        way = "Give other rows" if name != "test" else "If it is true, give the file as data.tests=NAME=FILE"
        raise UserError(
            f"Every {schema.answer} of `{name}` in {origin} is {quoted(only)}, which looks like a placeholder. {way}. "
            f"If not, remove the column{', and the rows get predictions and no score' * (name == 'test')}."
        )


def _only_answer(table: pd.DataFrame, schema: TaskSchema) -> object:
    first = _answers(table.head(100), schema)
    return first.tolist()[0] if first.nunique() == 1 and _answers(table, schema).nunique() == 1 else None


def _answers(table: pd.DataFrame, schema: TaskSchema) -> pd.Series:
    """Returns what a placeholder would make the same in each row."""
    if schema.can(Capability.TAGS):
        return table["label"].map(lambda tags: " ".join(sorted({*tags.split()})))
    if schema.can(Capability.OPTIONS):
        each = zip(table["options"], table["label"], strict=True)
        return pd.Series([f"option {json.loads(options).index(label) + 1}" for options, label in each])
    return table[schema.answer]
