"""Reads text data sets that tensorflow-datasets has prepared, without TensorFlow."""

import dataclasses
import hashlib
import importlib.util
import os
import pathlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from robust_jax.core.errors import UserError
from robust_jax.datasets.dataset import Dataset
from robust_jax.datasets.settings import DataSettings
from robust_jax.readers import layouts, split_names, tables
from robust_jax.readers.settings import Columns


class Adapter(NamedTuple):
    """Names the columns and prepares the rows of a data set that TFDS does not give as it is scored."""

    columns: Columns
    preprocess: Callable[[pd.DataFrame], pd.DataFrame]


ADAPTERS: dict[str, Adapter] = {}


def load(name: str, settings: DataSettings) -> Dataset:
    """Loads `dataset`, `dataset/config` or either with `:version`. Only the prepared folder is read."""
    if not importlib.util.find_spec("array_record"):
        raise UserError(f"tfds:{name} needs array-record, which has no build for Windows. Use WSL, or give a file.")
    import tensorflow_datasets as tfds

    folder = _prepared_folder(name, settings)
    builder = tfds.builder_from_directory(folder)
    if builder.info.file_format != tfds.core.FileFormat.ARRAY_RECORD:
        raise UserError(f"{folder} holds TFRecord files, which need TensorFlow. {_preparation(name)}")
    adapter = ADAPTERS.get(builder.info.name, Adapter(settings.columns, lambda table: table))
    splits, hashes, notes = dict[str, pd.DataFrame](), {}, []
    for split in builder.info.splits:
        origin = f"tfds:{name}, split {split}"
        table = tables.from_records(origin, enumerate(_records(builder, split), 1))
        if "label" in table and (unlabelled := table["label"] == "").any():
            notes.append(f"Left out {unlabelled.sum():,} of the {len(table):,} rows of `{split}`: they have no label.")
            table = table[~unlabelled]
        if len(table):
            schema, table, *_ = layouts.interpret(table, origin, dataclasses.replace(settings, columns=adapter.columns))
            hashes[split] = hashlib.sha256(pd.util.hash_pandas_object(table).to_numpy().tobytes()).hexdigest()
            known = split_names.split_of(split)
            splits[split if known in ("", *builder.info.splits, *splits) else known] = adapter.preprocess(table)
    if "train" not in splits:
        raise UserError(f"tfds:{name} has no labelled train split; it has {', '.join(builder.info.splits)}.")
    dataset = Dataset(f"tfds:{name}", schema, splits, hashes=hashes, notes=tuple(notes))
    others = [split for split in splits if split not in ("train", "validation")]
    return dataclasses.replace(dataset, reported=others[0]) if others and "test" not in others else dataset


def _prepared_folder(name: str, settings: DataSettings) -> pathlib.Path:
    root = pathlib.Path(settings.dir or os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets").expanduser()
    path, _, version = name.partition(":")
    folders = [info.parent for info in sorted((root / path).glob("**/dataset_info.json"))]
    versions = [folder for folder in folders if folder.name.replace(".", "").isdecimal()]
    prepared = [folder for folder in versions if version in ("", folder.name)]
    configs = sorted({folder.parent.name for folder in prepared})
    if not prepared:
        raise UserError(
            f"tfds:{name} is not prepared in {root}. Set data.dir to your TFDS folder. {_preparation(name)}"
        )
    if len(configs) > 1:
        raise UserError(f"tfds:{name} has the configs {', '.join(configs)}. Name one, as in tfds:{path}/{configs[0]}.")
    return max(prepared, key=lambda folder: tuple(map(int, folder.name.split("."))))


def _preparation(name: str) -> str:
    return f"Prepare it with `tfds build {name} --file_format=array_record`, which needs the extra `tfds-prepare`."


def _records(builder: Any, split: str) -> Iterator[dict[str, Any]]:
    features = builder.info.features
    for record in builder.as_data_source(split=split):
        yield {key: _plain(value, getattr(features[key], "names", None)) for key, value in record.items()}


def _plain(value: Any, class_names: list[str] | None) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item, None) for key, item in value.items()}
    if isinstance(value, list) or np.ndim(value):
        return [_plain(item, class_names) for item in value]
    value = value.decode() if isinstance(value, bytes) else value
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if class_names and isinstance(value, int):
        return class_names[value] if value >= 0 else ""
    return value
