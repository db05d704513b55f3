"""Reads one file in any layout that we know, and says which task it is for."""

import functools
import itertools
import pathlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from robust_jax.core import limits
from robust_jax.core.errors import UserError
from robust_jax.datasets.dataset import TEXT_COLUMNS
from robust_jax.datasets.settings import DataSettings
from robust_jax.readers import columns, documents, files, line_layouts, questions, tables

_STRUCTURED = (*tables.JSON_SUFFIXES, ".parquet", ".pq", ".xlsx")
_FEWEST_SCORES = 12  # distinct numbers, some with fractions, that make labels a score; half stars are ten


class Rows(NamedTuple):
    task: str
    table: pd.DataFrame
    notes: tuple[str, ...] = ()


def read_file(path: pathlib.Path, settings: DataSettings, training: bool = True, labelled: bool = True) -> Rows:
    return interpret(_read_cells(path, settings, labelled), str(path), settings, training, labelled)


def interpret(
    cells: pd.DataFrame, origin: str, settings: DataSettings, training: bool = True, labelled: bool = True
) -> Rows:
    """From a table of strings to the columns of its task."""
    for _, column in cells.items():
        if len(long := column.index[column.str.len() > limits.ROW_CHARACTERS]):
            raise UserError(f"{origin}, line {long[0]}: over the limit of {limits.ROW_CHARACTERS:,} characters.")
    task = columns.task_of(cells, settings.columns) if settings.task == "auto" else settings.task
    table = columns.assign_roles(cells, origin, settings.columns, task, training, labelled)
    rows = _with_answers(task, table, origin, settings, labelled)
    return rows._replace(notes=(*rows.notes, *_empty_inputs(rows, origin)))


def _empty_inputs(rows: Rows, origin: str) -> Iterator[str]:
    """Published sets have a few, so they stay. A choice may have no passage or no question."""
    for name in () if rows.task == "choice" else rows.table.filter(TEXT_COLUMNS):
        empty = rows.table.index[rows.table[name] == ""]
        if len(empty) == len(rows.table):
            raise UserError(f"{origin}: every {name} is empty. Check data.columns.{name}.")
        if len(empty):
            yield f"{len(empty):,} rows of {pathlib.Path(origin).name} have an empty {name}, as on line {empty[0]}."


def _with_answers(task: str, table: pd.DataFrame, origin: str, settings: DataSettings, labelled: bool) -> Rows:
    if "id" not in table and "pairid" in table:
        table = table.assign(id=table["pairid"])
    if task in ("span", "choice"):
        return Rows(task, (questions.with_spans if task == "span" else questions.with_options)(table, origin, labelled))
    if task == "seq2seq" or not labelled:
        return Rows(task, table)
    distinct = pd.Series(table["label"].unique())
    numbers = pd.to_numeric(distinct.str.replace(",", "."), errors="coerce").astype(float)
    scored = len(numbers) >= _FEWEST_SCORES and numbers.notna().all() and (numbers % 1 != 0).any()
    if task == "regression" or (scored and settings.task == "auto"):
        scores = table["label"].map(dict(zip(distinct, numbers, strict=True))).astype(float)
        if len(bad := table["label"][~np.isfinite(scores)]):
            raise UserError(f"{origin}, line {bad.index[0]}: the score {bad.iloc[0]!r} is not a number. Mend it.")
        if table["text"].iloc[-1].casefold().strip(":") in ("total", "sum", "grand total"):
            raise UserError(f"{origin}, line {table.index[-1]}: this looks like a row of totals. Remove or move it.")
        return Rows("regression", table.assign(label=scores))
    if settings.label_names:
        table = table.assign(label=table["label"].replace({str(i): n for i, n in enumerate(settings.label_names)}))
    undecided = table["label"].isin(["-", "-1"] if distinct.isin(["entailment"]).any() or settings.label_names else [])
    if not undecided.any():
        return Rows(task, table)
    note = f"Left out {undecided.sum():,} rows of {pathlib.Path(origin).name} whose annotators agreed on no label."
    return Rows(task, table[~undecided], (note,))


def _read_cells(path: pathlib.Path, settings: DataSettings, labelled: bool) -> pd.DataFrame:
    score = functools.partial(columns.header_score, settings.columns)
    if path.is_dir():  # RACE has a file for each passage
        records = itertools.chain.from_iterable(tables.read_document(f, settings.encoding) for f in files.inside(path))
        return tables.from_records(str(path), documents.flattened(str(path), records))
    if ".task." in path.name:
        return line_layouts.FDU.read(path, settings.encoding)
    if files.suffix(path) not in _STRUCTURED:
        first = next(filter(None, map(str.strip, itertools.islice(files.read_lines(path, settings.encoding), 30))), "")
        if layout := next((known for known in line_layouts.RECOGNISED if known.fits(first)), None):
            return layout.read(path, settings.encoding)
        if "\tsentence1_binary_parse\t" in first:
            return line_layouts.read_nli(path, settings.encoding)
        if first.startswith('{"'):
            found = tables.read_document(path, settings.encoding)
            return tables.from_records(str(path), documents.flattened(str(path), found))
        if not labelled and files.suffix(path) not in (".csv", ".tsv") and not score(first.split("\t")):
            lines = line_layouts.PLAIN.read(path, settings.encoding)
            return lines.rename(columns={"text": "source"}) if settings.task == "seq2seq" else lines
    return tables.read_table(path, settings, score)
