"""Reads another program's predictions: a table, one to a line, an object by id, or an array."""

import functools
import pathlib
import re

import numpy as np
import pandas as pd

from robust_jax.core.errors import UserError
from robust_jax.readers import (
    arrays,
    columns,
    delimited,
    file_sets,
    files,
    headers,
    label_files,
    per_file,
    tables,
    tagged,
)
from robust_jax.readers.schema import SCHEMAS
from robust_jax.readers.settings import ReadSettings

PROBABILITY = "probability_"

_IDS = ("id", "pairid", "idx", "index", "qid", "guid")
_PREDICTIONS = (
    *("prediction", "predictions", "predicted", "predicted_label", "pred", "preds", "y_pred", "prediction_text"),
    "probabilities",
)
_ANSWERS = ("output", "answer", "translation", "hypothesis", "score", "tags", "ner_tags")  # besides those of labels
_CLASS = re.compile(r"(?i)\s*(?:probability|proba|prob)[_ -](.+?)\s*")


def read(what: str, settings: ReadSettings, expected: int, are_labels: bool) -> pd.DataFrame:
    """Returns the columns `id`, `prediction`, `confidence` and `probability_CLASS` that the file has, by line.

    A file of one column has a header if its first cell is a known name, or if that leaves the `expected` labels.
    """
    cells = _cells(path := _one_file(what), settings)
    if cells.shape[1] == 1 and headers.is_positional(cells):
        first, rest = cells.iloc[0, 0], cells.iloc[1:]
        is_name = (
            are_labels and len(rest) == expected and not (rest.iloc[:, 0] == first).any() and not _is_figure(first)
        )
        cells = rest if _score([str(first)]) or (is_name and files.suffix(path) in (".csv", ".tsv")) else cells
    if headers.is_positional(cells) and cells.shape[1] <= 2 and not _are_shares(cells):
        cells = cells.set_axis(["id", "prediction"][-cells.shape[1] :], axis=1)
    elif headers.is_positional(cells) and _are_shares(cells):
        cells = cells.set_axis([f"{PROBABILITY}{place}" for place in range(cells.shape[1])], axis=1)
    table = _with_roles(cells, path)
    if not _has_predictions(table):
        if (only := "target" if "target" in table else _only_other(table)) is None:
            listed = ", ".join(map(str, cells.columns))
            raise UserError(
                f"{path} needs a column `prediction` or columns `probability_CLASS`, and has: {listed:.200}."
            )
        if only == "target" and {*table} & {"text", "source", "question"}:
            raise UserError(f"{path} has texts and their labels, and no column `prediction`. Name the predictions so.")
        table = table.rename(columns={only: "prediction"})
    if "id" in table and len(repeated := table["id"][table["id"].duplicated()]):
        raise UserError(f"{path}, line {repeated.index[0]}: the id {repeated.iloc[0]!r} comes twice. Remove one.")
    if {"loss", "tokens"} <= {*table}:  # as a language model's predictions are stored
        table["prediction"] = '{"loss": ' + table["loss"] + ', "tokens": ' + table["tokens"] + "}"
    return table


def read_if_any(what: str, settings: ReadSettings) -> pd.DataFrame | None:
    """Returns a table's predictions with its true labels as `target`, or None if it has no column of predictions."""
    if not (isinstance(path := file_sets.find(what), pathlib.Path) and files.exists(path)):
        return None
    table = _with_roles(_cells(path, settings), path)
    return table if _has_predictions(table) else None


def plain_ids(ids: pd.Series) -> pd.Series:
    """Returns ids as text, without the `.0` that a spreadsheet or pandas may give a whole number."""
    return ids.astype("str").str.replace(r"^(\d+)\.0$", r"\1", regex=True)


def _one_file(what: str) -> pathlib.Path:
    if not isinstance(path := file_sets.find(what), pathlib.Path):
        raise UserError(f"{what} has several files. Give each system's as --predictions=NAME=FILE.")
    return path


def _cells(path: pathlib.Path, settings: ReadSettings) -> pd.DataFrame:
    files.content_hash(path)  # which refuses one that is too large
    settings, kind = per_file.settings_for(path, settings), files.suffix(path)
    if kind == ".npy":
        array = arrays.loaded(path)["vector"]
        return _by_place(pd.DataFrame(np.reshape(array, (len(np.atleast_1d(array)), -1)).tolist()).map(tables.as_text))
    if kind in files.JSON_SUFFIXES and (plain := _without_names(path, settings.encoding)) is not None:
        return plain
    if kind in tagged.SUFFIXES:
        return tagged.read(path, ReadSettings(encoding=settings.encoding), labelled=True)[["tags"]]
    if kind not in files.STRUCTURED_SUFFIXES:
        lines = label_files.lines_of(path, settings.encoding)
        if lines.empty:
            raise UserError(f"{path} has no rows.")
        has_header = any(_score(re.split(r"[\t,;|]", line)) > 1 for line in lines.head(delimited.HEAD_LINES))
        if not (has_header or kind in (".csv", ".tsv")):
            return lines.to_frame("column_1")
    return tables.read_table(path, settings, _score)


def _without_names(path: pathlib.Path, encoding: str) -> pd.DataFrame | None:
    """Reads JSON whose predictions are bare values, or the values of an object by id, as SQuAD's are."""
    records = dict(tables.read_values(path, encoding))
    first = next(iter(records.values()), None)
    is_by_id = len(records) == 1 and isinstance(first, dict) and len(first) > 1 and not _score([*first])
    if is_by_id and isinstance(first, dict) and not any(isinstance(value, dict) for value in first.values()):
        return _by_place(pd.DataFrame([(name, tables.as_text(value)) for name, value in first.items()]))
    if len(records) == 1 and isinstance(first, list) and files.suffix(path) == ".json":
        records = dict(enumerate(first, 1))
    if not records or any(isinstance(value, dict) and _score([*value]) for value in records.values()):
        return None
    return pd.DataFrame({"prediction": [*map(tables.as_text, records.values())]}, [*records], dtype="str")


def _by_place(table: pd.DataFrame) -> pd.DataFrame:
    return table.set_axis(headers.positional(table.shape[1]), axis=1).set_axis(range(1, len(table) + 1)).astype("str")


def _with_roles(cells: pd.DataFrame, path: pathlib.Path) -> pd.DataFrame:
    names = [f"{PROBABILITY}{own[1]}" if (own := _CLASS.fullmatch(name)) else columns.canonical(name) for name in cells]
    table = cells.set_axis(names, axis=1).apply(lambda column: column.str.strip())
    table = table.drop(columns=["", "unnamed:_0"], errors="ignore")  # pandas writes its index without a name
    if table.columns.has_duplicates:
        raise UserError(f"{path} has two columns called {table.columns[table.columns.duplicated()][0]!r}. Rename one.")
    roles = {"id": _IDS, "prediction": _PREDICTIONS, "target": _label_names()}
    found = {role: next((name for name in others if name in table), role) for role, others in roles.items()}
    table = table.drop(columns=[role for role, name in found.items() if role != name], errors="ignore")
    table = table.rename(columns={name: role for role, name in found.items()})
    return table.assign(id=plain_ids(table["id"])) if "id" in table else table


@functools.cache
def _label_names() -> tuple[str, ...]:
    return ("label", *next(iter(SCHEMAS.values())).roles["label"], *_ANSWERS)


def _score(fields: list[str]) -> int:
    known = {*_IDS, *_PREDICTIONS, *_label_names(), "confidence", "loss", "tokens"}
    return sum(columns.canonical(name) in known or bool(_CLASS.fullmatch(name)) for name in fields if len(name) < 200)


def _has_predictions(table: pd.DataFrame) -> bool:
    is_language_model = {"loss", "tokens"} <= {*table}
    return is_language_model or any(name == "prediction" or name.startswith(PROBABILITY) for name in table)


def _only_other(table: pd.DataFrame) -> str | None:
    others = [name for name in table.columns if name not in ("id", "confidence")]
    return others[0] if len(others) == 1 else None


def _is_figure(cell: object) -> bool:
    return bool(re.fullmatch(r"[-+\d.,e]+", str(cell)))


def _are_shares(cells: pd.DataFrame) -> bool:
    """Returns whether a table without a header has a probability for each class, from 0."""
    shares = cells.head(100).apply(pd.to_numeric, errors="coerce")
    return cells.shape[1] > 1 and bool(((shares >= 0) & (shares <= 1)).all(axis=None)) and len(cells) > 2
