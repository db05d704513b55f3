"""Writes notes on what a user may not expect of their files: columns that are not used, and rows that splits share."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from robust_jax.core.capabilities import Capability
from robust_jax.datasets.dataset import Dataset, input_hashes
from robust_jax.datasets.grouping import Grouping, as_in_file
from robust_jax.datasets.settings import DataSettings
from robust_jax.readers import columns, dates, features, numbers
from robust_jax.readers.schema import TEXT_COLUMNS, TaskSchema

_OF_THE_SOURCE = ("id", "split", "file")
_OF_QUESTIONS = ("options", "answers", "answer_start", "variant_of", "paragraphs", "supporting_facts", "sub_questions")
_USED = (*_OF_QUESTIONS, "pair_id", "rationale", "case", "sentence2_parse", "identities", "languages", "longer")
_WEIGHTS = ("weight", "weights", "sample_weight")
_SAMPLE_ROWS = 1000
_FEWEST_SCORES = 12


def of_dataset(dataset: Dataset, settings: DataSettings) -> Iterator[str]:
    train = dataset.splits["train"]
    yield from unused_columns(train, dataset.schema, f"{dataset.groups} {dataset.environments}")
    if dataset.schema.can(Capability.LABEL_SET) and settings.task == "auto":
        yield from _numbers_as_classes(train["label"])
    trained_on = input_hashes(train)
    grouping = Grouping(dataset.groups, train.head(1)) if dataset.groups else None
    for name, table in dataset.splits.items():
        if name != "train" and (shared := np.isin(input_hashes(table), trained_on).sum()):
            yield f"{shared:,} of the {len(table):,} rows of `{name}` have the input of a training row."
        if grouping and grouping.names(table.head(1)) is None:
            rule = as_in_file(dataset.groups, dataset.group_column)
            yield f"`{name}` lacks a column of the groups {rule!r}, so it has no scores by group."


def used_columns(table: pd.DataFrame, schema: TaskSchema, rules: str) -> set[str]:
    """Returns the names of the columns that a task, a method or these grouping rules may read."""
    rules += f" {' '.join(features.names_of(table))}" if features.has_features(table) else ""
    named = [*re.split(r"[*(),]|\s", rules), *[dates.COLUMN] * ("period(" in rules)]
    return {*schema.roles, *TEXT_COLUMNS, *_USED, *named, *map(columns.canonical, named)}


def unused_columns(table: pd.DataFrame, schema: TaskSchema, rules: str) -> Iterator[str]:
    """Yields a note on the unused columns that hold sentences, or have a name that could have given them a role."""
    table = table.head(_SAMPLE_ROWS)
    used = used_columns(table, schema, rules) | {*_OF_THE_SOURCE}
    aliases = {*_WEIGHTS, *(name for names in schema.roles.values() for name in names)}
    sentences = columns.with_sentences(table)
    unused = [
        f"`{str(name).removeprefix('original_')}`"
        for name, cells in table.items()
        if name not in used
        and not cells.equals(table.get("group"))
        and (name in aliases or str(name).removeprefix("original_") in schema.roles or name in sentences)
    ]
    if unused:
        roles = ", ".join(f"data.columns.{role}" for role in schema.roles)
        yield f"Not used: {', '.join(unused):.300}. To use a column, name it with one of {roles}."


def _numbers_as_classes(labels: pd.Series) -> Iterator[str]:
    """Yields a note if the labels look like scores: classes are numbered without gaps, unlike prices and counts."""
    values = numbers.lenient(labels.drop_duplicates())
    if len(values) >= _FEWEST_SCORES and values.notna().all() and np.ptp(values.to_numpy()) > 2 * len(values):
        yield f"The {len(values):,} numbers in `label` were read as classes. For scores, set data.task=regression."
