"""Deletes what a pattern matches from texts, and leaves no gap that a tokenizer could see."""

import functools

import numpy as np
import regex


@functools.cache
def _with_spaces(pattern: str) -> regex.Pattern[str]:
    return regex.compile(rf"(?:{pattern})\s*")


def kept_places(pattern: str, text: str) -> np.ndarray:
    """Returns the places in `text` of the characters that `without` keeps."""
    is_kept = np.ones(len(text), bool)
    for start, end in _spans(pattern, text):
        is_kept[start:end] = False
    return np.flatnonzero(is_kept)


def without(pattern: str, text: str) -> str:
    bounds = [0, *(place for span in _spans(pattern, text) for place in span), len(text)]
    return "".join(text[start:end] for start, end in zip(bounds[::2], bounds[1::2], strict=True))


def _spans(pattern: str, text: str) -> list[tuple[int, int]]:
    """Returns what to delete: each run of matches with the spaces after it, or at the text's end those before it."""
    spans: list[tuple[int, int]] = []
    for match in _with_spaces(pattern).finditer(text):
        spans.append((spans.pop()[0] if spans and spans[-1][1] == match.start() else match.start(), match.end()))
    for place, (start, end) in enumerate(spans):
        if end == len(text):
            spans[place] = len(text[:start].rstrip()), end
        elif start and not text[start - 1].isspace() and regex.match(r"\W", text[end - 1]):  # neighbours stay apart
            spans[place] = start, end - 1
    return spans
