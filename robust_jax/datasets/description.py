"""Says how data was read: its task, its columns, its rows, its classes and one example."""

import json
import logging
from collections.abc import Iterable, Iterator

import pandas as pd

from robust_jax.core.capabilities import Capability
from robust_jax.datasets import remarks, units
from robust_jax.datasets.dataset import Dataset
from robust_jax.readers import facts, features, preferences
from robust_jax.readers.entities import entities_of
from robust_jax.readers.schema import TEXT_COLUMNS

_MOST_NAMES = 12
_SHOWN_CHARACTERS = 160


def lines(dataset: Dataset, labelled: bool = True, rules: str = "") -> list[str]:
    """Returns a few lines for the user. `rules` are those of any groups besides the data set's own."""
    splits = dataset.splits | dataset.unlabelled_tests
    name, table = ("train", splits["train"]) if "train" in splits else next(iter(splits.items()))
    labelled &= name in dataset.splits and not dataset.schema.can(Capability.LIKELIHOOD)
    counts = _class_counts(dataset, table) if labelled else pd.Series()
    used, unused = _columns(dataset, table, f"{dataset.groups} {dataset.environments} {rules}", counts.index)
    sizes = [
        f"{len(rows):,} in {split}{'' if split in dataset.splits else ' (no labels)'}" for split, rows in splits.items()
    ]
    classes = _listed(f"{_shown(label, 40)} {count:,}" for label, count in counts.items())
    kind = "Entities" if dataset.schema.can(Capability.TAGS) else "Classes"
    return [
        f"Read {dataset.name} for {dataset.schema.name}.",
        f"  Columns: {_listed(used)}." + f" Not used: {_listed(unused)}." * bool(unused),
        f"  Rows: {', '.join(sizes) if len(splits) > 1 else f'{len(table):,}'}.",
        *[f"  {kind}{f' in {name}' * (len(splits) > 1)}: {classes}."] * bool(classes),
        f"  Example: {', '.join(_example(dataset, table, labelled))}",
    ]


def log(dataset: Dataset, labelled: bool = True, rules: str = "") -> list[str]:
    """Shows the `lines`, and returns them to be stored."""
    described = lines(dataset, labelled, rules)
    logging.getLogger(__name__).info("%s", "\n".join(described))
    return described


def _columns(dataset: Dataset, table: pd.DataFrame, rules: str, classes: pd.Index) -> tuple[list[str], list[str]]:
    """Returns the file's columns that are used, with any role that goes by another name, and those that are not."""
    read = remarks.used_columns(table, dataset.schema, rules) | {"id", "split"}
    read |= {*classes} if dataset.schema.can(Capability.LABEL_LISTS) else set()
    read = read | {*facts.COLUMNS} if facts.has_facts(table) else read - {"paragraphs"}
    roles = dataset.columns or {name: name * (name in dataset.schema.roles) for name in units.removed_from(table)}
    is_left = {name: f"original_{name}" in table or (name in table and name not in read) for name in roles}
    unused = [name for name, role in roles.items() if not role and is_left[name]]
    used = [name if role in ("", name) else f"{name} as {role}" for name, role in roles.items() if name not in unused]
    return used, unused


def _class_counts(dataset: Dataset, table: pd.DataFrame) -> pd.Series:
    schema = dataset.schema
    if not schema.capabilities & (Capability.LABEL_SET | Capability.LABEL_LISTS | Capability.TAGS):
        return pd.Series()
    counts = table["label"].value_counts()
    if not schema.can(Capability.LABEL_SET):
        names = json.loads if schema.can(Capability.LABEL_LISTS) else _entity_types
        each = pd.DataFrame({"name": [*map(names, counts.index)], "count": counts.to_numpy()}).explode("name")
        counts = each.groupby("name")["count"].sum()
    return counts.sort_index().sort_values(ascending=False, kind="stable")


def _entity_types(tags: str) -> list[str]:
    return [entity.kind for entity in entities_of(tags.split())]


def _example(dataset: Dataset, table: pd.DataFrame, labelled: bool) -> Iterator[str]:
    row = table.iloc[0]
    inputs = features.names_of(table)[:_MOST_NAMES] if features.has_features(table) else (*TEXT_COLUMNS, "options")
    names = [*inputs, *[dataset.schema.answer] * labelled]
    if dataset.schema.can(Capability.PREFERENCES):
        answers = preferences.first_answers(table, [role or name for name, role in dataset.columns.items()], labelled)
        row, names = pd.Series({"text": row["text"], **answers}), ["text", *answers]
    for name in names:
        if name in row and str(row[name]).startswith(features.VECTOR):
            yield f"{name}=({features.size_of(row[name]):,} numbers)"
        elif name in row:
            yield f"{name}={_shown(row[name], _SHOWN_CHARACTERS)}"


def _shown(value: object, longest: int) -> str:
    """Returns a cell with its line breaks and control characters spelt out, so that it cannot disturb a terminal."""
    return repr(value[:longest] + "…" * (len(value) > longest)) if isinstance(value, str) else str(value)


def _listed(names: Iterable[str]) -> str:
    names = list(names)
    shown = ", ".join(
        name if name.isprintable() and len(name) < 80 else _shown(name, 80) for name in names[:_MOST_NAMES]
    )
    return shown + f" and {len(names) - _MOST_NAMES:,} more" * (len(names) > _MOST_NAMES)
