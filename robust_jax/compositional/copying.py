"""Tells a notation's own symbols from the values that a target copies from its question."""

import collections
import itertools
import re
from collections.abc import Iterable, Set

import regex

from robust_jax.core import scripts

Pair = tuple[str, str]  # a source and its target

_MARKS = r"""\s=:;,&|()\[\]{}<>"'"""
TOKEN = re.compile(rf"[^{_MARKS}]+(?:'[^{_MARKS}]+)*|\S")  # of a target, so that `a.b=c` has three
_WORD = regex.compile(rf"{scripts.CHARACTER}|[\w--{scripts.UNSPACED}]+|\S", regex.V1)  # of a question
_NO_LETTER, _NUMBER = regex.compile(r"[\W_]+"), re.compile(r"\b\d+\b")
_FEWEST_USES, _UNCOPIED_SHARE = 3, 0.15  # a value may go uncopied now and then, as when it is misspelt


def letters(text: str) -> str:
    """Returns what a value and its mention have in common: letters and digits, in one case."""
    return str(_NO_LETTER.sub("", text.casefold()))


class Question:
    """Holds a source's words, and finds the runs of them that spell a value."""

    def __init__(self, text: str) -> None:
        self.text, self.words = text, list(_WORD.finditer(text))
        self.spellings = [letters(word[0]) for word in self.words]
        self._letters = "".join(self.spellings)
        offsets = [0, *itertools.accumulate(map(len, self.spellings))]
        spelt = [place for place, spelling in enumerate(self.spellings) if spelling]
        self._firsts, self._lasts = {offsets[i]: i for i in spelt}, {offsets[i + 1]: i for i in spelt}

    def mentions(self, value: str) -> list[tuple[int, int]]:
        """Returns the first and the last word of each run that has the value's letters."""
        wanted, found, start = letters(value), [], -1
        while wanted and (start := self._letters.find(wanted, start + 1)) >= 0:
            if start in self._firsts and start + len(wanted) in self._lasts:
                found.append((self._firsts[start], self._lasts[start + len(wanted)]))
        return found

    def run(self, first: int, last: int) -> str:
        return self.text[self.words[first].start() : self.words[last].end()]

    def has(self, value: str) -> bool:
        return bool(self.mentions(value)) if letters(value) else value in self.text


def learn_symbols(pairs: Iterable[tuple[Question, str]]) -> set[str]:
    """Returns the target tokens that are often not in the question, or that follow a value only in the target."""
    rows = [(question, TOKEN.findall(target)) for question, target in pairs]
    uses = collections.Counter(token for _, tokens in rows for token in tokens)

    def often(tokens: Iterable[str]) -> set[str]:
        counts = collections.Counter(tokens)
        return {token for token, count in counts.items() if count >= max(_FEWEST_USES, _UNCOPIED_SHARE * uses[token])}

    symbols = often(token for question, tokens in rows for token in tokens if not question.has(token))
    return symbols | often(
        token
        for question, tokens in rows
        for before, token in itertools.pairwise(tokens)
        if _is_copied(before, question, symbols) and not question.has(before + token)
    )


def without_values(source: str, target: str, symbols: Set[str], blank: str = "_") -> str:
    """Returns the target's template: each number, and each run of copied tokens that names no function, is a blank."""
    if symbols >= {*TOKEN.findall(target)} and not _NUMBER.search(target):
        return " ".join(target.split())
    question, tokens, pieces, end = Question(source), list(TOKEN.finditer(target)), list[str](), 0
    texts, is_prefix = ["", *(token[0] for token in tokens), ""], target.lstrip().startswith("(")
    for token, before, after in zip(tokens, texts, texts[2:], strict=False):
        is_function = (before if is_prefix else after) == "("
        if token[0].isdecimal() or (not is_function and _is_copied(token[0], question, symbols)):
            between = target[end : token.start()]
            pieces += [] if pieces and not between.strip() else [between, blank]
            end = token.end()
    return " ".join("".join([*pieces, target[end:]]).split())


def _is_copied(token: str, question: Question, symbols: Set[str]) -> bool:
    return token not in symbols and bool(question.mentions(token))
