"""The `data` commands."""

import argparse
import pathlib
import sys
from collections.abc import Mapping

import pandas as pd
import tabulate

from robust_jax.cli import outputs
from robust_jax.compositional import divergence
from robust_jax.config import files, schema
from robust_jax.core import storage
from robust_jax.core.capabilities import Capability
from robust_jax.core.errors import UserError
from robust_jax.datasets import description
from robust_jax.datasets.catalogue import CATALOGUE
from robust_jax.datasets.dataset import Dataset
from robust_jax.datasets.loading import is_named, load_dataset, load_given_splits
from robust_jax.datasets.settings import DataSettings


def list_catalogue(arguments: argparse.Namespace) -> None:
    rows = [(name, entry.task, entry.description) for name, entry in CATALOGUE.items()]
    print(
        tabulate.tabulate(
            [*rows, ("tfds:NAME", "any", "Any text data set prepared with tensorflow-datasets.")],
            ["name", "task", "what"],
        )
    )


def export(arguments: argparse.Namespace) -> None:
    settings = _settings(arguments)
    dataset = load_given_splits(settings)
    dataset = load_dataset(settings) if "train" in dataset.splits else dataset
    unlabelled = {name: table.drop(columns=dataset.schema.answer) for name, table in dataset.unlabelled_tests.items()}
    _write(dataset, dataset.splits | unlabelled, arguments)


def measure(arguments: argparse.Namespace) -> None:
    description.log(dataset := _sequences(load_dataset(_settings(arguments))))
    _print_divergences(dataset.splits)


def split(arguments: argparse.Namespace) -> None:
    settings = _settings(arguments)
    table = (dataset := _sequences(load_given_splits(settings))).splits["train"]
    in_test = divergence.maximum_divergence_split(table, arguments.test_fraction, settings.seed)
    splits = {"train": table[~in_test], "test": table[in_test]}
    _write(dataset, splits, arguments)
    _print_divergences(splits)


def _settings(arguments: argparse.Namespace) -> DataSettings:
    name = arguments.name
    return schema.data_settings_of(
        files.from_changes({"data.name" if is_named(name) else "data.train": name, **arguments.overrides}).values
    )


def _sequences(dataset: Dataset) -> Dataset:
    if not dataset.schema.can(Capability.GENERATION):
        raise UserError(f"Divergence needs sources and targets, and {dataset.name} is for {dataset.schema.name}.")
    return dataset


def _write(dataset: Dataset, splits: Mapping[str, pd.DataFrame], arguments: argparse.Namespace) -> None:
    paths = {name: outputs.new_table(pathlib.Path(arguments.out) / f"{name}.jsonl") for name in splits}
    for name, table in splits.items():
        outputs.write(paths[name], table)
    about = "\n".join([*description.lines(dataset), *dataset.notes])
    print(about, file=sys.stderr)
    if not (readme := pathlib.Path(arguments.out).expanduser() / "README.txt").exists():
        storage.write_text(readme, f"{about}\n")


def _print_divergences(splits: Mapping[str, pd.DataFrame]) -> None:
    rows = [
        (name, *divergence.divergences(splits["train"], table)) for name, table in splits.items() if name != "train"
    ]
    print(tabulate.tabulate(rows, ["split", "atom divergence", "compound divergence"], floatfmt=".3f"))
