"""Reads one file in any layout that we know, and says which task it is for."""

import dataclasses
import functools
import itertools
import pathlib
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import pandas as pd

from robust_jax.core import limits, spilling
from robust_jax.core.capabilities import Capability
from robust_jax.core.errors import HiddenAnswersError, NoAnswersError, UserError
from robust_jax.readers import (
    annotations,
    answers,
    arrays,
    chats,
    columns,
    dates,
    delimited,
    features,
    files,
    headers,
    label_files,
    label_types,
    line_layouts,
    parallel,
    per_file,
    spans,
    split_names,
    tables,
    tagged,
    totals,
    word_rows,
)
from robust_jax.readers.reshaping import Table
from robust_jax.readers.schema import SCHEMAS, TEXT_COLUMNS, TaskSchema, able_to
from robust_jax.readers.settings import ReadSettings

_UNREAD = (
    *(".xls", ".ods", ".pkl", ".pickle", ".arrow", ".feather", ".db", ".sqlite", ".docx", ".pdf"),
    *(".7z", ".rar", ".zst", ".zip", ".tar", ".tgz"),  # the last three only inside another archive
)
_HEAD_LINES = 100
_OTHER_LAYOUTS = (
    *(annotations.from_label_studio, annotations.from_prodigy),
    *(spans.as_tagged, word_rows.as_sentences, chats.as_pairs),
)


class Rows(NamedTuple):
    schema: TaskSchema
    table: pd.DataFrame
    notes: tuple[str, ...] = ()
    label_type: str = ""  # see `label_types`
    columns: Mapping[str, str] = {}  # the file's, each with its role or ""
    label_names: tuple[str, ...] = ()  # which the file or the user gave to the labels 0, 1, ...


def read_file(path: pathlib.Path, settings: ReadSettings, training: bool = True, labelled: bool = True) -> Rows:
    settings = per_file.settings_for(path, settings)
    labelled &= not (settings.task in SCHEMAS and SCHEMAS[settings.task].can(Capability.LIKELIHOOD))
    cells = _read_cells(path, settings, labelled)
    notes = [f"In {path.name}, {note}." for note in cells.attrs.pop(delimited.NOTES, ())]
    if headers.is_positional(cells) and not any(name in cells for name in dataclasses.astuple(settings.columns)):
        if labelled and cells.shape[1] == 1:
            wanted = label_files.names_for(path)
            advice = f"Put those in {wanted[0]}, one to a line" if wanted else "Add them as a second column"
            advice = (
                f"{advice}, or set data.task=language_modeling. If each line has its label, set it apart with a tab"
            )
            raise NoAnswersError(f"{path} has texts and no labels. {advice}.")
        cells, naming = headers.named(cells, path.name, settings, labelled)
        notes += naming
    if settings.task == "auto" and (settings.languages or is_parallel(path, settings)):
        settings = dataclasses.replace(settings, task=able_to(Capability.PARALLEL).name)
    rows = interpret(cells, str(path), settings, training, labelled)
    return rows._replace(notes=(*notes, *rows.notes))


def interpret(
    cells: pd.DataFrame, origin: str, settings: ReadSettings, training: bool = True, labelled: bool = True
) -> Rows:
    """Finds the task of a table of strings, and gives the table that task's columns."""
    types, classes = (
        {columns.canonical(name): value for name, value in cells.attrs.pop(key, {}).items()}
        for key in (label_types.TYPES, label_types.CLASS_NAMES)
    )
    for _, column in (item for piece in spilling.pieces(cells) for item in piece.items()):
        if len(long := column.index[column.str.len() > limits.ROW_CHARACTERS]):
            raise UserError(f"{origin}, line {long[0]}: over the limit of {limits.ROW_CHARACTERS:,} characters.")
    names = [columns.canonical(name) or f"column_{place}" for place, name in enumerate(cells.columns, 1)]
    table, notes = _in_plain_columns(Table(cells, origin, settings, labelled))
    rows = _as_likeliest_task(table, functools.partial(_as_task, table, classes, training))
    answers_from = next((name for name, role in rows.columns.items() if role == rows.schema.answer), "")
    return rows._replace(
        notes=(*(f"In {pathlib.Path(origin).name}, {note}." for note in notes), *rows.notes),
        label_type=types.get(answers_from, "") if rows.schema.can(Capability.LABEL_SET) else "",
        columns={name: rows.columns.get(name, "") for name in names},
    )


def _in_plain_columns(table: Table) -> tuple[Table, list[str]]:
    """Returns the table with a row for each example and no other, with notes. Its layout may have decided its task."""
    if table.cells.columns.has_duplicates:
        return table, []
    cells, notes = totals.removed(table.cells, table.origin)
    if not table.named("split") and (name := split_names.column_of(cells)) and name != table.label_column:
        cells, notes = cells.assign(split=cells[name]), [*notes, f"the column {name!r} gives each row's split"]
    table = dataclasses.replace(table, cells=cells)
    for layout in _OTHER_LAYOUTS:
        if reshaped := layout(table):
            is_decided = reshaped.capability and table.settings.task == "auto"
            task = able_to(reshaped.capability).name if is_decided else table.settings.task
            table = dataclasses.replace(
                table, cells=reshaped.cells, settings=dataclasses.replace(table.settings, task=task)
            )
            notes += reshaped.notes
            if table.cells.empty:
                raise UserError(f"{table.origin} has no rows left, since {' and '.join(reshaped.notes)}.")
            table.cells.attrs.clear()
    return table, notes


def _as_likeliest_task(table: Table, read: "functools.partial[Rows]") -> Rows:
    if table.settings.task != "auto":
        return read(SCHEMAS[table.settings.task])
    known, default = columns.schema_of(table.cells, table.settings.columns), next(iter(SCHEMAS.values()))
    try:
        return read(known)
    except UserError as error:
        if known and _can_read(read, default):
            advice = f"Its columns made it a file for {known.name}; data.task={default.name} reads it otherwise."
            raise UserError(f"{error} {advice}") from error
        raise


def _can_read(read: "functools.partial[Rows]", schema: TaskSchema) -> bool:
    try:
        return read(schema).table[schema.answer].duplicated().mean() > 0.3
    except UserError:
        return False


def _as_task(file: Table, classes: Mapping[str, tuple[str, ...]], training: bool, known: TaskSchema | None) -> Rows:
    cells, origin, settings, labelled = file.cells, file.origin, file.settings, file.labelled
    schema = known or next(iter(SCHEMAS.values()))
    labelled &= not schema.can(Capability.LIKELIHOOD)
    chosen, notes = columns.in_file(cells, origin, settings.columns, schema, training)
    if schema.can(Capability.SEQUENCE_LEVEL) and features.are_features(cells, schema, settings):
        given, naming = features.as_input(cells, origin, schema, dataclasses.replace(settings, columns=chosen))
        chosen, notes = dataclasses.replace(chosen, text="text"), [*notes, *naming * training]
    elif settings.features:
        raise UserError(f"data.features is for classification and regression, and {origin} is for {schema.name}.")
    else:
        given = schema.with_roles(cells, origin, settings)
    table, roles = columns.assign_roles(given, origin, chosen, schema, labelled)
    if names := () if settings.label_names else classes.get(roles.get(schema.answer, ""), ()):
        settings = dataclasses.replace(settings, label_names=names)
        notes.append(
            f"In {pathlib.Path(origin).name}, the metadata names the labels 0, 1, ...: {', '.join(names):.200}."
        )
    if labelled and schema.answer in table:
        table, rewriting = answers.checked(table, origin, schema, settings)
        notes += rewriting
    if labelled and not known:
        schema = next((other for other in SCHEMAS.values() if other.recognises_labels(table[schema.answer])), schema)
    if "id" not in table and "pairid" in table:
        table = table.assign(id=table["pairid"])
    table, completing = schema.complete(table, origin, settings, labelled)
    if table.empty:
        raise HiddenAnswersError(f"{origin} has no row with a label. Check data.columns.label.")
    if settings.time and file.labelled | schema.can(Capability.LIKELIHOOD):
        table = dates.with_dates(table, origin, settings, required=training)
        roles = roles | ({dates.COLUMN: name} if (name := columns.canonical(settings.time)) in table else {})
    of_empty_inputs = _empty_inputs(table, origin) if schema.inputs else ()
    return Rows(
        schema,
        table,
        (*notes, *completing, *of_empty_inputs),
        "",
        {name: role for role, name in roles.items()},
        settings.label_names,
    )


def _empty_inputs(table: pd.DataFrame, origin: str) -> Iterator[str]:
    """Yields a note on rows with an empty input, which stay since published sets have a few. Refuses if all are."""
    for name in table.filter(TEXT_COLUMNS):
        empty = table.index[table[name] == ""]
        if len(empty) == len(table):
            raise UserError(f"{origin}: every {name} is empty. Check data.columns.{name}.")
        if len(empty):
            yield f"{len(empty):,} rows of {pathlib.Path(origin).name} have an empty {name}, as on line {empty[0]}."


def is_parallel(path: pathlib.Path, settings: ReadSettings) -> bool:
    """Returns whether the file is one side of a parallel text. Under a task that generates no text, it never is."""
    schema = SCHEMAS.get(settings.task)
    return (not schema or schema.can(Capability.GENERATION)) and bool(parallel.partners(path))


def _read_cells(path: pathlib.Path, settings: ReadSettings, labelled: bool) -> pd.DataFrame:
    score, kind = functools.partial(columns.header_score, settings.columns), files.suffix(path)
    schema = SCHEMAS.get(settings.task)
    if path.is_dir():  # RACE has a file for each passage
        records = itertools.chain.from_iterable(tables.read_document(f, settings.encoding) for f in files.inside(path))
        return tables.from_json(str(path), enumerate((record for _, record in records), 1), score)
    if kind in _UNREAD:
        raise UserError(f"{path} is in a format that is not read. Unpack it, or save it as CSV, JSON Lines or Parquet.")
    if ".task." in path.name:
        return line_layouts.FDU.read(path, settings.encoding)
    if kind in files.STRUCTURED_SUFFIXES:
        return tables.read_table(path, settings, score)
    if kind in arrays.SUFFIXES:
        return arrays.read(path, settings, labelled)
    if kind in tagged.SUFFIXES:
        return tagged.read(path, settings, labelled)
    if is_parallel(path, settings):
        return parallel.read(path, settings, labelled)
    head = list(itertools.islice(files.read_lines(path, settings.encoding), _HEAD_LINES))
    first = next(filter(None, map(str.strip, head)), "")
    if not settings.header and (schema is None or schema.can(Capability.TAGS)):
        is_asked = schema and labelled and kind != ".csv" and not first.startswith("{") and not score(first.split("\t"))
        if not word_rows.is_header(first) and (is_asked or tagged.fits(head)):
            return tagged.read(path, settings, labelled)
    if labelled and (labels := label_files.find(path)) and not score(first.split("\t")):
        cells = label_files.read(path, labels, settings.encoding)
        cells.attrs[delimited.NOTES] = [f"each line has its label on the same line of {labels.name}"]
        return cells
    if not settings.header:
        if layout := next((known for known in line_layouts.RECOGNISED if known.fits(first)), None):
            return layout.read(path, settings.encoding)
        is_spaced = kind not in (".csv", ".tsv") and (schema is None or schema.can(Capability.SEQUENCE_LEVEL))
        if labelled and is_spaced and (layout := line_layouts.with_spaced_labels(head)):
            return layout.read(path, settings.encoding)
        if "\tsentence1_binary_parse\t" in first:
            return line_layouts.read_nli(path, settings.encoding)
        if first.startswith('{"'):
            return tables.from_json(str(path), tables.read_document(path, settings.encoding), score)
        if not labelled and kind not in (".csv", ".tsv") and not score(first.split("\t")):
            lines = line_layouts.PLAIN.read(path, settings.encoding)
            roles = schema.inputs if schema else ()
            return lines.set_axis(roles, axis=1) if len(roles) == 1 else lines
    return tables.read_table(path, settings, score)
