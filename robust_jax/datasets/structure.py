"""Measures of a text's structure, for grouping and for scores by depth."""

import collections
import itertools
import re
from collections.abc import Iterable

_COGS_LINK = re.compile(r"\. (?:ccomp|nmod(?: \. \w+)?) \( (?:x _ )?(\d{1,6}) , (?:x _ )?(\d{1,6}) \)")
_SPARQL_VARIABLE = re.compile(r"\?x\d+")
_SCAN_OPERATORS = frozenset({"opposite", "around", "twice", "thrice"})
_SKELETON_SHARE = 0.3  # words in at least this share of rows are kept in a skeleton


def depth(text: str) -> int:
    """How deeply a text nests.

    COGS: the longest chain of clause or noun modifiers of one kind. SPARQL: the number of variables. SCAN commands:
    the most operators on one verb. Anything else: the nesting of brackets.
    """
    if " x _ " in text or " . agent ( " in text:
        depths: dict[str, int] = {}
        for head, dependent in sorted(_COGS_LINK.findall(text), key=lambda link: int(link[0])):
            depths[dependent] = depths.get(head, 0) + 1
        return max(depths.values(), default=0)
    if text.startswith("SELECT "):
        return len(set(_SPARQL_VARIABLE.findall(text)))
    brackets = max(itertools.accumulate((c in "([{") - (c in ")]}") for c in text), default=0)
    clauses = re.split(r" (?:and|after) ", text)
    return brackets or max(sum(word in _SCAN_OPERATORS for word in clause.split()) for clause in clauses)


def common_words(texts: Iterable[str]) -> set[str]:
    """Those that a skeleton keeps."""
    rows = [set(text.split()) for text in texts]
    counts = collections.Counter(itertools.chain.from_iterable(rows))
    return {word for word, count in counts.items() if count >= _SKELETON_SHARE * len(rows)}


def skeleton(text: str, kept: set[str]) -> str:
    """With each run of other words written as `_`."""
    runs = itertools.groupby(text.split(), key=kept.__contains__)
    return " ".join(" ".join(words) if common else "_" for common, words in runs)
