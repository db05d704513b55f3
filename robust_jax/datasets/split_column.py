"""Divides a user's file by its column `split`."""

from collections.abc import Collection

import pandas as pd

from robust_jax.core import spilling
from robust_jax.core.errors import UserError, quoted
from robust_jax.readers import split_names
from robust_jax.readers.labels import spelling_key
from robust_jax.readers.split_names import SPLITS


def divided(table: pd.DataFrame, origin: str, taken: Collection[str]) -> tuple[dict[str, pd.DataFrame], list[str]]:
    """Returns a training file's splits by its column, with notes. `taken` are the splits that other files give."""
    names = _names(table)
    if not names.isin(SPLITS).any():
        note = f"The column `split` of {origin} names no train, validation or test, and was not used."
        return {"train": table}, [note]
    if len(strays := names[~names.isin(SPLITS)]):
        raise UserError(
            f"{origin}, line {strays.index[0]}: the split {quoted(strays.iloc[0])} is not train, validation or test. "
            "Correct it, or rename the column."
        )
    if taken and names.nunique() == 1:
        return {"train": table}, []
    if not (names == "train").any():
        raise UserError(f"{origin} has no row whose split is train. Add some, or rename the column `split`.")
    splits = {name: spilling.rows_where(table, names == name) for name in SPLITS if (names == name).any()}
    notes = [
        f"The {len(splits.pop(name)):,} rows of {origin} whose split is {name} were left out for the other file."
        for name in SPLITS
        if name in splits and name in taken
    ]
    return splits, notes


def selected(table: pd.DataFrame, origin: str, split: str) -> tuple[pd.DataFrame, list[str]]:
    """Returns the rows that the column puts in `split`, with notes. All rows count if it does not tell them apart."""
    names = _names(table)
    if names[names.isin(SPLITS)].nunique() < 2:
        return table, []
    if not (wanted := names == split).any():
        note = f"No row of {origin} has the split {split}, so all were read as that, whatever their column says."
        return table, [note]
    note = f"Of the {len(table):,} rows of {origin}, only the {wanted.sum():,} whose split is {split} were read."
    return spilling.rows_where(table, wanted), [note]


def _names(table: pd.DataFrame) -> pd.Series:
    keys = {name: spelling_key(name) for name in table["split"].unique()}
    named = {*map(split_names.split_of, keys.values())}
    has_room = "train" in named and "validation" not in named  # or `eval` could as well be the test
    splits = {name: split_names.split_of(split_names.joined(key), has_room) or key for name, key in keys.items()}
    return spilling.replaced(table["split"], splits)
