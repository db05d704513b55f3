"""Turns entities that are given by their characters' offsets into a tag for each word."""

import bisect
import collections
from collections.abc import Callable
from typing import Any

import pandas as pd
import regex

from robust_jax.core import scripts, spilling
from robust_jax.core.capabilities import Capability
from robust_jax.core.errors import UserError, quoted
from robust_jax.readers import lists
from robust_jax.readers.entities import Entity, as_tags
from robust_jax.readers.reshaping import Reshaped, Table

_WORD = r"{letter}+(?:['\u2019.-]{letter}+)*|\S"
_SPACED_WORD = regex.compile(_WORD.format(letter=r"\w"))
_ANY_WORD = regex.compile(f"{scripts.CHARACTER}|" + _WORD.format(letter=rf"[\w--{scripts.UNSPACED}]"), regex.V1)
_COLUMNS = ("spans", "entities", "ents", "annotations", "ner")
_STARTS_A_SPAN = r"""(?s)\s*\[\s*(?:[\[(]\s*\d+\s*,\s*\d+\s*,|\{.*["'](?:start|start_offset|begin)["'])"""
_NAMES = (
    ("start", "start_offset", "begin"),
    ("end", "end_offset"),
    ("label", "labels", "type", "tag", "entity", "entity_group", "category"),
)
_MOST_WIDENED = 0.3  # past this share of the entities, the offsets count something other than characters


def as_tagged(table: Table) -> Reshaped | None:
    """Returns the rows with lists of words and tags, if they have spans as doccano or spaCy writes them."""
    text, is_auto = table.text_column, table.settings.task == "auto"
    names = (
        [table.label_column] if is_auto and table.label_column else [table.label_column, *map(table.named, _COLUMNS)]
    )
    name = next((name for name in names if name and _are_spans(table.cells[name], is_auto)), "")
    if not (name and table.labelled and table.may_be(Capability.TAGS)) or table.first_of(("ner_tags", "tags")):
        return None
    if not text or table.cells[text].iloc[0].startswith('["'):
        raise UserError(f"{table.origin}: the spans in {name!r} need a text whose characters they count, or give tags.")
    counts = collections.Counter[str]()

    def tagged(piece: pd.DataFrame) -> pd.DataFrame:
        rows = [
            _tagged(own, cell, f"{table.origin}, line {line}", counts)
            for line, own, cell in piece[[text, name]].itertuples()
        ]
        own = [text if table.settings.columns.text else "tokens", name if table.settings.columns.label else "ner_tags"]
        others = piece.drop(columns=[text, name, table.named("tokens")], errors="ignore")
        return pd.concat([pd.DataFrame(rows, piece.index, own, dtype="str"), others], axis=1)

    cells = spilling.by_piece(tagged, table.cells)
    if counts["widened"] > max(_MOST_WIDENED * counts["all"], 2):
        raise UserError(
            f"{table.origin}: {counts['widened']:,} of {counts['all']:,} spans begin or end inside a word. Give "
            "offsets in characters from 0, with the end just past the last one."
        )
    notes = [f"{counts['all']:,} spans of characters became tags"]
    notes += [f"{counts['widened']:,} spans were widened to whole words"] * bool(counts["widened"])
    notes += [f"{counts['inside']:,} spans overlap a longer one, and were left out"] * bool(counts["inside"])
    return Reshaped(cells, Capability.TAGS, notes)


def words_of(text: str) -> list[regex.Match[str]]:
    """Finds the words of a text that is not split yet. In a script without spaces, each character is one."""
    return list((_SPACED_WORD if scripts.SPACE_BETWEEN_CHARACTERS.search(text) else _ANY_WORD).finditer(text))


def _are_spans(cells: pd.Series, needs_one: bool) -> bool:
    head = cells.head(spilling.ROWS_PER_PIECE)
    filled = head[~head.str.strip().isin(["", "[]"])].head(100)
    if filled.empty:
        return not needs_one and head.iloc[0] == "[]"
    return bool(filled.str.match(_STARTS_A_SPAN).all())


def are_spans(cell: str) -> bool:
    return cell == "[]" or bool(regex.match(_STARTS_A_SPAN, cell))


def tags_of(text: str, cell: str, place: Callable[[], str]) -> list[str]:
    """Returns the tags that a cell's spans give to a text whose words have single spaces between them."""
    return _tags(text, list(regex.finditer("[^ ]+", text)), cell, place, collections.Counter())


def _tagged(text: str, cell: str, place: str, counts: collections.Counter[str]) -> tuple[str, str]:
    """Splits the text with no regard to its spans, which would give their edges away to the model."""
    words = words_of(text)
    return lists.as_cell([word[0] for word in words]), lists.as_cell(_tags(text, words, cell, lambda: place, counts))


def _tags(
    text: str, words: list[regex.Match[str]], cell: str, place: Callable[[], str], counts: collections.Counter[str]
) -> list[str]:
    starts, ends = [word.start() for word in words], [word.end() for word in words]
    try:
        spans = [_span(one) for one in lists.parsed(cell.strip() or "[]")]
    except (TypeError, ValueError, StopIteration) as error:
        raise UserError(
            f"{place()}: {quoted(cell)} is no list of spans, each with a start, an end and a type."
        ) from error
    entities, taken = [], set[int]()
    for start, end, kind, written in sorted(spans, key=lambda span: span[0] - span[1]):
        first, stop = bisect.bisect_right(ends, start), bisect.bisect_left(starts, end)
        if not 0 <= start < end <= len(text) or first >= stop or written.strip() not in ("", text[start:end].strip()):
            there = f"has {quoted(text[start:end])} there, and {len(text):,} characters in all"
            raise UserError(
                f"{place()}: the span {quoted(written or kind)}, from {start} to {end}, does not fit. The text {there}."
            )
        is_free = taken.isdisjoint(range(first, stop))
        counts.update(all=1, widened=starts[first] < start or ends[stop - 1] > end, inside=not is_free)
        if is_free:
            entities.append(Entity("_".join(kind.split()), first, stop))
            taken.update(range(first, stop))
    return as_tags(entities, len(words))


def _span(given: Any) -> tuple[int, int, str, str]:
    """Returns a span's start, end and type, and its text if that is given too."""
    is_object = isinstance(given, dict)
    start, end, kind = [next(given[key] for key in keys if key in given) for keys in _NAMES] if is_object else given[:3]
    (kind,) = kind if isinstance(kind, list) else [kind]
    return int(start), int(end), str(kind), str(given.get("text") or "") if is_object else ""
