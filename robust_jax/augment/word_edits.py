"""Label-preserving edits of text: EDA (Wei and Zou 2019), and swaps from a list of words."""

import importlib.resources
import pathlib
import re
import unicodedata

import numpy as np

from robust_jax.bias_models.ngrams import WORD
from robust_jax.core.errors import UserError
from robust_jax.readers import files

Alternatives = dict[str, list[str]]


def read_word_list(path: str = "") -> Alternatives:
    """Each line lists words that may stand in for each other. A word on two lines goes by the first."""
    source = pathlib.Path(path or str(importlib.resources.files(__package__) / "gender_pairs.txt")).expanduser()
    alternatives: Alternatives = {}
    for number, line in enumerate(files.read_lines(source), 1):
        words = re.split(r"[,;\t|]", unicodedata.normalize("NFKC", line).casefold())
        listed = list(dict.fromkeys(filter(None, (word.strip().strip('"').strip() for word in words))))
        if listed and not listed[0].startswith("#"):
            if len(listed) < 2 or not any(map(WORD.fullmatch, listed)):
                raise UserError(f"{source}, line {number}: expected two or more words, separated by commas.")
            alternatives |= {word: [*filter(word.__ne__, listed)] for word in listed if word not in alternatives}
    if not alternatives:
        raise UserError(f"{source} lists no words.")
    return alternatives


def swap_words(text: str, alternatives: Alternatives, generator: np.random.Generator, rate: float = 1.0) -> str:
    def swapped(match: re.Match[str]) -> str:
        word, others = match[0], alternatives.get(match[0].casefold())
        if not others or generator.random() >= rate:
            return word
        other = others[generator.integers(len(others))]
        return other.upper() if word.isupper() and len(word) > 1 else other.capitalize() if word.istitle() else other

    return WORD.sub(swapped, text)


def eda(text: str, synonyms: Alternatives, generator: np.random.Generator, rate: float) -> str:
    """One of EDA's edits, on a share `rate` of the words. Replacing and inserting need synonyms."""
    words = text.split()
    known = [place for place, word in enumerate(words) if word.casefold() in synonyms]
    count, edit = max(1, round(rate * len(words))), generator.integers(4 if known else 2)
    if len(words) < 2 and edit < 2:
        return text
    if edit == 0:
        dropped = set(generator.choice(len(words), min(count, len(words) - 1), replace=False))
        return " ".join(word for place, word in enumerate(words) if place not in dropped)
    if edit == 1:
        for first, second in (generator.choice(len(words), 2, replace=False) for _ in range(count)):
            words[first], words[second] = words[second], words[first]
        return " ".join(words)
    for place, word in [(place, words[place]) for place in generator.permutation(known)[:count]]:
        synonym = swap_words(word, synonyms, generator)
        if edit == 2:
            words[place] = synonym
        else:
            words.insert(generator.integers(len(words) + 1), synonym)
    return " ".join(words)
