"""Makes the splits that a data set lacks."""

import dataclasses

import numpy as np
import pandas as pd

from robust_jax import rng
from robust_jax.data import labels
from robust_jax.data.dataset import Dataset, input_text
from robust_jax.data.grouping import Grouping
from robust_jax.errors import UserError, unknown

_SPLIT_NAMES = {"training": "train", "dev": "validation", "val": "validation", "valid": "validation", "testing": "test"}


def by_split_column(table: pd.DataFrame, origin: str) -> dict[str, pd.DataFrame]:
    names = table["split"].str.casefold().replace(_SPLIT_NAMES)
    strays = names[~names.isin(["train", "validation", "test"])]
    if len(strays):
        raise UserError(
            f"{origin}, line {strays.index[0]}: the split {strays.iloc[0]!r} is not train, validation or test. "
            "Correct it, or rename the column."
        )
    if not (names == "train").any():
        raise UserError(f"{origin} has no row whose split is train.")
    return {name: table[names == name] for name in ("train", "validation", "test") if (names == name).any()}


def hold_out_fraction(dataset: Dataset, name: str, fraction: float, seed: int) -> Dataset:
    """Moves random training rows to the split `name`. Rows with one input stay together, and train keeps each label."""
    train = dataset.splits["train"]
    inputs, distinct = pd.factorize(input_text(train))
    rank = rng.permute(inputs, len(distinct), rng.fold(seed, len(name)))
    held = rank < max(1, round(fraction * len(distinct)))
    if "label" in train:
        lost = ~train["label"].isin(train["label"][~held].unique()).to_numpy()
        held &= ~np.isin(inputs, inputs[lost])
    if held.all() or not held.any():
        raise UserError(f"{len(train)} training rows are too few to hold out a {name} split. Set data.{name}.")
    note = f"`{name}` is {held.sum():,} rows held out of the training rows at random, so it is in distribution."
    return dataset.revised(note, **{"train": train[~held], name: train[held]})


def hold_out_environment(dataset: Dataset, name: str, environment: str) -> Dataset:
    """Takes one environment out of training and validation, and makes it the split `name`."""
    if not dataset.environments:
        raise UserError(f"Holding out {environment!r} needs environments. Set data.environments or data.columns.group.")
    grouping = Grouping(dataset.environments, dataset.splits["train"])
    names = {split: grouping.names(table) for split, table in dataset.splits.items()}
    known = {labels.spelling_key(found): found for found in pd.Series(names["train"]).unique()}
    if labels.spelling_key(environment) not in known:
        raise unknown("environment", environment, known.values())
    if len(known) < 2:
        raise UserError(f"{environment!r} is the only training environment, so it cannot be held out.")
    inside = {
        split: found == known[labels.spelling_key(environment)] for split, found in names.items() if found is not None
    }
    splits = dict(dataset.splits)
    for split in {"train", "validation", "balanced_validation"} & inside.keys():
        splits[split] = splits[split][~inside[split]]
    if name == "test" and "test" in inside and inside["test"].any():
        splits |= {"test": splits["test"][inside["test"]], "test_id": splits["test"][~inside["test"]]}
        dataset = dataclasses.replace(dataset, in_distribution="test_id")
    elif name in splits:
        raise UserError(f"The data has a {name} split with no rows of {environment!r}. Unset one of the two.")
    else:
        splits[name] = dataset.splits["train"][inside["train"]]
    note = f"`{name}` is the environment {environment!r}, which training and validation leave out."
    return dataclasses.replace(dataset.revised(note), splits={k: v for k, v in splits.items() if len(v)})
