"""Makes groups and environments from a short rule: columns and functions, crossed with `*`.

    label*genre                        each pair of values
    length(3)  length(3, target)       three bins of about equal size, by word count
    contains(no|never, text_pair)      whether the field has one of these words
    depth(3, target)                   bins by how deeply a field nests
    template(8, target)                the seven commonest skeletons, and the rest
    period(month)                      the year, quarter, month or day of each row's date

What a function learns, such as bin edges, it learns from the training rows, and a run keeps it with its model.
"""

import collections
import dataclasses
import functools
import re
import string
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from robust_jax.core import limits
from robust_jax.core.errors import UserError, unknown
from robust_jax.datasets import periods, structure
from robust_jax.datasets.dataset import input_text
from robust_jax.readers import columns, dates, labels

Namer = Callable[[pd.Series], pd.Series]
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


class _Function(NamedTuple):
    """Holds a rule's function in two steps, each of which takes the function's argument first."""

    fit: Callable[[str, pd.Series], Any]  # returns what it learns from the training texts, as JSON
    namer: Callable[[str, Any], Namer]  # takes what `fit` learned


@dataclasses.dataclass(frozen=True)
class _Factor:
    field: str  # a column, or "" for all of the input
    name: Namer

    def values(self, table: pd.DataFrame) -> pd.Series:
        return self.name(table[self.field].astype("str") if self.field else input_text(table))


class Grouping:
    """Groups rows by a rule. Its terms are fitted on `train`, unless an earlier grouping's `learned` has them."""

    def __init__(self, rule: str, train: pd.DataFrame, learned: Mapping[str, Any] | None = None) -> None:
        self.rule, self.learned = rule, dict(learned or {})
        self._factors = [_fit_factor(term.strip(), train, self.learned) for term in rule.split("*")]

    def names(self, table: pd.DataFrame) -> pd.Series | None:
        """Returns each row's group, or None if the table lacks a column that the rule needs."""
        if any(factor.field and factor.field not in table for factor in self._factors):
            return None
        first, *others = (factor.values(table).astype("str") for factor in self._factors)
        return first.str.cat(others, sep=" / ") if others else first


def without_label(rule: str) -> str:
    """Returns the rule without its term `label`, which is "" if it has no other."""
    return "*".join(term for term in rule.split("*") if columns.canonical(term.strip()) != "label")


def as_in_file(rule: str, group_column: str) -> str:
    """Returns the rule with the file's own name for the column `group`."""
    return "*".join(group_column if term == "group" else term for term in rule.split("*"))


def number_groups(names: pd.Series) -> tuple[np.ndarray, list[str]]:
    codes, distinct = pd.factorize(names, sort=True)
    check_count(len(distinct))
    return codes.astype(np.int32), list(distinct)


def check_count(groups: int) -> None:
    if groups > limits.GROUPS:
        raise UserError(f"{groups:,} groups are over the limit of {limits.GROUPS:,}. Use a coarser column or rule.")


def _fit_factor(term: str, train: pd.DataFrame, learned: dict[str, Any]) -> _Factor:
    call = re.fullmatch(r"(\w+)\((.*)\)", term)
    if not call:
        field = _column(term, train)
        spellings = labels.commonest_spellings(train[field].astype("str")) | {"": "(none)"}
        return _Factor(field, lambda values: labels.respell(values, labels.commonest_spellings(values) | spellings))
    if call[1] not in _FUNCTIONS:
        raise unknown("grouping function", call[1], _FUNCTIONS)
    argument, _, field = (part.strip() for part in call[2].partition(","))
    if call[1] == "period" and not field and (field := dates.COLUMN) not in train:
        raise UserError(f"{term} needs dates. Set data.time to their column.")
    field = _column(field, train) if field else ""
    function = _FUNCTIONS[call[1]]
    if call[1] == "depth" and field in ("", "source") and {"source", "target"} <= {*train}:
        if (key := "command words") not in learned:
            learned[key] = structure.command_words(train["source"].tolist(), train["target"].tolist())
        operators, conjunctions = {*learned[key]["operators"]}, {*learned[key]["conjunctions"]}
        function = _binned("depth", lambda text: structure.depth(text, operators, conjunctions))
    if term not in learned:
        learned[term] = function.fit(argument, train[field].astype("str") if field else input_text(train))
    return _Factor(field, function.namer(argument, learned[term]))


def _column(name: str, train: pd.DataFrame) -> str:
    if columns.canonical(name) not in train:
        raise unknown("column for groups", name, train.columns)
    return columns.canonical(name)


def _count(argument: str) -> int:
    if not (argument.isdecimal() and len(argument) < 5 and 2 <= int(argument) <= 1000):
        raise UserError(f"A grouping function needs a number of groups from 2 to 1000, not {argument!r}.")
    return int(argument)


def _binned(title: str, measure: Callable[[str], int]) -> _Function:
    def fit(argument: str, train: pd.Series) -> list[int] | None:
        """Returns the largest size in each bin but the last, or None if each size is its own group."""
        if argument == "each":
            return None
        sizes = train.map(measure).to_numpy()
        edges = np.unique(np.quantile(sizes, np.linspace(0, 1, _count(argument) + 1)[1:-1], method="lower"))
        return list(map(int, edges[edges < sizes.max()]))

    def namer(_: str, edges: list[int] | None) -> Namer:
        if edges is None:
            return lambda texts: texts.map(lambda text: f"{title} {measure(text)}")
        lows = [0, *(edge + 1 for edge in edges)]
        names = [f"{low}-{high}" if low < high else str(low) for low, high in zip(lows, edges, strict=False)]
        titles = np.array([f"{title} {name}" for name in (*names, f"{lows[-1]}+")])
        return lambda texts: pd.Series(titles[np.searchsorted(edges, texts.map(measure))], texts.index)

    return _Function(fit, namer)


def _contains(argument: str, _: None) -> Namer:
    def padded_words(text: str) -> str:
        return f" {' '.join(text.translate(_NO_PUNCTUATION).casefold().split())} "

    phrases = [padded_words(phrase) for phrase in argument.split("|")]
    if not all(map(str.strip, phrases)):
        raise UserError(f"contains({argument}) needs words, separated by |. Punctuation is ignored.")

    def name(text: str) -> str:
        words = padded_words(text)
        return f"{'with' if any(phrase in words for phrase in phrases) else 'without'} {argument}"

    return lambda texts: texts.map(name)


def _fit_templates(argument: str, train: pd.Series) -> dict[str, list[str]]:
    words = structure.common_words(train)
    counts = collections.Counter(structure.skeleton(text, words) for text in train)
    return {"words": sorted(words), "templates": [name for name, _ in counts.most_common(_count(argument) - 1)]}


def _template(_: str, learned: dict[str, list[str]]) -> Namer:
    words, common = set(learned["words"]), set(learned["templates"])

    def name(text: str) -> str:
        return skeleton if (skeleton := structure.skeleton(text, words)) in common else "other templates"

    return lambda texts: texts.map(name)


_FUNCTIONS = {
    "length": _binned("length", lambda text: len(text.split())),
    "depth": _binned("depth", structure.depth),
    "contains": _Function(lambda argument, train: None, _contains),
    "period": _Function(periods.unit_for, lambda _, unit: functools.partial(periods.names, unit)),
    "template": _Function(_fit_templates, _template),
}
