"""Finds which groups apply to a test set, and which of its rows a model has already seen."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from robust_jax.compositional import unseen_structures
from robust_jax.datasets import loading, periods, remarks
from robust_jax.datasets.dataset import Dataset, input_hashes
from robust_jax.datasets.grouping import Grouping, as_in_file
from robust_jax.evaluation.predictor import Predictor
from robust_jax.readers import dates
from robust_jax.tasks import scoring


def groupings_of(dataset: Dataset, model: Predictor) -> tuple[dict[str, Grouping], list[str]]:
    """Returns the groupings to score a test set by, and notes for the user.

    The main one is the first that exists of `data.groups`, a named data set's own, the run's, and the file's column.
    """
    table, train = dataset.splits["test"], model.history.sample("train")
    rule, of_run = model.data_settings.groups, model.history.groupings()
    groupings, notes = scoring.groupings_of(dataset, table), []
    groupings |= {name: one for name, one in of_run.items() if name == unseen_structures.RULE}
    if dataset.periods and scoring.PERIOD in of_run:  # so that its periods are as long as the run's
        groupings |= {name: of_run[scoring.PERIOD] for name, one in groupings.items() if one.rule == dataset.periods}
    if rule:
        learned = {term: value for one in of_run.values() for term, value in one.learned.items()}
        of_test_rows = Grouping(rule, table.head(1))  # which refuses a column that they lack
        fitted_on = train if train is not None and _applies(of_test_rows, train) else table
        groupings["group"] = Grouping(rule, fitted_on, learned)
    elif not dataset.groups:
        own = {"group": Grouping("group", table)} if "group" in table else {}
        groupings |= own | {name: one for name, one in of_run.items() if _applies(one, table)}
        if own and groupings["group"].rule != "group":
            groupings["its own groups"] = own["group"]
        if "group" in of_run and not _applies(of_run["group"], table):
            lacking = as_in_file(of_run["group"].rule, model.history.group_column)
            notes.append(f"It lacks a column of the run's groups, {lacking!r}.")
    over_time = periods.rule_of(model.data_settings)
    if dates.COLUMN in table and over_time:
        own_rule = of_run.get(scoring.PERIOD) if over_time == periods.RULE else None
        groupings[scoring.PERIOD] = own_rule or Grouping(over_time, table)
        groupings.setdefault("group", groupings[scoring.PERIOD])
    elif model.data_settings.time:
        notes.append(f"It has no column {model.data_settings.time!r}, and so no scores by period.")
    if not loading.is_named(dataset.name):
        notes += remarks.unused_columns(table, dataset.schema, " ".join(one.rule for one in groupings.values()))
    return groupings, notes


def notes_on_reuse(model: Predictor, table: pd.DataFrame, validation: pd.DataFrame | None) -> Iterator[str]:
    if fitted := model.history.was_fitted_on(table).sum():
        yield f"{fitted:,} of its {len(table):,} rows have an input that the model was trained on."
    if validation is not None and (shared := np.isin(input_hashes(table), input_hashes(validation)).sum()):
        yield f"{shared:,} of its rows are also validation rows, on which any temperature is fitted."


def _applies(grouping: Grouping, table: pd.DataFrame) -> bool:
    return grouping.names(table.head(1)) is not None
