"""Knows the words by which files, folders and columns name the splits."""

import re

import pandas as pd

SPLITS = ("train", "validation", "test")

_SURE = {
    "train": r"train|training|trn",
    "validation": r"validation|validate|valid|val|dev|devel|testa",
    "test": r"test|testing|tst|testb|devtest|newstest",
}
# These are also names of topics and corpora, so they count only beside a split that is called train.
_LIKELY = {"validation": r"develop|development|eval|evaluation|heldout|holdout"}


def split_of(word: str, beside_train: bool = False) -> str:
    """Returns the split that a word such as `dev`, `TestSet` or `test2016` names, or ""."""
    for split, names in (*_SURE.items(), *(_LIKELY.items() if beside_train else ())):
        if re.fullmatch(rf"(?i)(?:{names})(?:set|data)?\d*", word):
            return split
    return ""


def joined(name: str) -> str:
    """Spells `held_out` and `hold-out` as one word."""
    return re.sub(r"(?i)(held|hold)[-_ ](out)", r"\1\2", name)


def column_of(cells: pd.DataFrame) -> str:
    """Returns the name of a column that puts each row in a split, whatever it is called, or ""."""
    for name, column in cells.items():
        if split_of(column.iloc[0].strip()) and (values := column.head(1000).unique()).size < 10:
            values = column.unique() if all(split_of(value.strip()) for value in values) else values
            splits = {split_of(joined(value.strip()), beside_train=True) for value in values}
            if "train" in splits and "" not in splits and len(splits) > 1:
                return str(name)
    return ""
