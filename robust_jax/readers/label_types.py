"""Remembers the type that labels had in the user's data, since every reader makes strings of them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

TYPES = "types"  # the key in a table's `attrs` of each column's type, if its format has types
CLASS_NAMES = "class_names"  # and of the names that a file's metadata gives to a column's numbers

_PYTHON_TYPES: dict[str, set[type]] = {"bool": {bool}, "int": {int}, "float": {int, float}}
_SPELLINGS = {"bool": r"(?i)true|false", "int": r"0|-?[1-9]\d{0,17}", "float": r"-?(?:0|[1-9]\d*)(?:\.\d+)?"}


class _ColumnTypes(dict[str, str]):
    """Holds column types and is never copied. pandas copies `attrs` at each column operation, in quadratic time."""

    def __deepcopy__(self, _: object) -> "_ColumnTypes":
        return self


def with_types(table: pd.DataFrame, types: dict[str, str]) -> pd.DataFrame:
    table.attrs[TYPES] = _ColumnTypes(types)
    return table


def class_names(features: Mapping[str, Any]) -> dict[str, tuple[str, ...]]:
    """Returns the classes of each column that has some, from Hugging Face's features as they are stored."""
    return {name: classes for name, feature in features.items() if (classes := _classes(feature))}


def _classes(feature: Any) -> tuple[str, ...]:
    match feature:
        case [inner] | {"feature": inner}:  # a sequence
            return _classes(inner)
        case {"names": list(names)}:
            return tuple(map(str, names))
    return ()


def name_of(types: Iterable[type]) -> str:
    kinds = {*types} - {type(None)}
    return next((name for name, fitting in _PYTHON_TYPES.items() if kinds <= fitting), "str")


def converted(labels: Sequence[str], kind: str) -> np.ndarray:
    """Converts labels to `kind`. Without one, as from CSV, they become numbers or booleans if all are spelt so."""
    fitting = [name for name, pattern in _SPELLINGS.items() if all(re.fullmatch(pattern, label) for label in labels)]
    kind = (kind if kind in fitting else "str") if kind else next(iter(fitting), "str")
    if kind == "bool":
        return np.array([label.lower() == "true" for label in labels])
    return np.array(labels, object).astype({"int": np.int64, "float": np.float64, "str": object}[kind])
