"""Divides dated rows into periods, and into the past, which trains, and the future, which tests."""

import dataclasses

import numpy as np
import pandas as pd

from robust_jax.core import spilling
from robust_jax.core.errors import UserError, unknown
from robust_jax.datasets.dataset import Dataset
from robust_jax.datasets.settings import DataSettings
from robust_jax.readers import dates

RULE = "period(auto)"

_UNITS = {"year": "Y", "quarter": "Q", "month": "M", "day": "D"}
_FEWEST_PERIODS = 3


def unit_for(asked: str, train: pd.Series) -> str:
    """Returns the unit that was asked for. `auto` is the longest of which the training rows have three."""
    if asked != "auto":
        if asked not in _UNITS:
            raise unknown("period", asked, ["auto", *_UNITS])
        return asked
    distinct = train.drop_duplicates()
    counts = {unit: names(unit, distinct).nunique() for unit in _UNITS}
    return next(unit for unit, count in counts.items() if count >= min(_FEWEST_PERIODS, max(counts.values())))


def names(unit: str, cells: pd.Series) -> pd.Series:
    """Returns each date's period. The names sort by time, and a date that is coarser than the unit names itself."""
    spelt = dates.read(cells, lambda line: f"The column {cells.name}, line {line}")
    shortest = {"year": 4, "day": 10}.get(unit, 7)
    periods = {date: str(pd.Period(date, _UNITS[unit])) if len(date) >= shortest else date for date in spelt.unique()}
    return spelt.map(periods)


def rule_of(settings: DataSettings) -> str:
    """Returns the rule by which scores are plotted over time, which follows any period that `data.groups` names."""
    own = (term.strip() for term in settings.groups.split("*") if term.strip().startswith("period("))
    return next(own, RULE if settings.time else "")


def by_time(dataset: Dataset, settings: DataSettings) -> Dataset:
    """Makes periods the groups and environments, and the rows after `data.test_after` the test."""
    if settings.test_after and not settings.time:
        raise UserError("data.test_after needs dates. Set data.time to their column.")
    if not settings.time:
        return dataset
    if not all(dates.COLUMN in table for name, table in dataset.splits.items() if name == "train"):
        raise UserError(f"{dataset.name} has no column {settings.time!r}. Correct data.time.")
    rule = rule_of(settings)
    groups = dataset.groups or rule  # the data's own groups stay
    dataset = dataclasses.replace(dataset, groups=groups, environments=rule, periods=rule)
    return _divided(dataset, settings) if settings.test_after else dataset


def _divided(dataset: Dataset, settings: DataSettings) -> Dataset:
    last = dates.read(pd.Series([settings.test_after]), lambda _: "data.test_after", settings.date_order)[0]
    if "test" in dataset.splits and dates.COLUMN not in dataset.splits["test"]:
        raise UserError("data.test_after makes the test, and the given one has no dates. Give it with data.tests.")
    splits, future, notes = dict(dataset.splits), [], []
    for name in [name for name in ("train", "validation", "test") if name in splits]:
        if dates.COLUMN not in (table := splits.pop(name)):
            notes.append("The given validation rows have no dates, so others are held out of training.")
            continue
        later = _is_later(table[dates.COLUMN], last)
        future += [spilling.rows_where(table, later)] if later.any() else []
        if not later.all():
            splits["test_id" if name == "test" else name] = spilling.rows_where(table, ~later)
    if "train" not in splits or not future:
        known = dataset.splits.get("train", dataset.splits.get("test", pd.DataFrame()))[dates.COLUMN]
        raise UserError(
            f"data.test_after={last} leaves no rows to {'train' if future else 'test'} on. The dates run from "
            f"{known.min()} to {known.max()}; choose one between them."
        )
    splits["test"] = spilling.joined(future)
    notes.append(f"`test` is the {len(splits['test']):,} rows after {last}, which training and validation leave out.")
    inside = "test_id" if "test_id" in splits else "validation"
    return dataclasses.replace(
        dataset, splits=splits, reported="test", in_distribution=inside, notes=(*dataset.notes, *notes), last_date=last
    )


def _is_later(cells: pd.Series, last: str) -> np.ndarray:
    """Tells which dates lie wholly after the day, month or year `last`."""
    end, spans = pd.Period(last).end_time, {date: pd.Period(date) for date in cells.unique()}
    if across := [date for date, span in spans.items() if span.start_time <= end < span.end_time]:
        raise UserError(f"Rows dated {across[0]} could lie on either side of data.test_after={last}. Set it to that.")
    return cells.isin([date for date, span in spans.items() if span.start_time > end]).to_numpy()
