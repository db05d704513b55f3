"""Defines a data set, which is named tables with agreed column names."""

import dataclasses
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from robust_jax.core import spilling
from robust_jax.readers.schema import TEXT_COLUMNS, TaskSchema

Splits = dict[str, pd.DataFrame]

VALIDATION_SPLITS = ("validation", "balanced_validation", "holdout")  # the splits that selection may see


@dataclasses.dataclass(frozen=True)
class Dataset:
    """Holds a data set's splits, as tables with a column for each of the schema's roles."""

    name: str
    schema: TaskSchema
    splits: Splits
    groups: str = ""  # see `grouping`
    environments: str = ""
    breakdowns: tuple[str, ...] = ()  # further groupings to score by
    reported: str = "test"
    in_distribution: str = "validation"  # the split to compare the reported one with
    hashes: dict[str, str] = dataclasses.field(default_factory=dict)  # of the files that it was read from
    notes: tuple[str, ...] = ()  # what users must know about these rows
    extra_tests: tuple[str, ...] = ()  # the splits that `data.tests` added
    label_type: str = ""  # see `readers.label_types`
    label_names: tuple[str, ...] = ()  # which its file or the user gave to the labels 0, 1, ...
    columns: Mapping[str, str] = dataclasses.field(default_factory=dict)  # of its first file, each with any role
    unlabelled_tests: Splits = dataclasses.field(default_factory=dict)  # which get predictions, and no score
    revisions: pd.DataFrame | None = None  # edited training rows, by `pair_id`, for the methods that ask for them
    periods: str = ""  # the rule that divides dated rows
    last_date: str = ""  # after which rows are the test
    drew_reported: bool = False  # whether the reported split was held out of the training rows
    drew_validation: bool = False  # whether `validation` was held out of the training rows
    unlabelled: pd.DataFrame | None = None  # inputs from where the model will be used, with blank answers
    labelled_rows: int = 0  # how many rows at the end of `train` come from there

    @property
    def group_column(self) -> str:
        """Returns what the user's file calls the column `group`."""
        return next((name for name, role in self.columns.items() if role == "group"), "group")

    def revised(self, note: str, **splits: pd.DataFrame) -> "Dataset":
        return dataclasses.replace(self, splits={**self.splits, **splits}, notes=(*self.notes, note))


def input_text(table: pd.DataFrame) -> pd.Series:
    """Returns all of each row's input as one string."""
    first, *others = (table[name] for name in TEXT_COLUMNS if name in table)
    return first.str.cat(others, sep=" ") if others else first


def input_hashes(table: pd.DataFrame) -> np.ndarray:
    """Returns a hash for each row, which is equal for rows with the same input."""
    return _hashes(spilling.pieces(table.filter([*TEXT_COLUMNS, "options"])))


def text_numbers(table: pd.DataFrame, column: str = "") -> np.ndarray:
    """Numbers the rows by their text in `column`, or by their `input_text`, from 0 in order of first sight."""
    return pd.factorize(_hashes(one[column] if column else input_text(one) for one in spilling.pieces(table)))[0]


def _hashes(pieces: Iterable[pd.DataFrame | pd.Series]) -> np.ndarray:
    return np.concatenate([pd.util.hash_pandas_object(piece, index=False, categorize=False) for piece in pieces])


def pair_numbers(table: pd.DataFrame) -> np.ndarray:
    """Returns numbers that are equal for rows that share a `pair_id`. A row with a blank one has its own number."""
    numbers, distinct = pd.factorize(table["pair_id"].mask(table["pair_id"] == ""))
    return np.where(numbers < 0, len(distinct) + np.cumsum(numbers < 0) - 1, numbers)
