"""Gives rows of extractive and multiple-choice questions their agreed columns.

Extractive: `text` is the question, `text_pair` the passage, `label` the answer to train on, at `answer_start`.
`answer_sentence` says whether that lies in the `first` sentence or a `later` one.
Choice: `text` is the passage, `text_pair` the question, `options` a JSON list, and `label` the right option.
In both, `answers` is a JSON list of every right answer.
"""

import itertools
import pathlib
import re
from collections.abc import Collection, Iterable
from string import ascii_lowercase
from typing import Any

import numpy as np
import pandas as pd

from robust_jax.core.errors import NoAnswersError, UserError
from robust_jax.readers import lists
from robust_jax.readers.labels import spelling_key

OPTION_LISTS = ("options", "choices", "endings", "candidates")
_OPTION_COLUMN = re.compile(r"(?:(?:ending|option|choice|sol)_?(\d+|[a-h]))|(?:answer_?|op)([a-h])")

_FARTHEST_MOVE = 20  # characters

_ADDED_SENTENCE = re.compile(r"-high-conf(-turk\d+)?$")  # how adversarial SQuAD names a question's variants

_SENTENCE_END = re.compile(r"(?:(?<!\b[A-Z])(?<!\b[DMS][rt])[.!?][\"')\]]?\s|\n)\s*(?=[A-Z\"])")


def sentence_starts(passage: str) -> np.ndarray:
    return np.array([0, *(match.end() for match in _SENTENCE_END.finditer(passage))])


def with_spans(table: pd.DataFrame, origin: str, labelled: bool) -> tuple[pd.DataFrame, tuple[str, ...]]:
    if labelled and "label" not in table and "answers" not in table:
        raise NoAnswersError(f"{origin} has no answer column. Set data.columns.label, or add `answer` or `answers`.")
    rows, moved = [], []
    cells = table.reindex(columns=["text_pair", "label", "answers", "answer_start"], fill_value="")
    for line, passage, label, listed, stated in cells.itertuples():
        texts, offsets = _answers(listed, f"{origin}, line {line}")
        answer = label or next(iter(texts), "")
        offset = str(offsets[0]) if offsets and not label else stated
        given = re.fullmatch(r"([0-9]{1,9})(\.0)?", offset)
        start = -1 if not answer else int(given[1]) if given else _first_mention(answer, passage)
        start += len(passage[start:]) - len(passage[start:].lstrip()) if start >= 0 else 0
        if answer and given and not passage.startswith(answer.strip(), start):
            start = _mention_near(answer.strip(), passage, start)
            moved.append(line)
        if answer and (start < 0 or not passage.startswith(answer.strip(), start)):
            name = f" (id {table['id'][line]})" if "id" in table else ""
            there = passage[start : start + len(answer)]
            where = f"at offset {offset}, where the passage has {there!r}" if given else "in the passage"
            raise UserError(f"{origin}, line {line}{name}: the answer {answer!r} is not {where}. Correct it.")
        sentence = "none" if start < 0 else "later" if _SENTENCE_END.search(passage, 0, start + 1) else "first"
        rows.append((answer.strip(), start, lists.as_cell(texts or [answer] * bool(answer)), sentence))
    table = table.assign(**pd.DataFrame(rows, table.index, ["label", "answer_start", "answers", "answer_sentence"]))
    if "id" in table and (originals := table["id"].str.replace(_ADDED_SENTENCE, "", regex=True)).ne(table["id"]).any():
        table = table.assign(variant_of=originals)
    if not moved:
        return table, ()
    count = "1 offset was" if len(moved) == 1 else f"{len(moved):,} offsets were"
    return table, (f"In {pathlib.Path(origin).name}, {count} moved to the answer's text, as on line {moved[0]}.",)


def option_columns(names: Collection[str]) -> dict[str, str]:
    """Returns the columns that each hold an option, in their order, by the letter or number in their names."""
    found = {match[1] or match[2]: name for name in names if (match := _OPTION_COLUMN.fullmatch(name))}
    letters = [*itertools.takewhile(names.__contains__, "abcdefghij")]
    return {key: found[key] for key in sorted(found, key=lambda key: (len(key), key))} or {x: x for x in letters}


def has_options(names: Collection[str]) -> bool:
    """Returns whether columns of these names hold options. `A` and `B` do so only beside a question."""
    options = [*option_columns(names).values()]
    is_asked = options[:1] != ["a"] or "question" in names or "prompt" in names
    return any(name in names for name in OPTION_LISTS) or (len(options) > 1 and is_asked)


def with_options(table: pd.DataFrame, origin: str, labelled: bool) -> pd.DataFrame:
    numbered = option_columns(table.columns)
    listed = next((name for name in OPTION_LISTS if name in table), None)
    if listed:
        keyed = [_options(cell, f"{origin}, line {line}") for line, cell in table[listed].items()]
    else:
        keyed = [dict(zip(numbered, row, strict=True)) for row in table[list(numbered.values())].to_numpy().tolist()]
    options = [list(row.values()) for row in keyed]
    for line, row in zip(table.index, options, strict=True):
        if not any(row):
            raise UserError(f"{origin}, line {line}: no options. Give a list `options`, or `option_a`, `option_b`, ...")
    if "answers" in table:
        answers = [_answers(cell, f"{origin}, line {line}")[0] for line, cell in table["answers"].items()]
    else:
        answers = _chosen(table, keyed, origin) if labelled else [[] for _ in options]
    for line, row, right in zip(table.index, options, answers, strict=True):
        if labelled and not (right and all(right) and set(right) <= set(row)):
            raise UserError(f"{origin}, line {line}: the answer {right} is not among the options. Correct it.")
    return table.drop(columns=[listed] if listed else list(numbered.values())).assign(
        options=[lists.as_cell([option for option in row if option]) for row in options],
        answers=[lists.as_cell(right) for right in answers],
        label=[right[0] if right else "" for right in answers],
    )


def _chosen(table: pd.DataFrame, keyed: list[dict[str, str]], origin: str) -> list[list[str]]:
    """Returns each row's right option. A label is its text, letter or number, in the same way throughout a file."""
    if "label" not in table:
        raise NoAnswersError(f"{origin} has no label column. Set data.columns.label.")
    marks = [spelling_key(label).strip("().") for label in table["label"]]

    def by_place(names: Iterable[object]) -> list[str | None]:
        places = {str(name): place for place, name in enumerate(itertools.islice(names, max(map(len, keyed))))}
        each = zip(marks, keyed, strict=True)
        return [dict(enumerate(row.values())).get(places.get(mark, -1)) for mark, row in each]

    by_text = [
        label if label in row.values() else {spelling_key(one): one for one in row.values()}.get(spelling_key(label))
        for label, row in zip(table["label"], keyed, strict=True)
    ]
    as_named = [by_text, [row.get(mark) for mark, row in zip(marks, keyed, strict=True)], by_place(ascii_lowercase)]
    for readings in (as_named, [by_place(itertools.count(0))], [by_place(itertools.count(1))]):
        if len(whole := {tuple(reading) for reading in readings if None not in reading}) > 1:
            raise UserError(
                f"{origin}: the labels could be options' texts or their places. Give a list column `answers`."
            )
        if whole:
            return [[str(choice)] for choice in whole.pop()]
    best = min(as_named, key=lambda reading: reading.count(None))
    return [[label if choice is None else choice] for choice, label in zip(best, table["label"], strict=True)]


def _options(cell: str, place: str) -> dict[str, str]:
    """Returns a cell's options by their own letters or numbers, or else by their places from 0."""
    match lists.parsed(cell) if "{" in cell[:3] else None:
        case {"text": list(texts), "label": list(keys)} if len(texts) == len(keys):
            pairs = list(zip(keys, texts, strict=True))
        case [{"text": _}, *_] as objects if all(isinstance(one, dict) and "text" in one for one in objects):
            pairs = [(one.get("label", index), one["text"]) for index, one in enumerate(objects)]
        case dict(by_key) if "text" not in by_key:
            pairs = [(key, text) for key, text in by_key.items() if text is not None]
        case _:
            pairs = list(enumerate(_answers(cell, place)[0]))
    return {spelling_key(str(key)): str(text) for key, text in pairs}


def _answers(cell: str, place: str) -> tuple[list[str], list[int]]:
    """Returns texts and any offsets from a list of texts, SQuAD's list of objects or Hugging Face's object of lists."""
    if not cell.startswith(("[", "{")):
        return [cell] * bool(cell), []
    if cell.startswith("['") and (items := lists.items(cell)):  # NumPy writes no commas
        return items, []
    try:
        value: Any = lists.parsed(cell)
        if isinstance(value, dict):
            texts = value["text"] if isinstance(value["text"], list) else [value["text"]]
            starts = value.get("answer_start", [])
            return list(map(str, texts)), starts if isinstance(starts, list) else [starts]
        if value and isinstance(value[0], dict):
            return [str(item["text"]) for item in value], [item["answer_start"] for item in value]
        return list(map(str, value)), []
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise UserError(f'{place}: {cell:.60} is no JSON list. Write it as ["one", "two"].') from error


def _first_mention(answer: str, passage: str) -> int:
    whole_words = re.search(rf"(?<!\w){re.escape(answer)}(?!\w)", passage)
    return whole_words.start() if whole_words else passage.find(answer)


def _mention_near(answer: str, passage: str, stated: int) -> int:
    """Returns the nearest mention if close or unique, else `stated`. Offsets drift if spaces or bytes are counted."""
    mentions = {passage.rfind(answer, 0, stated + len(answer)), passage.find(answer, stated)} - {-1}
    by_distance = sorted((abs(start - stated), start) for start in mentions)
    if not by_distance or (len(by_distance) > 1 and by_distance[0][0] == by_distance[1][0]):
        return stated
    distance, start = by_distance[0]
    return start if distance <= _FARTHEST_MOVE or passage.count(answer) == 1 else stated
