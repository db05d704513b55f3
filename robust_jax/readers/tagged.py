"""Reads files with a token on each line and empty lines between sentences: CoNLL, CoNLL-U and IOB2."""

import collections
import itertools
import pathlib
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import pandas as pd

from robust_jax.core.errors import HiddenAnswersError, UserError, quoted
from robust_jax.readers import columns, delimited, files, lists, tag_schemes, word_rows
from robust_jax.readers.settings import ReadSettings

SUFFIXES = (".conll", ".conllu", ".iob", ".iob2", ".bio", ".bmes")

_HEADER = ((*word_rows.WORDS, "text"), word_rows.TAGS)
_NO_WORD = re.compile(r"\d+[-.]\d+")  # CoNLL-U's ranges and empty nodes
_CONLLU_FIELDS, _FORM, _UPOS = 10, 1, 3
_SAMPLE_ROWS = 5000

Columns = list[collections.Counter[str]]  # how often each column has each cell


class _Sentence(NamedTuple):
    line: int
    id: str
    rows: list[list[str]]


def fits(head: list[str]) -> bool:
    """Returns whether a file's first lines are tokens with entity tags, or sentences with any tags."""
    if not any(not line.strip() for line in head) and len(head) < delimited.HEAD_LINES:
        return False
    sentences = _with_blank_tokens(list(_sentences(head)))
    rows = [row for sentence in sentences for row in sentence.rows][1:]  # the first may be a header
    if not (len(rows) > 1 and len({*map(len, rows)}) == 1 and 1 < len(rows[0]) <= _CONLLU_FIELDS):
        return False
    counts = _counted(rows)
    words = counts[_word_column(counts)]
    is_prose = 3 <= len(sentences) <= len(rows) / 3 and len(words) < 0.9 * len(rows)  # in which words come again
    are_words = not any(" " in word for word in words) and not all(word.endswith((",", ";")) for word in words)
    return are_words and (is_prose or any(map(tag_schemes.are_entity_tags, counts)))


def read(path: pathlib.Path, settings: ReadSettings, labelled: bool) -> pd.DataFrame:
    """Returns a row for each sentence, with lists of `tokens` and `tags`."""
    sentences = _with_blank_tokens(list(_sentences(files.read_lines(path, settings.encoding))))
    if sentences and _is_header(sentences[0].rows[0]):
        sentences = [one for one in (sentences[0]._replace(rows=sentences[0].rows[1:]), *sentences[1:]) if one.rows]
    if not sentences:
        raise UserError(f"{path} has no rows.")
    if (width := _usual_width(sentences)) == 1 and labelled:
        raise HiddenAnswersError(f"{path} has words and no tags. Put each word's tag after it, or `predict` them.")
    for sentence in sentences:
        if odd := next((row for row in sentence.rows if len(row) != width), None):
            raise UserError(
                f"{path}, the sentence from line {sentence.line}: {quoted(' '.join(odd))} is not a token with "
                f"{width - 1} more fields. Correct it, or put # and a space before a comment."
            )
    counts = _counted(itertools.islice((row for one in sentences for row in one.rows), _SAMPLE_ROWS))
    places = {"tokens": _word_column(counts)}
    places |= {"tags": _tag_column(counts, places["tokens"], path, settings)} if labelled else {}
    cells = {name: [lists.as_cell([row[i] for row in one.rows]) for one in sentences] for name, i in places.items()}
    cells |= {"id": [one.id for one in sentences]} if all(one.id for one in sentences) else {}
    table = pd.DataFrame(cells, [one.line for one in sentences], dtype="str")
    if labelled and settings.columns.label:
        return table.rename(columns={"tags": settings.columns.label})
    if labelled and places["tags"] < places["tokens"]:
        table.attrs[delimited.NOTES] = ["the tags come before the words"]
    elif labelled and width > 2:
        table.attrs[delimited.NOTES] = [f"the tags are column_{places['tags'] + 1}; data.columns.label names another"]
    return table


def _sentences(lines: Iterable[str]) -> Iterator[_Sentence]:
    """Yields the sentences. A line that begins with a blank has "" as its first field."""
    for is_blank, numbered in itertools.groupby(enumerate(lines, 1), _EmptyRows()):
        start, name, rows = 0, "", list[list[str]]()
        for number, line in () if is_blank else numbered:
            fields = [field.strip() for field in re.split(r"\t" if "\t" in line else " +", line.rstrip())]
            if not rows and _is_comment(line, fields):
                name = given[1] if (given := re.match(r"#\s*sent_id\s*=\s*(\S+)", line)) else name
            elif fields[0] != "-DOCSTART-" and not (len(fields) == _CONLLU_FIELDS and _NO_WORD.fullmatch(fields[0])):
                start = start or number
                rows.append(fields)
        if rows:
            yield _Sentence(start, name, rows)


class _EmptyRows:
    """Tells which lines are empty rows. A lone comma is one only after rows of several fields, and else a token."""

    _fillers = ""

    def __call__(self, numbered: tuple[int, str]) -> bool:
        line = numbered[1].strip()
        if not self._fillers and not line.startswith("#") and len(line.split()) > 1:
            self._fillers = " \t,;"
        return not line.strip(self._fillers)


def _usual_width(sentences: list[_Sentence]) -> int:
    return collections.Counter(len(row) for one in sentences for row in one.rows).most_common(1)[0][0]


def _with_blank_tokens(sentences: list[_Sentence]) -> list[_Sentence]:
    """Removes the empty first field of lines that are only indented. Where the line needs it, it is a blank token."""
    bare = [one._replace(rows=[[*itertools.dropwhile("".__eq__, row)] for row in one.rows]) for one in sentences]
    width = _usual_width(bare) if bare else 0
    for sentence, as_written in zip(bare, sentences, strict=True):
        for row, written in zip(sentence.rows, as_written.rows, strict=True):
            if len(row) == width - 1 < len(written):
                row.insert(0, "")
    return bare


def _is_comment(line: str, fields: list[str]) -> bool:
    """Returns whether a line is a comment, and not a token that is a hashtag or the sign # alone."""
    is_named = bool(re.match(r"#\s*[\w .-]+ = ", line))
    return is_named or (line.startswith("# ") and "\t" not in line and not tag_schemes.TAG.fullmatch(fields[-1]))


def _is_header(fields: list[str]) -> bool:
    names = {*map(columns.canonical, fields)}
    return all(names & {*known} for known in _HEADER)


def _counted(rows: Iterable[list[str]]) -> Columns:
    return [collections.Counter(column) for column in zip(*rows, strict=True)]


def _word_column(counts: Columns) -> int:
    """Returns the first column that holds neither tags nor numbers, and has about as many distinct cells as any."""
    if len(counts) == _CONLLU_FIELDS:
        return _FORM
    free = [i for i, cells in enumerate(counts) if not (tag_schemes.standard(cells) or "".join(cells).isdecimal())]
    return next((i for i in free if 2 * len(counts[i]) > max(len(counts[j]) for j in free)), 0)


def _tag_column(counts: Columns, words: int, path: pathlib.Path, settings: ReadSettings) -> int:
    """Returns the chosen column, or else the last with entity tags. CoNLL-2003 has chunks before its entities."""
    others = [place for place in range(len(counts)) if place != words]
    if chosen := columns.canonical(settings.columns.label):
        names = {f"column_{place + 1}": place for place in others}
        names |= {"upos": _UPOS, "xpos": _UPOS + 1} if len(counts) == _CONLLU_FIELDS else {}
        if chosen not in names:
            raise UserError(f"For {path}, data.columns.label takes one of {', '.join(names)}, not {chosen!r}.")
        return names[chosen]
    if len(counts) == _CONLLU_FIELDS:
        return _UPOS
    return next((place for place in reversed(others) if tag_schemes.standard(counts[place])), others[-1])
