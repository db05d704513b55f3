"""Defines what the readers of other programs' tables take and give. Each turns one layout into plain columns."""

import dataclasses
import functools
from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd

from robust_jax.core.capabilities import Capability
from robust_jax.readers import columns
from robust_jax.readers.schema import SCHEMAS, TEXT_ROLES
from robust_jax.readers.settings import ReadSettings


@dataclasses.dataclass(frozen=True)
class Table:
    """Holds a file's cells under the names that the file gives them."""

    cells: pd.DataFrame
    origin: str
    settings: ReadSettings
    labelled: bool

    def named(self, name: str) -> str:
        """Returns the file's spelling of a column's name, or "" if it has no such column."""
        return self._spellings.get(columns.canonical(name), "") if name else ""

    def first_of(self, names: Iterable[str]) -> str:
        return next(filter(None, map(self.named, names)), "")

    def may_be(self, capability: Capability) -> bool:
        return self.settings.task == "auto" or SCHEMAS[self.settings.task].can(capability)

    @property
    def text_column(self) -> str:
        return self.named(self.settings.columns.text) or self.first_of(("text", *TEXT_ROLES["text"]))

    @property
    def label_column(self) -> str:
        usual = next(iter(SCHEMAS.values())).roles["label"]
        return self.named(self.settings.columns.label) or self.first_of(("label", *usual))

    @property
    def is_labelled_text(self) -> bool:
        """Returns whether the task is open, and the file has what makes it one of labels."""
        has_label = self.label_column and (self.label_column != self.named("target") or self.text_column)
        return self.settings.task == "auto" and bool(has_label or self.settings.columns.text)

    @functools.cached_property
    def _spellings(self) -> dict[str, str]:
        return {columns.canonical(name): name for name in reversed(self.cells.columns)}


class Reshaped(NamedTuple):
    cells: pd.DataFrame
    capability: Capability  # of the task that the layout is for, or NONE if it leaves that open
    notes: list[str]  # each goes on from "In FILE, "
