"""Reads one file in any layout that we know, and says which task it is for."""

import functools
import itertools
import pathlib
from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from robust_jax.core import limits
from robust_jax.core.capabilities import Capability
from robust_jax.core.errors import UserError
from robust_jax.readers import columns, documents, files, label_types, line_layouts, tables
from robust_jax.readers.schema import SCHEMAS, TEXT_COLUMNS, TaskSchema
from robust_jax.readers.settings import ReadSettings

_STRUCTURED = (*tables.JSON_SUFFIXES, ".parquet", ".pq", ".xlsx")


class Rows(NamedTuple):
    schema: TaskSchema
    table: pd.DataFrame
    notes: tuple[str, ...] = ()
    label_type: str = ""  # see `label_types`


def read_file(path: pathlib.Path, settings: ReadSettings, training: bool = True, labelled: bool = True) -> Rows:
    return interpret(_read_cells(path, settings, labelled), str(path), settings, training, labelled)


def interpret(
    cells: pd.DataFrame, origin: str, settings: ReadSettings, training: bool = True, labelled: bool = True
) -> Rows:
    """From a table of strings to the columns of its task."""
    types = cells.attrs.pop(label_types.TYPES, {})
    for _, column in cells.items():
        if len(long := column.index[column.str.len() > limits.ROW_CHARACTERS]):
            raise UserError(f"{origin}, line {long[0]}: over the limit of {limits.ROW_CHARACTERS:,} characters.")
    known = columns.schema_of(cells, settings.columns) if settings.task == "auto" else SCHEMAS[settings.task]
    schema = known or next(iter(SCHEMAS.values()))
    table = columns.assign_roles(cells, origin, settings.columns, schema, training, labelled)
    if labelled and not known:
        schema = next((other for other in SCHEMAS.values() if other.recognises_labels(table[schema.answer])), schema)
    if "id" not in table and "pairid" in table:
        table = table.assign(id=table["pairid"])
    has_labels = labelled and schema.can(Capability.LABEL_SET)
    label_type = label_types.of_answers(table[schema.answer], cells, types) if has_labels else ""
    table, notes = schema.complete(table, origin, settings, labelled)
    return Rows(schema, table, (*notes, *(_empty_inputs(table, origin) if schema.inputs else ())), label_type)


def _empty_inputs(table: pd.DataFrame, origin: str) -> Iterator[str]:
    """Published sets have a few, so they stay."""
    for name in table.filter(TEXT_COLUMNS):
        empty = table.index[table[name] == ""]
        if len(empty) == len(table):
            raise UserError(f"{origin}: every {name} is empty. Check data.columns.{name}.")
        if len(empty):
            yield f"{len(empty):,} rows of {pathlib.Path(origin).name} have an empty {name}, as on line {empty[0]}."


def _read_cells(path: pathlib.Path, settings: ReadSettings, labelled: bool) -> pd.DataFrame:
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
            document = tables.read_document(path, settings.encoding)
            return tables.from_records(str(path), documents.flattened(str(path), document))
        if not labelled and files.suffix(path) not in (".csv", ".tsv") and not score(first.split("\t")):
            lines = line_layouts.PLAIN.read(path, settings.encoding)
            roles = SCHEMAS[settings.task].inputs if settings.task in SCHEMAS else ()
            return lines.set_axis(roles, axis=1) if len(roles) == 1 else lines
    return tables.read_table(path, settings, score)
