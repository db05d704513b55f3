"""Finds the table in one JSON object, which may hold it by split, by column, or as its one list."""

import re
from collections.abc import Iterator
from typing import Any

from robust_jax.readers import headers, split_names


def rows_of(document: dict[str, Any]) -> list[Any]:
    """Returns the rows of the object's table. An object that holds no table is one row."""
    lists = {key: value for key, value in document.items() if isinstance(value, list)}
    tables = {key: rows for key, rows in lists.items() if rows and all(isinstance(row, dict | list) for row in rows)}
    splits = {key: _split_in(key) for key in tables}
    if any(splits.values()):
        return [{**as_record(row), "split": splits[key] or key} for key, rows in tables.items() for row in rows]
    if len(tables) == 1 and len(lists) < len(document) + (len(lists) == 1 or "columns" in lists):
        (rows,) = tables.values()
        names = list(map(str, lists.get("columns", ())))  # as pandas writes with orient="split"
        return [dict(zip(names, row, strict=True)) if _is_as_long(row, names) else row for row in rows]
    return list(_by_column(document)) or [document]


def as_record(row: Any) -> Any:
    match row:
        case [str(text), dict(annotations)] if annotations.keys() & {"entities", "cats"}:  # as spaCy trains on
            return {"text": text, **annotations}
        case list():
            return dict(zip(headers.positional(len(row)), row, strict=True))
    return row


def _is_as_long(row: Any, names: list[str]) -> bool:
    return isinstance(row, list) and len(row) == len(names)


def _split_in(key: str) -> str:
    """Returns the split that a word of the key names, or "". CLINC150 has `oos_train` beside `train`."""
    return next(filter(None, map(split_names.split_of, re.split(r"[\W_]+", key))), "")


def _by_column(document: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yields rows from columns: lists of one length, or objects with the same keys, as pandas writes by default."""
    columns = [dict(enumerate(cells)) if isinstance(cells, list) else cells for cells in document.values()]
    if columns and all(isinstance(cells, dict) and cells.keys() == columns[0].keys() for cells in columns):
        yield from ({name: cells[row] for name, cells in zip(document, columns, strict=True)} for row in columns[0])
