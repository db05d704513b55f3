"""Gives a table's columns their agreed names."""

import dataclasses
import re

import pandas as pd

from robust_jax.core.errors import UserError
from robust_jax.datasets.settings import Columns

# For each task, its roles and their other names. A role's own name wins; else exactly one other may be present.
_GROUP = {"group": ("domain", "environment", "env", "genre")}
_TEXTS = {
    "text": (
        *("sentence", "sentence1", "sentence_1", "premise", "question1", "text1", "text_a", "review", "review_text"),
        *("comment", "comment_text", "content", "tweet", "document", "body", "message", "utterance", "#1_string"),
    ),
    "text_pair": ("sentence2", "sentence_2", "hypothesis", "question2", "text2", "text_b", "#2_string"),
}
_LABELS = ("gold_label", "labels", "class", "sentiment", "target", "y", "is_duplicate", "intent", "quality")
_SCORES = ("score", "similarity", "similarity_score", "relatedness_score")
_PASSAGES = ("context", "passage", "article", "paragraph")
ROLES: dict[str, dict[str, tuple[str, ...]]] = {
    "classification": {**_TEXTS, "label": _LABELS, **_GROUP},
    "regression": {**_TEXTS, "label": (*_SCORES, *_LABELS, "rating"), **_GROUP},
    "span": {"text": ("question",), "text_pair": _PASSAGES, "label": ("answer", "answer_text"), **_GROUP},
    "choice": {
        "text": (*_PASSAGES, "sent1", "premise", "dialogue"),
        "text_pair": ("question", "query", "sent2"),
        "label": ("answer", "answerkey", "correct"),
        **_GROUP,
    },
    "seq2seq": {
        "source": ("input", "src", "command", "commands"),
        "target": ("output", "tgt", "actions", "query", "logical_form"),
        **_GROUP,
    },
}
OPTION_LISTS = ("options", "choices", "endings", "candidates")
OPTION_COLUMN = re.compile(r"(ending|option|choice)_?(\d+|[a-h])")
_INPUTS = {"span": ("text", "text_pair"), "choice": (), "seq2seq": ("source",)}


def canonical(name: str) -> str:
    return re.sub(r"[\s\-]+", "_", name.strip().casefold())


def header_score(columns: Columns, fields: list[str]) -> int:
    known = {name for roles in ROLES.values() for role, names in roles.items() for name in (role, *names)}
    known |= {canonical(name) for name in dataclasses.astuple(columns) if name}
    return len(known & set(map(canonical, fields)))


def task_of(table: pd.DataFrame, columns: Columns) -> str:
    present = set(map(canonical, table.columns))

    def has(task: str, *roles: str) -> bool:
        return all(present & {role, *ROLES[task][role]} for role in roles)

    if columns.source or columns.target:
        return "seq2seq"
    if present & {*OPTION_LISTS} or sum(bool(OPTION_COLUMN.fullmatch(name)) for name in present) > 1:
        return "choice"
    if "answer_start" in present or (present & {*_PASSAGES} and present & {"answers", *ROLES["span"]["label"]}):
        return "span"
    if has("seq2seq", "source", "target") and not (has("classification", "text") or columns.text or columns.label):
        return "seq2seq"
    scored = present & {*_SCORES} and not has("classification", "label") and not columns.label
    return "regression" if scored else "classification"


def assign_roles(
    table: pd.DataFrame, origin: str, columns: Columns, task: str, training: bool = True, labelled: bool = True
) -> pd.DataFrame:
    """The table with canonical names, trimmed cells and a column for each of the task's roles."""
    table = _canonical_columns(table, origin, trim=task != "span")
    if not training and canonical(columns.group) not in table:
        columns = dataclasses.replace(columns, group="")  # test files often come without groups
    if task == "classification" and {"question", "sentence"} <= {*table} and not (columns.text or columns.text_pair):
        columns = dataclasses.replace(columns, text="question", text_pair="sentence")  # as in QNLI
    answer = "target" if task == "seq2seq" else "label"
    if not labelled:
        columns = dataclasses.replace(columns, label="", target="")
    needs_answer = labelled and task not in ("span", "choice")  # those may list their answers in another column
    required = (*_INPUTS.get(task, ("text",)), *[answer] * needs_answer)
    found = {}
    for role, aliases in ROLES[task].items():
        if role != answer or labelled:
            found[role] = _find(role, aliases, table, origin, canonical(getattr(columns, role)), role in required)
    found = {role: name for role, name in found.items() if name}
    # A displaced column stays, under another name. So does the group's column, so that rules can name it.
    renames = {role: f"original_{role}" for role, name in found.items() if role != name and role in table}
    renames |= {name: role for role, name in found.items() if role != "group"}
    result = table.rename(columns=renames)
    if "group" in found:
        result["group"] = table[found["group"]]
    for role in found:
        if role not in result:
            raise UserError(f"{origin}: the column {found[role]!r} cannot have two roles. Check data.columns.")
    if needs_answer and len(empty := result.index[result[answer] == ""]):
        raise UserError(
            f"{origin}, line {empty[0]}: no {answer} ({len(empty)} such rows). Fill it in or remove the row."
        )
    blanks = [name for name in ("text", "text_pair") if task == "choice" and name not in result]
    return result.assign(**dict.fromkeys([*blanks, *[answer] * (not labelled)], ""))


def _canonical_columns(table: pd.DataFrame, origin: str, trim: bool) -> pd.DataFrame:
    """Without `trim`, text keeps its leading spaces, since offsets count them."""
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
        raise UserError(
            f"{origin} has {missing}. Its columns are: {', '.join(table.columns):.300}. "
            f"Set data.columns.{role} to one of them, or add a header row."
        )
    return matches[0] if matches else ""
