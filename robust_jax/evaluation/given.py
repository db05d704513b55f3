"""Scores labels that some other program predicted."""

import pathlib

import pandas as pd

from robust_jax.core.errors import UserError
from robust_jax.datasets.settings import DataSettings
from robust_jax.readers import columns, labels, tables
from robust_jax.tasks.classification import Classification

_IDS, _LABELS = ("id", "pairid"), ("prediction", "label", "gold_label")
_WHOLE = r"^(\d+)\.0$"  # as a spreadsheet or pandas may write an id


SCHEMA, METRICS = Classification.schema, Classification.metrics


def read_predictions(path: pathlib.Path, table: pd.DataFrame, settings: DataSettings) -> pd.DataFrame:
    """The file has an `id` and a `prediction` for each row, or HANS's `pairID` and `gold_label`."""
    given = tables.read_table(path, settings, lambda names: len({*map(columns.canonical, names)} & {*_IDS, *_LABELS}))
    given = given.rename(columns=columns.canonical).map(str.strip)
    key, value = (next((name for name in names if name in given), "") for names in (_IDS, _LABELS))
    if not (key and value):
        raise UserError(f"{path} needs the columns `id` and `prediction`, and has: {', '.join(given.columns):.200}.")
    given[key] = given[key].str.replace(_WHOLE, r"\1", regex=True)
    if len(repeated := given[key][given[key].duplicated()]):
        raise UserError(f"{path}, line {repeated.index[0]}: the id {repeated.iloc[0]!r} comes twice. Remove one.")
    ids = table.get("id", table.index.to_series()).astype("str").str.replace(_WHOLE, r"\1", regex=True)
    if unmatched := sorted({*ids} ^ {*given[key]}):
        raise UserError(f"{len(unmatched):,} ids are in only one of {path} and the data, such as {unmatched[0]!r}.")
    matched = labels.match_labels(given.assign(label=given[value]), sorted(table["label"].unique()), str(path))
    predictions = ids.map(matched.set_index(key)["label"])
    return pd.DataFrame(
        {"prediction": predictions, "target": table["label"], "accuracy": predictions == table["label"]}
    )
