"""Writes a sample of new rows for the user to label, and reads it back."""

import functools
import logging
import pathlib

import pandas as pd

from robust_jax.core.errors import UserError
from robust_jax.evaluation.predictor import Predictor
from robust_jax.readers import columns, file_sets, files, tables
from robust_jax.readers.in_memory import as_source
from robust_jax.readers.schema import TEXT_COLUMNS, TaskSchema

ROWS = 200

_log = logging.getLogger(__name__)


def to_label(table: pd.DataFrame, schema: TaskSchema) -> pd.DataFrame:
    """Returns random rows in a random order, so that the first so many are a random sample too."""
    sample = table.filter(["id", *TEXT_COLUMNS, "options", "group"]).sample(min(ROWS, len(table)), random_state=0)
    return sample.assign(**{schema.answer: ""})


def read(model: Predictor, what: str) -> pd.DataFrame:
    """Returns labelled rows from where the model is used. A sample may be only partly filled in."""
    path = file_sets.find(what)
    if isinstance(path, pathlib.Path) and files.suffix(path) in (".csv", ".tsv", ".xlsx") and files.exists(path):
        score = functools.partial(columns.header_score, model.data_settings.columns)
        cells = tables.read_table(path, model.data_settings, score)
        answers = [name for name in cells if columns.canonical(name) == model.schema.answer]
        if len(answers) == 1 and not (is_filled := cells[answers[0]].str.strip() != "").all():
            if not is_filled.any():
                raise UserError(
                    f"No row of {what} has a {model.schema.answer} yet. Fill in a hundred or two, from the top."
                )
            if not is_filled.iloc[: is_filled.sum()].all():
                _log.warning("Some rows of %s were skipped. If they are the hard ones, the results are too good.", what)
            what = as_source(cells[is_filled], path.stem)
    table = model.rows(what, split="").splits["test"]
    texts = table.filter(TEXT_COLUMNS)  # `to_label.csv` has a quote before each that a spreadsheet would run
    return table.assign(
        **{str(name): cells.str.replace(r"^'(\s*[=+\-@])", r"\1", regex=True) for name, cells in texts.items()}
    )
