"""Checks a file's column of answers before its task reads it, so that no placeholder or structure becomes a class."""

import pathlib
import re

import pandas as pd

from robust_jax.core.capabilities import Capability
from robust_jax.core.errors import UserError, quoted
from robust_jax.readers import label_structures, labels
from robust_jax.readers.schema import TaskSchema
from robust_jax.readers.settings import ReadSettings

_ONE = r"""["']?(?:-|\?|_|-1(?:\.0+)?|-100|nan|null|hidden)["']?"""
_PLACEHOLDER = rf"(?i)|{_ONE}(?: {_ONE})*|\[{_ONE}(?:,? ?{_ONE})*\]"
_LIST_OF_TEXTS = r"""(?s)\[\s*["'].*["']\s*\]"""


def checked(
    table: pd.DataFrame, origin: str, schema: TaskSchema, settings: ReadSettings
) -> tuple[pd.DataFrame, list[str]]:
    """Returns the table, with labels that are vectors or objects rewritten as lists of names, and notes."""
    role, cells = schema.answer, table[schema.answer]
    first, is_auto = cells.iloc[0], settings.task == "auto"
    may_be_a_class = first == labels.HIDDEN and schema.can(Capability.LABEL_SET) and not settings.label_names
    is_never_empty = first or not (schema.capabilities & (Capability.SPANS | Capability.LABEL_LISTS))
    may_be_hidden = is_never_empty and not may_be_a_class and re.fullmatch(_PLACEHOLDER, first)
    if may_be_hidden and cells.drop_duplicates().str.fullmatch(_PLACEHOLDER).all():
        raise labels.hidden_answers(origin, role, first)
    may_be_empty = schema.lists_answers or (schema.can(Capability.LABEL_SET) and label_structures.are_structures(cells))
    if not may_be_empty and len(empty := table.index[cells == ""]):  # `as_lists` has its own advice
        may_be_lists = is_auto and schema.can(Capability.LABEL_SET) and cells.str.contains("[|,;]").any()
        raise UserError(
            f"{origin}, line {empty[0]}: no {role} ({len(empty)} such rows). Fill it in or remove the row."
            + " If a row may have several labels or none, set data.task=multilabel." * bool(may_be_lists)
        )
    if is_auto and schema.can(Capability.GENERATION) and cells.head(1000).str.fullmatch(_LIST_OF_TEXTS).all():
        raise UserError(
            f"{origin}, line {table.index[0]}: the {role} {quoted(first)} is a list, of tokens or of several answers. "
            f"Write one text; or to generate such lists as they are written, set data.task={schema.name}."
        )
    if not schema.capabilities & (Capability.LABEL_SET | Capability.LABEL_LISTS):
        return table, []
    written = label_structures.as_lists(cells, origin, strict=is_auto or schema.can(Capability.LABEL_LISTS))
    if written is cells:
        return table, []
    note = f"In {pathlib.Path(origin).name}, labels such as {quoted(first)} mark their classes by place or by name."
    return table.assign(**{role: written}), [note]
