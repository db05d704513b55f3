"""Scores labels that some other program predicted."""

import pathlib

import pandas as pd

from robust_jax.core.errors import UserError
from robust_jax.datasets.settings import DataSettings
from robust_jax.readers import columns, labels, tables
from robust_jax.tasks.base import Scoring

_IDS, _LABELS = ("id", "pairid"), ("prediction", "label", "gold_label")
_WHOLE = r"^(\d+)\.0$"  # as a spreadsheet or pandas may write an id


class Accuracy(Scoring):
    metrics = ("accuracy",)


def read_predictions(path: pathlib.Path, table: pd.DataFrame, settings: DataSettings) -> pd.DataFrame:
    """The file has an `id` and a `prediction` for each row, or HANS's `pairID` and `gold_label`."""
    found = tables.read_table(path, settings, lambda names: len({*map(columns.canonical, names)} & {*_IDS, *_LABELS}))
    found = found.rename(columns=columns.canonical).map(str.strip)
    key, value = (next((name for name in names if name in found), "") for names in (_IDS, _LABELS))
    if not (key and value):
        raise UserError(f"{path} needs the columns `id` and `prediction`, and has: {', '.join(found.columns):.200}.")
    found[key] = found[key].str.replace(_WHOLE, r"\1", regex=True)
    if len(repeated := found[key][found[key].duplicated()]):
        raise UserError(f"{path}, line {repeated.index[0]}: the id {repeated.iloc[0]!r} comes twice. Remove one.")
    ids = table.get("id", table.index.to_series()).astype("str").str.replace(_WHOLE, r"\1", regex=True)
    if unmatched := sorted({*ids} ^ {*found[key]}):
        raise UserError(f"{len(unmatched):,} ids are in only one of {path} and the data, such as {unmatched[0]!r}.")
    matched = labels.match_labels(found.assign(label=found[value]), sorted(table["label"].unique()), str(path))
    predictions = ids.map(matched.set_index(key)["label"])
    return pd.DataFrame(
        {"prediction": predictions, "target": table["label"], "accuracy": predictions == table["label"]}
    )
