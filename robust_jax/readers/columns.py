"""Gives a table's columns their agreed names."""

import dataclasses
import functools
import pathlib
import re

import pandas as pd

from robust_jax.core import spilling
from robust_jax.core.errors import NoAnswersError, UserError
from robust_jax.readers.schema import SCHEMAS, TaskSchema
from robust_jax.readers.settings import Columns

FEATURE_NAMES = "feature_columns"  # which `features` adds to a table, together with a `text`
_SAMPLE_ROWS = 1000


def canonical(name: str) -> str:
    return re.sub(r"[\s\-]+", "_", name.strip().casefold())


def header_score(columns: Columns, fields: list[str]) -> int:
    return len(_known_names(columns, *SCHEMAS.values()) & {canonical(field) for field in fields if len(field) < 200})


@functools.lru_cache(maxsize=8)
def _known_names(columns: Columns, *schemas: TaskSchema) -> frozenset[str]:
    known = {name for schema in schemas for role, names in schema.roles.items() for name in (role, *names)}
    known |= {canonical(name) for name in dataclasses.astuple(columns) if name}
    known |= {"word", "token", "tag", "instruction", "response", "completion", "messages"}
    return frozenset(known)


def schema_of(table: pd.DataFrame, columns: Columns) -> TaskSchema | None:
    """Returns the task that recognises the table, among those with a role for each column that the user named."""
    present, named = set(map(canonical, table.columns)), {role for role, name in vars(columns).items() if name}
    fitting = [schema for schema in SCHEMAS.values() if named <= schema.roles.keys()] or list(SCHEMAS.values())
    knowing = (schema for schema in reversed(fitting) if schema.recognises(present, columns))
    return next((schema for schema in knowing if schema.suits_cells(table.head(100).rename(columns=canonical))), None)


def in_file(
    table: pd.DataFrame, origin: str, columns: Columns, schema: TaskSchema, training: bool
) -> tuple[Columns, list[str]]:
    """Returns the columns to read, with notes. A test file may have a role's usual name in place of the user's."""
    present, notes = set(map(canonical, table.columns)), []
    for role, name in () if training else vars(columns).items():
        if name and canonical(name) not in present:
            if is_usual := role in schema.roles and schema.has(present, role):
                file = pathlib.Path(origin).name
                notes.append(f"{file} has no column {name!r}, so its {role} went by the usual name.")
            if is_usual or role == "group":  # test files often come without groups
                columns = dataclasses.replace(columns, **{role: ""})
    return columns, notes


def assign_roles(
    table: pd.DataFrame, origin: str, columns: Columns, schema: TaskSchema, labelled: bool = True
) -> tuple[pd.DataFrame, dict[str, str]]:
    """Returns the table with canonical names and trimmed cells, and for each of the task's roles where it came from."""
    table = spilling.by_piece(lambda piece: canonical_columns(piece, origin, trim=not schema.has_offsets), table)
    answer = schema.answer
    chosen = vars(schema.name_columns(table, columns))
    needs_answer = labelled and not schema.lists_answers
    required = (*schema.inputs, *[answer] * needs_answer)
    names = {
        role: _find(role, aliases, table, origin, canonical(chosen.get(role, "")), role in required)
        for role, aliases in schema.roles.items()
        if role != answer or labelled
    }
    names = {role: name for role, name in names.items() if name}
    # A displaced column stays, under another name. So does the group's column, so that rules can name it.
    renames = {role: f"original_{role}" for role, name in names.items() if role != name and role in table}
    renames |= {name: role for role, name in names.items() if role != "group"}
    result = table.rename(columns=renames)
    if "group" in names:
        result["group"] = table[names["group"]]
    for role, name in names.items():
        if role not in result:
            raise UserError(f"{origin}: the column {name!r} cannot have two roles. Check data.columns.")
    return result if labelled else result.assign(**{answer: ""}), names


def with_sentences(table: pd.DataFrame) -> list[str]:
    """Returns the names of the columns that hold sentences."""
    each = ((str(name), cells) for name, cells in table.head(_SAMPLE_ROWS).items() if cells.dtype == "str")
    return [name for name, cells in each if cells.str.count(r"\pL \pL").mean() >= 2 and cells.nunique() > 5]


def canonical_columns(table: pd.DataFrame, origin: str, trim: bool) -> pd.DataFrame:
    """Gives columns canonical names and trims cells. Without `trim`, leading spaces stay, since offsets count them."""
    names = [canonical(name) or f"column_{i + 1}" for i, name in enumerate(table.columns)]
    merged: dict[str, pd.Series] = {}
    for i, name in enumerate(names):
        values = table.iloc[:, i].str.strip() if trim else table.iloc[:, i].str.rstrip()
        if name in merged:  # JSON rows may spell one key in several ways
            if ((values != "") & (merged[name] != "") & (values != merged[name])).any():
                raise UserError(f"{origin} has two columns called {name!r}. Rename one.")
            values = values.where(values != "", merged[name])
        merged[name] = values
    return pd.DataFrame(merged)


def _find(role: str, aliases: tuple[str, ...], table: pd.DataFrame, origin: str, chosen: str, required: bool) -> str:
    if chosen:
        matches = [chosen] if chosen in table else []
    else:
        matches = [role] if role in table else [name for name in aliases if name in table]
    if len(matches) > 1:
        raise UserError(f"{origin}: {' and '.join(matches)} could each be the {role}. Set data.columns.{role}.")
    if not matches and (required or chosen):
        missing = f"no column {chosen!r}" if chosen else f"no {role} column"
        own = table.columns.drop(["text", FEATURE_NAMES] if FEATURE_NAMES in table else [], errors="ignore")
        raise (NoAnswersError if role in ("label", "target") else UserError)(
            f"{origin} has {missing}. Its columns are: {', '.join(own):.300}. "
            f"Set data.columns.{role} to one of them; for this file alone, data.per_file={pathlib.Path(origin).name}:"
            f"{role}=NAME. If its first row is data, name all columns with data.header."
        )
    return matches[0] if matches else ""
