"""Makes the splits that a data set lacks."""

import dataclasses

import numpy as np
import pandas as pd
import scipy.sparse
import scipy.sparse.csgraph

from robust_jax.core import rng
from robust_jax.core.capabilities import Capability
from robust_jax.core.errors import UserError, unknown
from robust_jax.datasets.dataset import Dataset, input_text
from robust_jax.datasets.grouping import Grouping
from robust_jax.datasets.settings import DataSettings
from robust_jax.readers import file_sets, labels

_FEWEST_FIRST_TEXTS = 50  # fewer are topics or prompts, which every split should have


def by_split_column(table: pd.DataFrame, origin: str) -> dict[str, pd.DataFrame]:
    names = table["split"].str.casefold().replace(file_sets.SPLIT_NAMES)
    strays = names[~names.isin(["train", "validation", "test"])]
    if len(strays):
        raise UserError(
            f"{origin}, line {strays.index[0]}: the split {strays.iloc[0]!r} is not train, validation or test. "
            "Correct it, or rename the column."
        )
    if not (names == "train").any():
        raise UserError(f"{origin} has no row whose split is train.")
    return {name: table[names == name] for name in ("train", "validation", "test") if (names == name).any()}


def hold_out_fraction(dataset: Dataset, name: str, fraction: float, settings: DataSettings) -> Dataset:
    """Moves random training rows to the split `name`.

    Rows with one input, first text, passage or `pair_id` stay together, and training keeps each class.
    """
    train = dataset.splits["train"]
    passages = dataset.schema.passage
    together = train[passages] if passages and train[passages].nunique() > 9 else input_text(train)
    inputs, distinct = pd.factorize(train.get("pair_id", together))
    is_pair = "text_pair" in train and not passages and settings.keep_together == "text"
    if is_pair and train["text"].nunique() >= _FEWEST_FIRST_TEXTS:
        inputs, distinct = pd.factorize(_linked(inputs, pd.factorize(train["text"])[0]))
    rank = rng.permute(inputs, len(distinct), rng.fold(settings.seed, len(name)))
    held = rank < max(1, round(fraction * len(distinct)))
    if dataset.schema.can(Capability.LABEL_SET):
        lost = ~train["label"].isin(train["label"][~held].unique()).to_numpy()
        held &= ~np.isin(inputs, inputs[lost])
    if held.all() or not held.any():
        raise UserError(f"{len(distinct):,} distinct inputs are too few to hold out a {name} split. Set data.{name}.")
    note = f"`{name}` is {held.sum():,} rows held out of the training rows at random, so it is in distribution."
    return dataset.revised(note, **{"train": train[~held], name: train[held]})


def _linked(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Equal for rows that share either number, directly or through other rows."""
    size = first.max() + second.max() + 2
    links = scipy.sparse.coo_array((np.ones(len(first)), (first, first.max() + 1 + second)), (size, size))
    return np.asarray(scipy.sparse.csgraph.connected_components(links, directed=False)[1][first])


def hold_out_environment(dataset: Dataset, name: str, environment: str) -> Dataset:
    """Takes one environment out of training and validation, and makes it the split `name`."""
    if not dataset.environments:
        raise UserError(f"Holding out {environment!r} needs environments. Set data.environments or data.columns.group.")
    grouping = Grouping(dataset.environments, dataset.splits["train"])
    names = {split: grouping.names(table) for split, table in dataset.splits.items()}
    known = {labels.spelling_key(spelling): spelling for spelling in pd.Series(names["train"]).unique()}
    if labels.spelling_key(environment) not in known:
        raise unknown("environment", environment, known.values())
    if len(known) < 2:
        raise UserError(f"{environment!r} is the only training environment, so it cannot be held out.")
    inside = {
        split: of_rows == known[labels.spelling_key(environment)]
        for split, of_rows in names.items()
        if of_rows is not None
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
    if "validation" in splits and "validation" not in inside:
        note = (
            f"`{name}` is the environment {environment!r}. The validation rows name none, so they may hold some of it."
        )
    return dataclasses.replace(dataset.revised(note), splits={k: v for k, v in splits.items() if len(v)})


def train_on_environments(dataset: Dataset, seen: tuple[str, ...], tested: str) -> Dataset:
    """Keeps only `seen` for training and validation. Test rows of those are `test_id`, and the others `test`."""
    if not dataset.environments:
        raise UserError("data.train_environments needs environments. Set data.environments or data.columns.group.")
    grouping = Grouping(dataset.environments, dataset.splits["train"])
    parts = {name: table for name, table in dataset.splits.items() if name in ("train", "validation")}
    others = [table for name, table in dataset.splits.items() if name not in parts]

    def inside(table: pd.DataFrame, wanted: tuple[str, ...]) -> np.ndarray:
        names = grouping.names(table)
        if names is None:
            raise UserError(f"A split of {dataset.name} lacks the columns of {dataset.environments!r}.")
        return names.map(labels.spelling_key).isin(map(labels.spelling_key, wanted)).to_numpy()

    pool = pd.concat(others or [parts["train"][~inside(parts["train"], seen)]])
    for table, wanted in ((parts["train"], seen), (pool, (tested,) * bool(tested))):
        if absent := [name for name in wanted if not inside(table, (name,)).any()]:
            raise unknown("environment", absent[0], set(pd.Series(grouping.names(table))))
    splits = {name: table[inside(table, seen)] for name, table in parts.items()}
    splits |= {
        "test_id": pool[inside(pool, seen)],
        "test": pool[inside(pool, (tested,)) if tested else ~inside(pool, seen)],
    }
    if splits["test"].empty:
        raise UserError("data.train_environments leaves no environment to test on.")
    return dataclasses.replace(
        dataset.revised(f"Training sees only {', '.join(seen)}, and `test` is {tested or 'the other environments'}."),
        splits={name: table for name, table in splits.items() if len(table)},
        reported="test",
        in_distribution="test_id" if len(splits["test_id"]) else "validation",
    )


def few_shot(dataset: Dataset, shots: int, seed: int) -> Dataset:
    train = dataset.splits["train"].reset_index(drop=True)
    classes = train["label"] if dataset.schema.can(Capability.LABEL_SET) else pd.Series("rows", train.index)
    if (sizes := classes.value_counts()).min() < shots:
        raise UserError(f"data.shots is {shots}, and training has only {sizes.min()} of {sizes.idxmin()!r}.")
    chosen = train.sample(frac=1, random_state=seed).groupby(classes).head(shots).sort_index()
    return dataset.revised(f"Training uses {len(chosen):,} of its {len(train):,} rows.", train=chosen)
