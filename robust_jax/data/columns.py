"""Gives a table's columns their agreed names."""

import dataclasses
import re

import pandas as pd

from robust_jax.data.settings import Columns
from robust_jax.errors import UserError

# A role's own name wins. Otherwise exactly one of its other names may be present.
ALIASES = {
    "source": ("input", "src", "command", "commands"),
    "target": ("output", "tgt", "actions", "query", "logical_form"),
    "text": (
        *("sentence", "sentence1", "sentence_1", "premise", "question1", "text1", "text_a", "review", "review_text"),
        *("comment", "comment_text", "content", "tweet", "document", "body", "message", "utterance"),
    ),
    "text_pair": ("sentence2", "sentence_2", "hypothesis", "question2", "text2", "text_b"),
    "label": ("gold_label", "labels", "class", "sentiment", "target", "y", "is_duplicate", "intent"),
    "group": ("domain", "environment", "env", "genre"),
}
_REQUIRED = {"classification": ("text", "label"), "seq2seq": ("source", "target")}
_OPTIONAL = {"classification": ("text_pair", "group"), "seq2seq": ("group",)}


def canonical(name: str) -> str:
    return re.sub(r"[\s\-]+", "_", name.strip().casefold())


def header_score(columns: Columns, fields: list[str]) -> int:
    known = {*ALIASES, *(name for names in ALIASES.values() for name in names)}
    known |= {canonical(name) for name in dataclasses.astuple(columns) if name}
    return len(known & set(map(canonical, fields)))


def task_of(table: pd.DataFrame, columns: Columns) -> str:
    if columns.source or columns.target:
        return "seq2seq"
    if columns.text or columns.label:
        return "classification"
    present = set(map(canonical, table.columns))
    has = {role: bool(present & {role, *names}) for role, names in ALIASES.items()}
    if has["source"] and has["target"] and not has["text"]:
        return "seq2seq"
    return "classification"


def assign_roles(table: pd.DataFrame, origin: str, columns: Columns, task: str, training: bool = True) -> pd.DataFrame:
    """The table with canonical names, trimmed cells and a column for each of the task's roles."""
    table = _canonical_columns(table, origin)
    if not training and canonical(columns.group) not in table:
        columns = dataclasses.replace(columns, group="")  # test files often come without groups
    found = {}
    for role in (*_REQUIRED[task], *_OPTIONAL[task]):
        name = _find(role, table, origin, canonical(getattr(columns, role)), required=role in _REQUIRED[task])
        if name:
            found[role] = name
    # A displaced column stays, under another name. So does the group's column, so that rules can name it.
    renames = {role: f"original_{role}" for role, name in found.items() if role != name and role in table}
    renames |= {name: role for role, name in found.items() if role != "group"}
    result = table.rename(columns=renames)
    if "group" in found:
        result["group"] = table[found["group"]]
    for role in _REQUIRED[task]:
        if role not in result:
            raise UserError(f"{origin}: the column {found[role]!r} cannot have two roles. Check data.columns.")
    answer = _REQUIRED[task][-1]
    empty = result.index[result[answer] == ""]
    if len(empty):
        raise UserError(
            f"{origin}, line {empty[0]}: no {answer} ({len(empty)} such rows). Fill it in or remove the row."
        )
    return result


def _canonical_columns(table: pd.DataFrame, origin: str) -> pd.DataFrame:
    names = [canonical(name) or f"column_{i + 1}" for i, name in enumerate(table.columns)]
    repeated = [name for name in names if names.count(name) > 1]
    merged: dict[str, pd.Series] = {}
    for i, name in enumerate(names):
        values = table.iloc[:, i].str.strip()
        if name in repeated and name in merged:  # JSON rows may spell one key in several ways
            if ((values != "") & (merged[name] != "") & (values != merged[name])).any():
                raise UserError(f"{origin} has two columns called {name!r}. Rename one.")
            values = values.where(values != "", merged[name])
        merged[name] = values
    return pd.DataFrame(merged)


def _find(role: str, table: pd.DataFrame, origin: str, chosen: str, required: bool) -> str | None:
    if chosen:
        matches = [chosen] if chosen in table else []
    else:
        matches = [role] if role in table else [name for name in ALIASES[role] if name in table]
    if len(matches) > 1:
        raise UserError(f"{origin}: {' and '.join(matches)} could each be the {role}. Set data.columns.{role}.")
    if not matches and (required or chosen):
        missing = f"no column {chosen!r}" if chosen else f"no {role} column"
        raise UserError(
            f"{origin} has {missing}. Its columns are: {', '.join(table.columns):.300}. "
            f"Set data.columns.{role} to one of them, or add a header row."
        )
    return matches[0] if matches else None
