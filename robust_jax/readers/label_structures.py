"""Reads labels that are written as lists or objects: multi-hot vectors, and names with their truth values."""

import re
from typing import Any

import pandas as pd

from robust_jax.core import spilling
from robust_jax.core.errors import UserError, quoted
from robust_jax.readers import lists

_BARE_VECTOR = r"\(?[01](?:\s*[,; ]\s*[01]){2,}\)?"
_STRUCTURE = rf"(?s)\[.*\]|\{{.*\}}|{_BARE_VECTOR}"
_SINGLE = r"""\[\s*(?:["'].*["']|-?\d+)\s*\]"""  # `[NEG]` is a name, and no list
_TRUTHS = {"1": True, "true": True, "0": False, "false": False}
_SAMPLE_ROWS = 1000


def truth(cell: str) -> bool | None:
    """Returns the truth value of `1`, `0.0` or `True`, and None for anything else. NumPy writes 1 as 1.000e+00."""
    return _TRUTHS.get(re.sub(r"(?<=\d)(\.0*)?(e[+-]?0+)?$", "", cell.strip().lower()))


def are_structures(cells: pd.Series) -> bool:
    head = cells.head(_SAMPLE_ROWS)
    return bool(head[head != ""].str.fullmatch(_STRUCTURE).mean() > 0.5)


def as_lists(cells: pd.Series, origin: str, strict: bool) -> pd.Series:
    """Rewrites each structure as the list of the labels that it marks. A vector's labels are its places, from 0.

    A structure that marks no labels, such as probabilities or votes, is refused if `strict`, and otherwise stays.
    """
    if not are_structures(cells):
        return cells
    distinct = cells.drop_duplicates()
    if len(empty := distinct.index[distinct == ""]):
        raise UserError(f"{origin}, line {empty[0]}: no labels. Fill them in, or write [] for a row that has none.")
    each = {cell: _items(cell) for cell in distinct}
    vectors = [items for items in each.values() if isinstance(items, list)]
    is_multi_hot = len({*map(len, vectors)}) == 1 and len(vectors[0]) > 1
    is_multi_hot = is_multi_hot and all(truth(item) is not None for items in vectors for item in items)
    written = {}
    for line, cell in distinct.items():
        items = each[cell]
        names = _marked(dict(enumerate(items)) if is_multi_hot and isinstance(items, list) else items)
        if names is None and strict:
            raise UserError(
                f"{origin}, line {line}: the label {quoted(cell)} is neither a name, a list of different names, nor "
                "a 0 or 1 for each class in every row. Write the right label, or name another column with "
                "data.columns.label."
            )
        is_list = cell.startswith("[") and not is_multi_hot and isinstance(items, list)
        written[cell] = cell if names is None or is_list else lists.as_cell(names)
    return spilling.replaced(cells, written)


def unwrapped(cells: pd.Series) -> pd.Series:
    """Puts a list's one label in its place, if every row has such a list."""
    if not (len(cells) and re.fullmatch(_SINGLE, cells.iloc[0])):
        return cells
    return spilling.replaced(cells, {cell: _only_item(cell) for cell in cells.unique()})


def _only_item(cell: str) -> str:
    items = lists.items(cell) if re.fullmatch(_SINGLE, cell) else None
    return items[0].strip() if items and len(items) == 1 else cell


def _items(cell: str) -> Any:
    if re.fullmatch(_BARE_VECTOR, cell):
        return re.findall(r"[01]", cell)
    if (items := lists.items(cell)) is not None:
        return items
    match value := lists.parsed(cell):
        case {"choices": list(names)} if len(value) == 1:  # as Label Studio writes them
            return lists.items(lists.as_cell(names))
        case set():
            return sorted(map(str, value))
    return value if isinstance(value, dict) else None


def _marked(items: Any) -> list[str] | None:
    if isinstance(items, dict):
        truths = {str(name): truth(str(value)) for name, value in items.items() if value is not None}
        return None if None in truths.values() else [name for name, is_true in truths.items() if is_true]
    if items is None or len({*items}) < len(items):
        return None
    return None if len(items) > 1 and all(re.fullmatch(r"-?[01]?\.\d*(e-\d+)?", item) for item in items) else items
