"""Reads rows whose input is numbers, categories and vectors, and no text.

Their columns stay in the table, and `feature_columns` lists them. A vector becomes its float32 bytes in base64. `text`
is a digest of all of them, so that equal inputs are found as equal texts are.
"""

import base64
import json
import re

import numpy as np
import pandas as pd

from robust_jax.core import limits, spilling
from robust_jax.core.errors import UserError, quoted
from robust_jax.readers import columns, lists, numbers
from robust_jax.readers.schema import TaskSchema
from robust_jax.readers.settings import ReadSettings
from robust_jax.readers.tables import as_text

COLUMNS = columns.FEATURE_NAMES
VECTOR = "float32:"
MISSING = ("", "?", "-", "na", "n/a", "nan", "null", "none", "#n/a")

_WRITTEN_VECTOR = r"""[\[(][-+.\s"']*[0-9][-+0-9.eE,\s"'naNAifIty]*[\])]"""
_NO_FEATURES = ("id", "split", "pair_id", "weight", "sample_weight", "index", "unnamed:_0")
_SAMPLE_ROWS = 1000
_FEWEST_NUMBERS = 2  # numeric columns that make a table without vectors one of features


def has_features(table: pd.DataFrame) -> bool:
    return COLUMNS in table


def require_text(table: pd.DataFrame, what: str) -> None:
    if has_features(table):
        raise UserError(f"{what} needs text, and these rows have features.")


def names_of(table: pd.DataFrame) -> list[str]:
    return list(json.loads(table[COLUMNS].iloc[0]))


def vectors_of(cells: pd.Series) -> np.ndarray:
    rows = (np.frombuffer(base64.b64decode(cell[len(VECTOR) :]), "<f4") for cell in cells)
    return np.fromiter(rows, (np.float32, size_of(cells.iloc[0])), len(cells))


def size_of(cell: str) -> int:
    return len(base64.b64decode(cell[len(VECTOR) :])) // 4


def as_cells(vectors: np.ndarray) -> list[str]:
    return [VECTOR + base64.b64encode(row.astype("<f4").tobytes()).decode() for row in vectors]


def is_missing(cells: pd.Series) -> pd.Series:
    return cells.str.casefold().isin(MISSING)


def are_features(cells: pd.DataFrame, schema: TaskSchema, settings: ReadSettings) -> bool:
    """Returns whether a table's input is features: it holds vectors in place of a text, or numbers and no text."""
    if settings.features or settings.columns.text:
        return bool(settings.features)
    head = cells.head(_SAMPLE_ROWS).rename(columns=columns.canonical)
    own = {str(name): column.str.strip() for name, column in head.items()}
    if texts := [own[name] for name in ("text", *schema.roles["text"]) if name in own]:
        return settings.task == "auto" and _is_vector(texts[0])
    inputs = [own[name] for name in _candidates(head, schema, settings)]
    if any(map(_is_vector, inputs)):
        return True
    has_text = any((column.str.count(" ") >= 3).mean() > 0.5 for column in inputs)
    return not has_text and (settings.task != "auto" or sum(map(_is_numeric, inputs[:100])) >= _FEWEST_NUMBERS)


def as_input(
    cells: pd.DataFrame, origin: str, schema: TaskSchema, settings: ReadSettings
) -> tuple[pd.DataFrame, list[str]]:
    """Returns the table with its features checked and their digest as `text`, and notes for the user."""
    table = columns.canonical_columns(cells, origin, trim=True)
    names, notes = [*map(columns.canonical, settings.features)], list[str]()
    if absent := [name for name in names if name not in table]:
        raise UserError(f"{origin} has no column {absent[0]!r}, which is a feature. It has: {', '.join(table):.300}.")
    if leaks := {*names} & _answers(table, schema, settings):
        raise UserError(f"data.features has {min(leaks)!r}, which is the label. Leave it out.")
    if not names:
        names = _candidates(table, schema, settings)
        names = [name for name in names if _is_vector(table[name].head(_SAMPLE_ROWS))] or names
        notes += [f"The features are {', '.join(names):.300}. data.features names others."] * (len(names) > 1)
    if not 0 < len(names) <= limits.FEATURES:
        raise UserError(f"{origin} has {len(names):,} columns of features; 1 to {limits.FEATURES:,} are allowed.")
    respelt = {name: _respelt(table[name], f"{origin}, column {name}", settings) for name in names}
    table = pd.DataFrame(dict(table.items()) | respelt).rename(columns={"text": "vector"})
    names = sorted("vector" if name == "text" else name for name in names)
    digests = pd.util.hash_pandas_object(table[names], index=False, categorize=False).map("{:016x}".format)
    aliases = {name: f"original_{name}" for name in schema.roles.get("text_pair", ()) if name not in names}
    return table.rename(columns=aliases).assign(text=digests.astype("str"), **{COLUMNS: lists.as_cell(names)}), notes


def checked(vectors: np.ndarray, lines: range | pd.Index, origin: str) -> np.ndarray:
    if not 0 < vectors.shape[1] <= limits.FEATURES:
        raise UserError(f"{origin}: a vector has {vectors.shape[1]:,} numbers; 1 to {limits.FEATURES:,} are allowed.")
    if not (finite := (np.abs(vectors) <= np.finfo(np.float32).max).all(axis=1)).all():
        row = lines[finite.argmin()]
        raise UserError(f"{origin}, row {row}: a vector has a number that is not finite. Correct it.")
    return vectors


def _answers(table: pd.DataFrame, schema: TaskSchema, settings: ReadSettings) -> set[str]:
    if settings.columns.label or schema.answer in table:
        return {columns.canonical(settings.columns.label) or schema.answer, schema.answer}
    return {*schema.roles[schema.answer]} & {*table}


def _candidates(table: pd.DataFrame, schema: TaskSchema, settings: ReadSettings) -> list[str]:
    others = {*_NO_FEATURES, "group", *schema.roles["group"], columns.canonical(settings.columns.group)}
    others |= {"", "column_1"} if "column_2" not in table else set()  # pandas writes its index without a name
    others |= _answers(table, schema, settings) | ({columns.canonical(settings.time)} if settings.time else set())
    return [name for name in table.columns if name not in others]


def _is_vector(cells: pd.Series) -> bool:
    return bool((cells.str.startswith(VECTOR) | cells.str.fullmatch(_WRITTEN_VECTOR)).mean() > 0.5)


def _is_numeric(cells: pd.Series) -> bool:
    present = cells[~is_missing(cells)]
    return len(present) > 0 and (numbers.are_mostly_numbers(present) or numbers.lenient(present).notna().mean() > 0.9)


def _respelt(cells: pd.Series, origin: str, settings: ReadSettings) -> pd.Series:
    """Rewrites a column's vectors as bytes in base64, and its numbers as Python reads them."""
    if _is_vector(cells.head(_SAMPLE_ROWS)):
        if not cells.str.startswith(VECTOR).all():
            cells = pd.concat(_parsed(piece["cells"], origin) for piece in spilling.pieces(cells.to_frame("cells")))
        if len(odd := cells.index[cells.str.len() != len(cells.iloc[0])]):
            raise UserError(f"{origin}, line {odd[0]}: this vector has another size than the first. Correct it.")
        return cells
    if not _is_numeric(cells):
        return cells
    present = cells[~is_missing(cells)]
    values = numbers.read(present, origin, settings, "feature")[0]
    spellings = {value: as_text(value) for value in values.unique().tolist()}
    return values.map(spellings).reindex(cells.index, fill_value="").astype("str")


def _parsed(cells: pd.Series, origin: str) -> pd.Series:
    rows = []
    for line, cell in cells.items():
        try:
            rows.append(np.array(re.findall(r"""[^,\s"']+""", cell[1:-1]), float))
        except ValueError as error:
            raise UserError(f"{origin}, line {line}: {quoted(cell)} is no list of numbers. Correct it.") from error
        if len(rows[-1]) != len(rows[0]):
            raise UserError(f"{origin}, line {line}: this vector has another size than the first. Correct it.")
    return pd.Series(as_cells(checked(np.stack(rows), cells.index, origin)), cells.index, dtype="str")
