"""Finds the rows of totals that spreadsheets have above or below their data."""

import math
import re

import pandas as pd

from robust_jax.core import spilling
from robust_jax.core.errors import UserError
from robust_jax.readers import numbers

_WORDS = r"(?:grand |sub-? ?)?totals?|sum|count|average|avg|mean|median|overall|summe|gesamt|totaa?le?|somme|合计|合計"
_NAME = rf"(?i)\s*(?:{_WORDS})(?: (?:rows|count|score))?\s*:?\s*"
_MOST = 4  # rows of totals at one end
_FEWEST_ROWS = 5  # to believe a sum that has no name


def removed(cells: pd.DataFrame, origin: str) -> tuple[pd.DataFrame, list[str]]:
    """Returns the table without its totals, and notes. A row that is named as one and does not add up is refused."""
    ends = [*range(len(cells) - 1, max(len(cells) - 1 - _MOST, 1), -1)], [0] * (len(cells) > 2)
    last, first = (_leading(cells, places) for places in ends)
    if not (last or first):
        return cells, []
    data, totals = cells.iloc[len(first) : len(cells) - len(last)], [*first, *reversed(last)]
    for place in totals:
        row = cells.iloc[place]
        figures = [(data.iloc[:, column], value) for column, value in _numbers(row).items()]
        if _has_others(data, row) or not all(_sums_up(*figure, named=True) for figure in figures):
            raise UserError(f"{origin}, line {row.name}: this looks like a row of totals. Remove every such row.")
    return data, [f"line {cells.index[place]} holds totals, and was left out" for place in totals]


def _leading(cells: pd.DataFrame, places: list[int]) -> list[int]:
    """Returns those of the first `places` that hold totals."""
    for count, place in enumerate(places):
        if not _is_total(cells.iloc[place], cells.iloc[:place] if place else cells.iloc[1:]):
            return places[:count]
    return places


def _is_total(row: pd.Series, others: pd.DataFrame) -> bool:
    """Returns whether a row has a name or none, beside numbers that are unlike those of the other rows."""
    filled = {column: cell for column, cell in enumerate(row.str.strip()) if cell}
    figures = _numbers(row)
    names = [cell for column, cell in filled.items() if column not in figures]
    if not any(re.fullmatch(_NAME, name) for name in names) and (len(names) > 1 or len("".join(names).split()) > 3):
        return False
    unlike = [column for column in figures if _is_unlike(others.iloc[:, column], row.iloc[column], figures[column])]
    if len(names) > 1:  # the name of a total may also be an ordinary row's text
        return any(_sums_up(others.iloc[:, column], figures[column], named=False) for column in unlike)
    if not (names and re.fullmatch(_NAME, names[0])):
        is_possible = len(others) >= _FEWEST_ROWS and bool(unlike)
        return is_possible and all(_sums_up(others.iloc[:, column], x, named=False) for column, x in figures.items())
    if len(filled) < len(row):
        return bool(figures) or not others.isin(names).to_numpy().any()  # or it is a label, with an empty text
    if others.head(100).apply(lambda column: column.str.contains(" ")).to_numpy().any():
        return bool(unlike)
    # A list of words may well end in "total", with a score like any other.
    return any(abs(figures[column]) > numbers.lenient(others.iloc[:, column]).abs().max() for column in unlike)


def _is_unlike(cells: pd.Series, cell: str, value: float) -> bool:
    """Returns whether a number is neither in the column nor the next of its running numbers."""
    is_next = (
        value.is_integer()
        and (numbers.lenient(cells.iloc[[0, -1]]) - value).abs().eq(1).any()
        and cells.head(100).is_unique
    )
    return not (is_next or (cells == cell).any())


def _numbers(row: pd.Series) -> dict[int, float]:
    values = numbers.lenient(row.str[:40].reset_index(drop=True)).dropna()
    return dict(zip(values.index, map(float, values), strict=True))


def _sums_up(cells: pd.Series, value: float, named: bool) -> bool:
    """Returns whether the value is the column's sum or count. In a row that is `named`, it may be a rounded mean."""
    if not named and numbers.lenient(cells.iloc[[0, -1]]).abs().max() >= abs(value) / 2:  # such as a running number
        return False
    counts = cells[cells != ""].value_counts()
    values = numbers.lenient(counts.index.to_series())
    total, size = float((values * counts).sum()), int(counts.sum())
    if value == size or (values.notna().any() and math.isclose(value, total, rel_tol=1e-3 if named else 1e-9)):
        return True
    return named and values.notna().any() and math.isclose(value, total / size, rel_tol=0.01, abs_tol=0.006)


def _has_others(data: pd.DataFrame, row: pd.Series) -> bool:
    """Returns whether the column that names this total names subtotals among the data."""
    columns = [column for column, cell in enumerate(row) if re.fullmatch(_NAME, cell)]
    pieces = spilling.pieces(data)
    return any(piece.iloc[:, column].str.fullmatch(_NAME).any() for piece in pieces for column in columns)
