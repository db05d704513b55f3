"""Files of tasks that are not supported. Read as classification they would give a wrong result, so they are refused."""

import pathlib
import re

import pandas as pd

from robust_jax.core.errors import UserError
from robust_jax.readers import files, numbers

_TAG = re.compile(r"O|[BIESLU]-\w[\w.-]*")
_TAG_COLUMN = re.compile(r"(?i)(?:^|_)(?:tags?|ner|[ux]?pos)(?:_|$)")
_TAGGED_SUFFIXES = (".conll", ".conllu", ".iob", ".iob2", ".bio")
_VECTOR = r"[\[(][-+.\s]*[0-9][-+0-9.eE,\s]*[\])]"
_SEVERAL_ITEMS = r"""\[.*(?:,|['"] +['"]).*\]"""
_SAMPLE_ROWS, _SAMPLE_COLUMNS = 1000, 50
_FEWEST_COLUMNS = 3  # of numbers, to be features or indicators


def check_suffix(path: pathlib.Path) -> None:
    if files.suffix(path) in (".npy", ".npz"):
        raise _features(f"{path} holds numbers")
    if files.suffix(path) in _TAGGED_SUFFIXES:
        raise _tagging(f"{path} has a token and its tag on each line")


def check_lines(path: pathlib.Path, head: list[str]) -> None:
    rows = [line.split() for line in head if line.strip() and not line.startswith(("#", "-DOCSTART-"))]
    is_tagged = any(
        rows
        and all(1 < len(row) <= 10 and len(row) == len(rows[0]) and _TAG.fullmatch(row[end]) for row in rows)
        and any(row[end] == "O" for row in rows)
        and any(not line.strip() for line in head)
        for end in (-1, 1)
    )
    if is_tagged:
        raise _tagging(f"{path} has a token and its tag on each line")


def check_columns(cells: pd.DataFrame, origin: str) -> None:
    """For a table in which no text or no label was found."""
    cells = cells.iloc[:_SAMPLE_ROWS, :_SAMPLE_COLUMNS]
    lists = [name for name, column in cells.items() if column.str.startswith("[").all()]
    if tags := [name for name in lists if _TAG_COLUMN.search(str(name)) and len(lists) > 1]:
        raise _tagging(f"{origin} has a list of tokens and of `{tags[0]}` in each row")
    check_numbers(cells, origin)
    if sum(column.isin(["0", "1"]).all() for _, column in cells.items()) >= _FEWEST_COLUMNS:
        raise UserError(
            f"{origin} has several columns of 0 and 1, as for the task `multilabel`, which is not supported. To train "
            f"on one of them, set data.columns.label to it. Its columns are: {', '.join(cells.columns):.300}."
        )


def check_numbers(cells: pd.DataFrame, origin: str) -> None:
    """For a table whose text is not known."""
    columns = [column.str.strip() for _, column in cells.iloc[:_SAMPLE_ROWS, :_SAMPLE_COLUMNS].items()]
    others = [column for column in columns if not column.str.fullmatch(_VECTOR).all()]
    has_text = any((column.str.count(" ") >= 2).mean() > 0.5 or column.str.len().mean() > 30 for column in others)
    of_numbers = sum(numbers.lenient(column).notna().all() for column in others)
    if not has_text and (len(others) < len(columns) or of_numbers >= _FEWEST_COLUMNS):
        raise _features(
            f"{origin} has no text column, and holds numbers", " If one is text, name it with data.columns.text."
        )


def check_rows(table: pd.DataFrame, origin: str) -> None:
    """For rows with a `text` and a `label`, whose task no one has named."""
    texts, labels = table["text"].head(_SAMPLE_ROWS), table["label"].drop_duplicates()
    if texts.str.fullmatch(_VECTOR).all():
        raise _features(f"{origin}: `text` holds numbers", " To read them as text, set data.task=classification.")
    if texts.str.startswith("[").all() and labels.str.fullmatch(_SEVERAL_ITEMS).any():
        raise _tagging(f"{origin} has a list of tokens and of tags in each row")
    alone, several = set(labels), labels.str.fullmatch(_SEVERAL_ITEMS)
    parts = labels.str.split(r"\s*[|;,]\s*", regex=True)
    if numbers.lenient(labels).isna().any():  # a comma in a number joins nothing
        several |= parts.map(lambda names: len(names) > 1 and alone.issuperset(names))
    several |= labels.str.contains("__label__", regex=False) & labels.str.contains(" ", regex=False)
    if several.any():
        raise UserError(
            f"{origin}, line {labels.index[several][0]}: {labels[several].iloc[0]!r:.60} looks like several labels, as "
            "for the task `multilabel`, which is not supported. To make each combination a class, set "
            "data.task=classification."
        )


def _tagging(finding: str) -> UserError:
    return UserError(f"{finding}, as for the task `tagging`, which is not supported.")


def _features(finding: str, advice: str = "") -> UserError:
    return UserError(f"{finding}, as for training on `features`, which is not supported.{advice}")
