"""Adds a user's data set to the catalogue."""

import pathlib
from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd

from robust_jax.core.errors import UserError
from robust_jax.datasets.catalogue import CATALOGUE
from robust_jax.datasets.entries import Entry
from robust_jax.datasets.sources import Source
from robust_jax.readers import layouts
from robust_jax.readers.files import content_hash
from robust_jax.readers.in_memory import as_source


def register_dataset(
    name: str, splits: Callable[[], Mapping[str, Any]], task: str = "classification", groups: str = ""
) -> None:
    """Adds a data set.

    Args:
      name: Its value of the key `data.name`.
      splits: Returns a file or rows in memory for `train`, `test` and any other split.
      task: As for the key `data.task`.
      groups: A rule, as for the key `data.groups`.
    """
    if not name.isidentifier():
        raise UserError(f"{name!r} cannot name a data set. Use letters, digits and _.")

    def build(source: Source, _: str) -> dict[str, pd.DataFrame]:
        paths = {split: pathlib.Path(as_source(rows, split)).expanduser() for split, rows in splits().items()}
        source.hashes |= {split: content_hash(path) for split, path in paths.items()}
        return {split: layouts.read_file(path, source.settings).table for split, path in paths.items()}

    CATALOGUE[name] = Entry(splits.__doc__ or "Your own.", task, build=build, groups=groups)
