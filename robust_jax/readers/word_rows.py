"""Joins a table that has a row for each word into a row for each sentence."""

import re

import numpy as np
import pandas as pd

from robust_jax.core.capabilities import Capability
from robust_jax.core.errors import UserError
from robust_jax.readers import columns, lists, tag_schemes
from robust_jax.readers.reshaping import Reshaped, Table

WORDS = ("word", "words", "token", "tokens", "form")
TAGS = ("tag", "tags", "ner", "ner_tag", "ner_tags", "label", "labels", "bio", "iob", "entity", "upos", "pos")

_SENTENCES = (
    *("sentence_id", "sentence_#", "sentence#", "sentence_idx", "sentence_no", "sentence_number", "sentenceid"),
    *("sent_id", "sent_idx", "sentence", "sent", "doc_id", "document_id", "id"),
)
_SAMPLE_ROWS = 1000


def is_header(line: str) -> bool:
    """Returns whether a line heads such a table, and not CoNLL's layout, which has no commas and no sentences' ids."""
    names = {*map(columns.canonical, re.split(r"[\t,;|]", line))}
    return (
        bool(names & {*WORDS, "text"}) and ("\t" not in line or bool(names & {*_SENTENCES} - {"id"})) and len(names) > 1
    )


def as_sentences(table: Table) -> Reshaped | None:
    """Returns the sentences, which a column numbers or empty rows separate."""
    cells, chosen, is_asked = table.cells, table.settings.columns, table.settings.task != "auto"
    word = table.named(chosen.text) or table.first_of((*WORDS, "text"))
    tag = table.named(chosen.label) or table.first_of(TAGS)
    if not (word and table.may_be(Capability.TAGS) and (tag or not table.labelled)):
        return None
    head = cells.head(_SAMPLE_ROWS)
    if head[word].str.strip().str.contains(r"\s|^\[.*\]$").mean() > 0.05:
        return None
    has_entities = bool(tag) and tag_schemes.are_entity_tags(head[tag].str.strip().value_counts().to_dict())
    sentence = next((name for name in map(table.named, _SENTENCES) if name and _is_repeated(head[name])), "")
    is_named = bool(sentence) and sentence != table.named("id") and word == table.first_of(WORDS)
    if not (has_entities or is_named or (is_asked and (sentence or word == table.first_of(WORDS)))):
        return None
    if sentence:
        names = cells[sentence].str.strip().replace("", None).ffill().fillna("")  # some name it on its first word only
        begins = (names != names.shift()).to_numpy()
    else:
        begins = np.diff(cells.index, prepend=-2) > 1
    if begins.sum() < 2 < len(cells) // 100:
        raise UserError(
            f"{table.origin} has a row for each word, and does not say where sentences end. Add a column sentence_id, "
            "or an empty row after each."
        )
    own = {word if chosen.text else "tokens": word} | ({tag if chosen.label else "ner_tags": tag} if tag else {})
    pieces = {new: np.split(cells[old].str.strip().to_numpy(), np.flatnonzero(begins)[1:]) for new, old in own.items()}
    rows = pd.DataFrame(
        {new: [lists.as_cell(one.tolist()) for one in each] for new, each in pieces.items()}, dtype="str"
    )
    others = cells.drop(columns=[*own.values(), *[sentence] * (sentence not in ("", table.named("id")))])
    is_shared = ((others == others.shift()) | (others == "")).to_numpy()[~begins].all(axis=0)  # such as a domain
    whole = pd.concat([rows.set_axis(cells.index[begins]), others.loc[begins, is_shared]], axis=1)
    return Reshaped(
        whole, Capability.TAGS, [f"{len(cells):,} rows of one word were joined into {len(whole):,} sentences"]
    )


def _is_repeated(cells: pd.Series) -> bool:
    return bool((cells == cells.shift()).mean() >= 0.4 or (cells == "").mean() >= 0.4) and bool((cells != "").any())
