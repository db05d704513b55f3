"""Reads numbers as people write them, with a decimal point or comma and with marks between thousands."""

import numpy as np
import pandas as pd

from robust_jax.core.errors import UserError, quoted
from robust_jax.readers.settings import ReadSettings

_MARKS = {"point": (".", ","), "comma": (",", ".")}  # before decimals, and between thousands
_MOSTLY = 0.8
_GAPS = "' \u00a0\u202f\u2019"
_TWO_WAYS = r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}"


def lenient(cells: pd.Series) -> pd.Series:
    """Reads numbers in any spelling, and gives NaN for the rest. Use it to tell a column's kind, not its values."""
    cells = _usual_signs(cells)
    numbers = _plain(cells.str.replace(",", "."))
    may_have_thousands = numbers.isna().any() and cells.str.contains("[0-9]{3}").any()
    for mark in _MARKS if may_have_thousands else ():
        numbers = numbers.fillna(_under(mark, cells))
    return numbers


def are_mostly_numbers(cells: pd.Series) -> bool:
    """Returns whether most distinct cells are numbers, so that a few such as `N/A` do not make scores into classes."""
    return bool(lenient(cells.drop_duplicates()).notna().mean() > _MOSTLY)


def read(
    cells: pd.Series, origin: str, settings: ReadSettings, noun: str = "score"
) -> tuple[pd.Series, tuple[str, ...]]:
    """Returns a column's numbers, and any note. One decimal mark holds for the whole column."""
    distinct, notes = _usual_signs(written := cells.drop_duplicates()), tuple[str, ...]()
    if settings.decimal_mark != "auto":
        numbers = _under(settings.decimal_mark, distinct)
    else:
        numbers, notes = _by_own_mark(distinct, origin)
    if len(bad := written[~np.isfinite(numbers)]):
        may_be_classes = settings.task == "auto" and noun == "score"
        advice = "Correct it; or if these are classes, set data.task=classification" if may_be_classes else "Correct it"
        raise UserError(f"{origin}, line {bad.index[0]}: the {noun} {quoted(bad.iloc[0])} is not a number. {advice}.")
    return cells.map(numbers.set_axis(written)).astype(float), notes


def _by_own_mark(cells: pd.Series, origin: str) -> tuple[pd.Series, tuple[str, ...]]:
    readings = {mark: _under(mark, cells) for mark in _MARKS}
    whole = [numbers for numbers in readings.values() if numbers.notna().all()]
    doubtful = cells[cells.str.fullmatch(_TWO_WAYS)]
    if len(whole) == 1 or doubtful.empty:
        return whole[0] if whole else lenient(cells), ()
    if not whole and lenient(cells).isna().any():
        return lenient(cells), ()
    line, cell = doubtful.index[0], doubtful.iloc[0]
    if not cells.str.contains(",", regex=False).any():
        advice = "If the point separates thousands, set data.decimal_mark=comma."
        return readings["point"], (f"{origin}, line {line}: {cell} was read as {readings['point'][line]:g}. {advice}",)
    both = " or ".join(f"{readings[mark][line]:g} with data.decimal_mark={mark}" for mark in _MARKS)
    advice = "Set one of them." if whole else "Other lines use both marks. Write all scores with one."
    raise UserError(f"{origin}, line {line}: {cell} can be read in two ways, as {both}. {advice}")


def _under(mark: str, cells: pd.Series) -> pd.Series:
    decimal, thousands = _MARKS[mark]
    gap = f"[{thousands}{_GAPS}]"
    grouped = cells.str.fullmatch(rf"[+-]?[1-9][0-9]{{0,2}}(?:{gap}[0-9]{{3}})+(?:[{decimal}][0-9]*)?")
    joined = cells.mask(grouped, cells.str.replace(gap, "", regex=True))
    return _plain(joined.mask(joined.str.contains(thousands, regex=False), "").str.replace(decimal, "."))


def _usual_signs(cells: pd.Series) -> pd.Series:
    """Rewrites negative numbers with a leading `-`. Spreadsheets also write -5 as (5) and as 5-."""
    plain = cells.str.replace("\u2212", "-").str.strip()
    return plain.str.replace(r"^\(([0-9.,]+)\)$", r"-\1", regex=True).str.replace(r"^([0-9.,]+)-$", r"-\1", regex=True)


def _plain(cells: pd.Series) -> pd.Series:
    return pd.to_numeric(cells, errors="coerce").astype(float)
