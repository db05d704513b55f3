"""Reads dates as people type them, and spells each as 2020-01-31, or as 2020-01 or 2020 if it says no more."""

import datetime
import re
from collections.abc import Callable

import pandas as pd
from dateutil import parser

from robust_jax.core.errors import UserError, quoted
from robust_jax.readers import columns
from robust_jax.readers.settings import ReadSettings

COLUMN = "date"

_CLOCK = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?"
_THREE_NUMBERS = r"(?:^|[^\d\-/.:+])(\d{1,2})(?:[-/]|\. ?| )(\d{1,2})(?:[-/]|\. ?| )(\d{4}|\d\d)(?:$|[^\d:])"
_FORMATS = {"dmy": ("%d %m %Y", "%d %m %y"), "mdy": ("%m %d %Y", "%m %d %y"), "ymd": ("%y %m %d",)}
# A part that a text lacks is taken from the default, and so differs between these two.
_DEFAULTS = datetime.datetime(2000, 1, 1), datetime.datetime(2004, 3, 2)
# By a plain number's digits: a spreadsheet's days, and Unix time in seconds and in milliseconds.
_COUNTS = {5: ("D", "1899-12-30"), 9: ("s", "unix"), 10: ("s", "unix"), 12: ("ms", "unix"), 13: ("ms", "unix")}
_YEARS = range(1000, 2200)


def with_dates(table: pd.DataFrame, origin: str, settings: ReadSettings, required: bool) -> pd.DataFrame:
    """Returns the table with the dates of `data.time` in the column `date`."""
    if (name := columns.canonical(settings.time)) not in table:
        if required:
            raise UserError(f"{origin} has no column {name!r}. Set data.time to one of: {', '.join(table):.300}.")
        return table
    dates = read(table[name], lambda line: f"{origin}, line {line}", settings.date_order)
    displaced = {COLUMN: f"original_{COLUMN}"} if name != COLUMN else {}
    return table.rename(columns=displaced).assign(**{COLUMN: dates})


def read(cells: pd.Series, place: Callable[[object], str], order: str = "auto") -> pd.Series:
    """Returns the cells' dates as they are written, without the time of day. `place` names a line for a message."""
    texts = cells.str.strip().str.replace(_CLOCK, "1:00", regex=True)  # which leaves few distinct ones to parse
    is_first = ~texts.duplicated().to_numpy()
    distinct, written = texts[is_first].reset_index(drop=True), cells[is_first]

    def cell(row: int) -> str:
        return f"{place(written.index[row])}: {quoted(written.iloc[row])}"

    numbers = distinct.str.extract(_THREE_NUMBERS).dropna()
    dates = distinct.drop(numbers.index).map(_spelt).astype("str")
    if len(numbers):
        dates = pd.concat([dates, _in_one_order(numbers[0] + " " + numbers[1] + " " + numbers[2], order, cell)])
    if (unread := dates.index[dates == ""]).size:
        raise UserError(f"{cell(unread.min())} is not a date with a year. Write it as in 2020-01-31, 2020-01 or 2020.")
    return texts.map(dict(zip(distinct, dates.sort_index(), strict=True))).astype("str")


def _in_one_order(numbers: pd.Series, order: str, cell: Callable[[int], str]) -> pd.Series:
    """Reads dates such as 01/02/2020 in the one order that suits them all. Those that suit no order become empty."""

    def reading(name: str) -> pd.Series:
        first, *others = (pd.to_datetime(numbers, format=form, errors="coerce") for form in _FORMATS[name])
        return first.fillna(others[0]) if others else first

    readings = pd.DataFrame({name: reading(name) for name in _FORMATS})
    is_date = readings.notna().any(axis=1)
    if not is_date.all():
        return pd.Series("", numbers.index[~is_date], dtype="str")
    if order != "auto":
        if (misfits := readings[order].isna()).any():
            raise UserError(f"{cell(int(misfits.idxmax()))} is no date under data.date_order={order}. Correct one.")
        readings = readings[[order]]
    possible = readings.dropna(axis=1)
    if possible.empty:
        row = readings.isna().cummax().all(axis=1).idxmax()
        raise UserError(f"{cell(int(row))} has its day and month in another order than earlier rows. Use one order.")
    spans = possible.max() - possible.min()
    if len(spans) > 1 and "ymd" in spans and spans["ymd"] > spans.min():  # days that are read as years span decades
        possible = possible.drop(columns="ymd")
    if (differs := possible.nunique(axis=1) > 1).any():
        row = differs.idxmax()
        meanings = " or ".join(f"{date.day} {date:%B %Y}" for date in possible.loc[row].drop_duplicates())
        raise UserError(
            f"{cell(int(row))} could be {meanings}. Set data.date_order to {' or '.join(possible)}, or write the "
            "year first, as in 2020-01-31."
        )
    return possible.iloc[:, 0].dt.strftime("%Y-%m-%d")


def _spelt(text: str) -> str:
    """Returns a date whose order is not in doubt, or "" if the text is none."""
    if number := re.fullmatch(r"(\d{4}|\d{5}|\d{9,})(?:\.0+)?|(\d{5}|\d{9,})\.\d+", text, re.ASCII):
        if len(digits := number[1] or number[2]) in _COUNTS:
            unit, origin = _COUNTS[len(digits)]
            return f"{pd.to_datetime(int(digits), unit=unit, origin=origin):%Y-%m-%d}"
        text = digits
    elif re.fullmatch(r"[\d\s]{,7}|\d*[.,]\d*", text):  # such as 202001, or 2020.5
        return ""
    try:
        text = re.sub(r"\s*[年月년월]\s*", "-", text).strip("-日일")
        one, other = (parser.parse(text, default=default, ignoretz=True) for default in _DEFAULTS)
    except (ValueError, OverflowError):
        return ""
    if one.year != other.year or one.year not in _YEARS:
        return ""
    has_day = one.day == other.day
    return f"{one:%Y}" if one.month != other.month else f"{one:%Y-%m-%d}" if has_day else f"{one:%Y-%m}"
