"""From the `data` settings to a data set that is ready to encode."""

import dataclasses
import pathlib

import pandas as pd

from robust_jax.data import files, labels, layouts, markers, splitting, tfds
from robust_jax.data.catalogue import CATALOGUE
from robust_jax.data.dataset import Dataset
from robust_jax.data.settings import DataSettings
from robust_jax.data.sources import Source
from robust_jax.errors import UserError

_HELD_OUT = 0.1  # of a user's training file, for each split that they do not give


def load_given_splits(settings: DataSettings) -> Dataset:
    """The rows as their source has them, before any are held out or marked."""
    if settings.train:
        return _from_files(settings)
    if settings.validation or settings.test or not settings.name:
        raise UserError("No training data. Set data.train to your file, or data.name to an entry of `data list`.")
    if settings.name.startswith("tfds:"):
        return tfds.load(settings.name.removeprefix("tfds:"), settings)
    return _from_catalogue(settings)


def load_dataset(settings: DataSettings) -> Dataset:
    dataset = _with_groupings(load_given_splits(settings), settings)
    if settings.test_environment:
        dataset = splitting.hold_out_environment(dataset, "test", settings.test_environment)
    if dataset.reported not in dataset.splits:
        dataset = splitting.hold_out_fraction(dataset, dataset.reported, _HELD_OUT, settings.seed)
    fraction = settings.validation_fraction or (_HELD_OUT if settings.train else 0)
    if fraction and "validation" not in dataset.splits:
        dataset = splitting.hold_out_fraction(dataset, "validation", fraction, settings.seed)
    entry = None if settings.train else CATALOGUE.get(settings.name.partition(":")[0])
    if agreements := settings.markers or (entry.markers if entry else ()):
        dataset = _with_groupings(markers.plant_markers(dataset, agreements, settings.seed), settings)
    if settings.holdout:
        dataset = splitting.hold_out_environment(dataset, "holdout", settings.holdout)
    return dataclasses.replace(dataset, splits={name: t.reset_index(drop=True) for name, t in dataset.splits.items()})


def _with_groupings(dataset: Dataset, settings: DataSettings) -> Dataset:
    column = "group" if "group" in dataset.splits["train"] else ""
    groups = settings.groups or dataset.groups or column
    environments = settings.environments or dataset.environments or column or groups
    return dataclasses.replace(dataset, groups=groups, environments=environments)


def _from_catalogue(settings: DataSettings) -> Dataset:
    name, _, argument = settings.name.partition(":")
    entry = CATALOGUE[name]
    if argument and not entry.argument:
        raise UserError(f"The data set {name} takes no argument, and got {argument!r}.")
    argument = argument or entry.argument
    source = Source(entry.folder or name, settings)
    splits = entry.build(source, argument) if entry.build else {}
    for split, file in entry.files.items():
        splits[split] = file.read(source.get(file.name, file.download), settings)
    if entry.label_names:
        splits = {split: t.assign(label=t["label"].replace(dict(entry.label_names))) for split, t in splits.items()}
    if entry.task == "classification":
        splits = labels.unify_labels(splits, {split: f"{name}, split {split}" for split in splits})
    dataset = Dataset(
        f"{name}:{argument}" if argument else name,
        entry.task,
        splits,
        entry.groups,
        entry.environments,
        entry.breakdowns,
        entry.reported,
        entry.in_distribution,
        source.hashes,
        entry.notes,
    )
    return entry.prepare(dataset, settings.seed) if entry.prepare else dataset


def _from_files(settings: DataSettings) -> Dataset:
    given = {"train": settings.train, "validation": settings.validation, "test": settings.test}
    paths = {split: pathlib.Path(path).expanduser() for split, path in given.items() if path}
    hashes = {split: files.content_hash(path) for split, path in paths.items()}
    task, train = layouts.read_file(paths["train"], settings)
    splits = {"train": _numbered(train)}
    if "split" in train and len(paths) == 1:
        splits = splitting.by_split_column(splits["train"], settings.train)
    for split, path in list(paths.items())[1:]:
        found, table = layouts.read_file(path, settings, training=False)
        if found != task or ("text_pair" in table) != ("text_pair" in train):
            raise UserError(f"{path} does not have the columns of {settings.train}: it has {', '.join(table.columns)}.")
        splits[split] = _numbered(table)
    if task == "classification":
        splits = labels.unify_labels(splits, {split: given[split] or settings.train for split in splits})
    breakdowns = ("length(5, source)",) if task == "seq2seq" else ()
    groups = "case" if "case" in train and task == "seq2seq" else ""
    return Dataset(paths["train"].name, task, splits, groups, breakdowns=breakdowns, hashes=hashes)


def _numbered(table: pd.DataFrame) -> pd.DataFrame:
    """With an `id` that leads back to the file's row, wherever a split takes it."""
    return table if "id" in table else table.assign(id=range(len(table)))
