"""Reads a table of strings from CSV, TSV, JSON, JSON Lines, Parquet or xlsx, indexed by line or row number."""

import collections
import contextlib
import functools
import io
import itertools
import json
import pathlib
import re
import zipfile
from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from robust_jax.core import extras, limits, spilling
from robust_jax.core.errors import UserError, quoted
from robust_jax.readers import delimited, documents, files, headers, json_tables, label_types
from robust_jax.readers.settings import ReadSettings


def read_table(path: pathlib.Path, settings: ReadSettings, score: delimited.HeaderScore) -> pd.DataFrame:
    kind = files.suffix(path)
    if kind in files.JSON_SUFFIXES:
        whole = kind == ".json" or _starts_an_array(path, settings.encoding)
        records = (read_document if whole else _read_json_lines)(path, settings.encoding)
        return from_json(str(path), records, score)
    if kind in files.PARQUET_SUFFIXES:
        content = pa.py_buffer(files.read_bytes(path))
        with _naming_damage(path, "Parquet"):
            return _parquet_cells(path, content)
    if kind == ".xlsx":
        return _read_workbook(path, settings, score)
    return delimited.read_delimited(path, settings, score)


def as_text(value: Any) -> str:
    """Returns a value as a CSV file would hold it, so that every format gives the same table."""
    if isinstance(value, str):
        return value
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, bytes):
        return value.decode()
    if value is None or value != value:
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def from_json(origin: str, records: Iterable[tuple[int, Any]], score: delimited.HeaderScore) -> pd.DataFrame:
    """Returns a table of JSON records. They may be lists, and then the first may be a header."""
    rows = documents.flattened(origin, records)
    table = from_records(origin, ((line, json_tables.as_record(row)) for line, row in rows))
    if headers.is_positional(table) and len(table) > 1 and score(names := table.iloc[0].tolist()) > 1:
        table = table.iloc[1:].set_axis(names, axis=1)
        table.attrs.clear()
    return table


def from_records(origin: str, records: Iterable[tuple[int, Any]]) -> pd.DataFrame:
    types, records = set[tuple[str, type]](), iter(records)

    def pieces() -> Iterator[pd.DataFrame]:
        while piece := dict(itertools.islice(records, spilling.ROWS_PER_PIECE)):
            for line, record in piece.items():
                if not isinstance(record, dict):
                    raise UserError(
                        f"{origin}, line {line}: expected an object with named fields, not {quoted(record)}."
                    )
                types.update(zip(record, map(type, record.values()), strict=True))
            rows = [{str(name): as_text(value) for name, value in record.items()} for record in piece.values()]
            yield pd.DataFrame(rows, index=list(piece), dtype="str").fillna("")

    try:
        table = spilling.joined(pieces())
    except UnicodeError as error:
        raise UserError(f"{origin} holds half of a surrogate pair, which is not text ({error}).") from error
    if not len(table):
        raise UserError(f"{origin} has no rows.")
    by_column = collections.defaultdict(set)
    for name, kind in types:
        by_column[str(name)].add(kind)
    return label_types.with_types(table, {name: label_types.name_of(by_column[name]) for name in table})


def _starts_an_array(path: pathlib.Path, encoding: str) -> bool:
    first = next(filter(None, map(str.strip, files.read_lines(path, encoding))), "")
    return bool(re.match(r"\[\s*(\{|$)", first))


def _read_json_lines(path: pathlib.Path, encoding: str) -> Iterable[tuple[int, Any]]:
    lines = enumerate(files.read_lines(path, encoding), 1)
    return ((number, _parse(path, line, number)) for number, line in lines if line.strip())


def read_values(path: pathlib.Path, encoding: str) -> Iterable[tuple[int, Any]]:
    """Returns a JSON file's values by line, as they are. A document that spans several lines is one value."""
    with contextlib.suppress(UserError):
        return list(_read_json_lines(path, encoding))
    return (
        [(1, _parse(path, files.read_text(path, encoding), 1))]
        if files.suffix(path) == ".json"
        else _read_json_lines(path, encoding)
    )


def read_document(path: pathlib.Path, encoding: str) -> Iterable[tuple[int, Any]]:
    """Returns numbered JSON values: a file's lines, the rows of its one array or object, or its one document."""
    text = files.read_text(path, encoding)
    numbered = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if len(numbered) > 1 and numbered[0][1][0] + numbered[0][1].rstrip()[-1] in ("{}", "[]"):
        return ((number, _parse(path, line, number)) for number, line in numbered)  # JSON Lines, named .json
    document = _parse(path, text, 1)
    if isinstance(document, dict) and not documents.is_known(document):
        document = json_tables.rows_of(document)
    return enumerate(document if isinstance(document, list) else [document], 1)


def _parse(path: pathlib.Path, text: str, first_line: int) -> Any:
    try:
        value = json.loads(text.rstrip())
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise UserError(f"{path}, line {line}: not JSON ({error.msg}). Check that the file is not cut off.") from error
    except (RecursionError, ValueError) as error:
        raise UserError(f"{path}, line {first_line}: a value is nested too deeply or a number is too long.") from error
    if text.count("[") + text.count("{") > limits.NESTING and _depth(value) > limits.NESTING:
        raise UserError(f"{path}, line {first_line}: a value is nested too deeply, past {limits.NESTING} levels.")
    return value


def _depth(value: Any) -> int:
    depth, level = 0, [value]
    while level := [x.values() if isinstance(x, dict) else x for x in level if isinstance(x, dict | list)]:
        depth, level = depth + 1, list(itertools.chain.from_iterable(level))
    return depth


@contextlib.contextmanager
def _naming_damage(path: pathlib.Path, kind: str) -> Iterator[None]:
    try:
        yield
    except (UserError, MemoryError):
        raise
    except Exception as error:  # pyarrow and openpyxl raise a dozen kinds for damaged bytes
        cause = str(error).strip().partition("\n")[0]
        raise UserError(f"{path} is cut off or is not {kind} ({cause:.200}). Fetch or save it again.") from error


def _parquet_cells(path: pathlib.Path, content: pa.Buffer) -> pd.DataFrame:
    about = pq.read_metadata(pa.BufferReader(content))
    groups, leaves = map(about.row_group, range(about.num_row_groups)), range(about.num_columns)
    stored = sum(group.total_byte_size + sum(group.column(leaf).num_values for leaf in leaves) for group in groups)
    limits.check_unpacked(path, files.packed_size(path), max(stored, about.num_rows * about.num_columns))
    if not about.num_rows:
        raise UserError(f"{path} has no rows.")
    firsts: dict[str, list[Any]] = collections.defaultdict(list)

    def pieces() -> Iterator[pd.DataFrame]:
        paths = [about.schema.column(leaf).path for leaf in leaves]
        size, stored = 0, pq.ParquetFile(pa.BufferReader(content), read_dictionary=paths)
        for batch in stored.iter_batches(spilling.ROWS_PER_PIECE):
            batch.validate(full=True)
            # One stored text can stand for any number of rows, so they are measured before they are spelt out.
            texts = (part for column in batch.columns for part in _dictionaries(column))
            size += sum(pc.sum(pc.binary_length(part.dictionary).take(part.indices)).as_py() or 0 for part in texts)
            limits.check_unpacked(path, files.packed_size(path), size)
            for name, column in zip(batch.column_names, batch.columns, strict=True):
                firsts[name] = firsts[name] or column.drop_null()[:1].to_pylist()
            yield pa.table(list(map(_as_texts, batch.columns)), names=batch.column_names).to_pandas().fillna("")

    frame = spilling.joined(pieces())
    types = {name: label_types.name_of(map(type, first)) for name, first in firsts.items()}
    frame = label_types.with_types(frame.set_axis(range(1, len(frame) + 1)), types)
    described = json.loads((pq.read_schema(pa.BufferReader(content)).metadata or {}).get(b"huggingface", "{}"))
    frame.attrs[label_types.CLASS_NAMES] = label_types.class_names(described.get("info", {}).get("features", {}))
    return frame


def _dictionaries(column: pa.Array) -> Iterator[pa.Array]:
    """Yields the dictionary-encoded arrays of a column, also those inside lists and objects."""
    if pa.types.is_dictionary(column.type):
        yield column
    elif pa.types.is_nested(column.type):
        for inner in column.flatten() if pa.types.is_struct(column.type) else [column.values]:
            yield from _dictionaries(inner)


def _as_texts(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        return column.cast(pa.large_string())
    return pa.array(map(as_text, column.to_pylist()), pa.string())


def _read_workbook(path: pathlib.Path, settings: ReadSettings, score: delimited.HeaderScore) -> pd.DataFrame:
    extras.require("xlsx", f"The workbook {path}")
    content = io.BytesIO(files.read_bytes(path))
    with _naming_damage(path, "an xlsx workbook"):
        with zipfile.ZipFile(content) as archive:
            limits.check_unpacked(path, files.packed_size(path), sum(member.file_size for member in archive.infolist()))
        book = pd.read_excel(content, None, header=None, dtype=object, na_filter=False)
    sheets = {name: sheet.map(as_text).to_numpy().tolist() for name, sheet in book.items() if not sheet.empty}
    named = {name: rows for name, rows in sheets.items() if any(map(score, rows[: delimited.HEAD_LINES]))} or sheets
    if len(named) != 1:
        raise UserError(f"{path} has {len(named)} sheets with data ({', '.join(named)}). Save the one to read alone.")
    (rows,) = named.values()
    if not any(cell.strip() for row in rows[: delimited.HEAD_LINES] for cell in row):
        raise UserError(f"{path} starts with {delimited.HEAD_LINES} empty rows. Remove them.")
    start = delimited.find_start(rows[: delimited.HEAD_LINES], score)
    numbered = list(enumerate(rows, 1))[start.line :]
    return delimited.with_or_without_header(functools.partial(delimited.to_table, path, numbered), start, settings)
