"""Writes rows from Python to a cached file named by its content, so that they are read and resume as files do."""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from robust_jax.core import storage
from robust_jax.core.errors import UserError
from robust_jax.readers import label_types


def as_source(data: Any, name: str) -> str:
    """Returns a path or a name as it is, and the cached file of a DataFrame, of dicts or of a Hugging Face split."""
    if data is None or isinstance(data, str | os.PathLike):
        return os.fspath(data or "")
    if isinstance(data, Mapping) or not isinstance(data, Iterable):
        raise UserError(f"The {name} rows must be a path, a DataFrame, a list of dicts or one split of a data set.")
    rows = data.astype(object).where(data.notna(), None).to_dict("records") if isinstance(data, pd.DataFrame) else data
    features = {} if isinstance(data, pd.DataFrame) else getattr(data, "features", None) or {}
    if classes := label_types.class_names(features.to_dict()) if hasattr(features, "to_dict") else {}:
        rows = ({**row, **{column: _named(row[column], names) for column, names in classes.items()}} for row in rows)
    content = "".join(json.dumps(row, default=_plain) + "\n" for row in rows).encode()
    path = storage.cache_folder() / "rows" / hashlib.sha256(content).hexdigest()[:16] / f"{name}.jsonl"
    if not path.exists():
        with storage.atomic(path) as stream:
            stream.write(content)
    return str(path)


def is_table(data: Any) -> bool:
    """Returns whether data names its columns, or is a file, and so is no list of bare values."""
    return (
        isinstance(data, str | os.PathLike | pd.DataFrame | Mapping)
        or hasattr(data, "features")
        or not isinstance(data, Iterable)
    )


def as_predictions(given: Any) -> str:
    """Returns the file of a table of predictions, or of a list or an array with one for each row."""
    if is_table(given):
        return as_source(given, "predictions")
    return as_source([one if isinstance(one, Mapping) else {"prediction": one} for one in given], "predictions")


def _named(number: Any, names: tuple[str, ...]) -> Any:
    if np.ndim(number):
        return [_named(one, names) for one in number]
    return names[number] if number is not None and 0 <= number < len(names) else "-"  # -1 marks a row with no label


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
