"""Reads preference data into the columns of multiple choice.

`text` is the prompt, `options` lists the answers in the file's order, and `label` is the chosen one.
"""

import json
import pathlib
import re
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from robust_jax.core import spilling
from robust_jax.core.errors import NoAnswersError, UserError, quoted
from robust_jax.readers import chats, columns, dialogues, lists

LONGER = "longer"  # the column that says which answer has more characters; `rejected` if they have as many
WINNER_NAMES = ("winner", "preference", "preferred", "better_response_id")

_ANSWER_NAMES = ("response", "answer", "completion", "output", "reply", "conversation")
_MARKED = re.compile(rf"(?:{'|'.join(_ANSWER_NAMES)})_?([ab012])")
_TIE = r"tie.*|draw|equal|same|both.*|neither"
_SCORES = [(f"score_{side}", f"{side}_score", f"{side}_rating") for side in ("chosen", "rejected")]
_LIST_OF_TEXTS = r"""(?s)\[\s*["'].*["']\s*\]"""
_SIDES = ("chosen", "rejected")
_PAIR = ("response_a", "response_b")
_TIED = -1


def answers_of(table: pd.DataFrame) -> tuple[list[str], list[str]]:
    """Returns the chosen and the rejected answers of labelled rows."""
    chosen = table["label"].tolist()
    pairs = zip(map(json.loads, table["options"].tolist()), chosen, strict=True)
    return chosen, [options[options[0] == label] for options, label in pairs]


def first_answers(table: pd.DataFrame, names: Collection[str], labelled: bool) -> dict[str, str]:
    """Returns the first row's answers as `chosen` and `rejected`, or without a label, by the file's column `names`."""
    if labelled:
        return {side: own[0] for side, own in zip(_SIDES, answers_of(table.head(1)), strict=True)}
    answers = json.loads(table["options"].iloc[0])
    sides = _sides(names, labelled)
    return dict(zip(sides if len(sides) == len(answers) else _PAIR, answers, strict=False))


def with_answers(table: pd.DataFrame, chosen: Sequence[str], rejected: Sequence[str]) -> pd.DataFrame:
    """Returns the rows with other answers, the chosen one first."""
    return _with_options(table, [*map(list, zip(chosen, rejected, strict=True))], np.zeros(len(table), int))


def marked_columns(names: Collection[str]) -> dict[str, str]:
    """Returns two columns such as `response_a` and `response_b` by their last characters, or none."""
    found = sorted((match[1], name) for name in names if (match := _MARKED.fullmatch(name)))
    return dict(found) if "".join(mark for mark, _ in found) in ("ab", "01", "12") else {}


def as_choices(table: pd.DataFrame, origin: str, labelled: bool) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """Returns the rows with notes. Of `labelled` rows, those that prefer nothing are counted and left out."""
    if "options" in table and "chosen" not in table and not marked_columns([*table]):
        table = _from_options(table, origin)
    sides = _answer_columns(table, origin, labelled)
    winners = _winners(table, sides, origin) if labelled else np.zeros(len(table), int)
    first = table[sides[0]].iloc[0]
    may_lack_prompts = "text" not in table and not (chats.is_messages(first) or dialogues.is_dialogue(first))
    table = table.rename(columns={"options": "original_options"})
    table = spilling.by_piece(lambda piece: _parted(piece, sides, origin), table)
    if may_lack_prompts and ((table["text"] == "").mean() > 0.5 or {*columns.with_sentences(table)} - {"text", *sides}):
        raise UserError(
            f"{origin} has no prompt column, and its answers are no dialogues with a common start. Name the column "
            "with data.columns.text."
        )
    faults = _faults(table[sides[0]], table[sides[-1]], winners) if labelled else {}
    counts = ", ".join(
        f"{rows.sum():,} with {fault} (as on line {table.index[rows][0]})" for fault, rows in faults.items()
    )
    if not (kept := sum(faults.values(), np.zeros(len(table))) == 0).any():
        raise UserError(f"No row of {origin} prefers one answer to another: it has {counts}.")

    def listed(piece: pd.DataFrame) -> pd.DataFrame:
        rest = piece.drop(columns=[*sides, "_winner"])
        rows = _with_options(rest, piece[sides].to_numpy().tolist(), piece["_winner"].to_numpy())
        return rows if labelled else rows.drop(columns=LONGER).assign(label="")

    table = spilling.by_piece(listed, spilling.rows_where(table.assign(_winner=winners), kept))
    return table, (f"Left out rows of {pathlib.Path(origin).name}: {counts}.",) * bool(faults)


def _faults(first: pd.Series, second: pd.Series, winners: np.ndarray) -> dict[str, np.ndarray]:
    """Returns the rows that have each fault, for the faults that occur. A row counts for its first."""
    tests = {
        "an empty answer": (first == "") | (second == ""),
        "identical answers": first == second,
        "a tie": winners == _TIED,
    }
    found = np.select([*tests.values()], [*tests], "")
    return {fault: found == fault for fault in tests if fault in found}


def _from_options(table: pd.DataFrame, origin: str) -> pd.DataFrame:
    """Takes apart the column `options`, as `data export` and `shift` write it. A label may be an answer's text."""
    pairs = [lists.items(cell) or [] for cell in table["options"].tolist()]
    if strays := [line for line, pair in zip(table.index, pairs, strict=True) if len(pair) != 2]:
        raise UserError(f"{origin}, line {strays[0]}: `options` must list two answers.")
    table = table.drop(columns="options").assign(**pd.DataFrame(pairs, table.index, [*_PAIR], dtype="str"))
    if "label" not in table:
        return table
    marks = table["label"].mask(table["label"] == table[_PAIR[0]], "a").mask(table["label"] == table[_PAIR[1]], "b")
    return table.assign(label=marks)


def _with_options(table: pd.DataFrame, options: list[list[str]], winners: np.ndarray) -> pd.DataFrame:
    chosen = [row[winner] for row, winner in zip(options, winners.tolist(), strict=True)]
    longer = [
        "chosen" if len(one) > min(map(len, row)) else "rejected" for one, row in zip(chosen, options, strict=True)
    ]
    cells = {"options": [*map(lists.as_cell, options)], "label": chosen, LONGER: longer}
    return table.assign(**pd.DataFrame(cells, table.index, dtype="str"))


def _sides(names: Collection[str], labelled: bool) -> list[str]:
    """Returns the columns with the answers. A row that is only to be scored may have one answer."""
    sides = [*_SIDES] if {*_SIDES} <= {*names} else [*marked_columns(names).values()]
    return sides if sides or labelled else [name for name in (*_ANSWER_NAMES, "response_a") if name in names][:1]


def _answer_columns(table: pd.DataFrame, origin: str, labelled: bool) -> list[str]:
    if not (sides := _sides([*table], labelled)):
        names = ", ".join(name for name in table if name != "label" or labelled)
        raise (NoAnswersError if {*_ANSWER_NAMES} & {*table} else UserError)(
            f"{origin} needs two answers in each row: `chosen` and `rejected`, or `response_a` and `response_b` with a "
            f"`winner`. Its columns are: {names:.300}. Name them with data.columns.chosen and data.columns.rejected."
        )
    if all(table[name].head(100).str.fullmatch(_LIST_OF_TEXTS).all() for name in sides):
        raise UserError(
            f"{origin}, line {table.index[0]}: {quoted(table[sides[0]].iloc[0])} lists several answers. Write a row "
            "for each pair of answers."
        )
    return sides


def _winners(table: pd.DataFrame, sides: list[str], origin: str) -> np.ndarray:
    """Returns the place of each row's chosen answer, or -1 for a tie."""
    marks = table.get("label", pd.Series("", table.index, dtype="str")).str.lower()
    is_tie = marks.str.fullmatch(_TIE).to_numpy()
    if sides[0] == "chosen":
        for first, second in zip(*_SCORES, strict=True):
            if first in table and second in table:
                scores = [pd.to_numeric(table[name], errors="coerce") for name in (first, second)]
                is_tie = is_tie | (scores[0] == scores[1]).to_numpy()
        return np.where(is_tie, _TIED, 0)
    if "label" not in table:
        raise NoAnswersError(f"{origin} does not say whether {' or '.join(sides)} wins. Set data.columns.label.")
    endings = [name[-1] for name in sides]
    named = marks.str.replace(rf"^(?:{'|'.join(_ANSWER_NAMES)}|model)[ _]?|\.0$", "", regex=True)
    if endings == ["1", "2"] and (named == "2").any():  # without a 2, a 0 could be the first answer's place
        is_tie = is_tie | (named == "0").to_numpy()
    places = pd.Index(endings).get_indexer(pd.Index(named))
    if len(strays := table.index[(places < 0) & ~is_tie]):
        raise UserError(
            f"{origin}, line {strays[0]}: the winner {quoted(table['label'][strays[0]])} names neither "
            f"{' nor '.join(sides)}. Write {', '.join(endings)} or tie."
        )
    return np.where(is_tie, _TIED, places)


def _parted(piece: pd.DataFrame, sides: list[str], origin: str) -> pd.DataFrame:
    """Returns the rows with the prompt and each answer as a plain text."""
    given = piece.reindex(columns=["system", "text", "input", *sides], fill_value="")
    rows = [_row(cells, "text" in piece, f"{origin}, line {line}") for line, *cells in given.itertuples()]
    return piece.drop(columns=["system", "input"], errors="ignore").assign(
        **pd.DataFrame(rows, piece.index, ["text", *sides], dtype="str")
    )


def _row(cells: list[str], has_prompt: bool, place: str) -> list[str]:
    """Returns the prompt and the answers, from a system prompt, a prompt, its input and the answers' cells."""
    (system, prompt, addition, *answers), opening = [cell.replace("\r\n", "\n") for cell in cells], list[chats.Turn]()
    answers = [f"[{one}]" if chats.is_messages(f"[{one[:40]}") else one for one in answers]  # a lone message
    if chats.is_messages(prompt):
        prompt = dialogues.written(chats.turns_of(prompt, place))
    prompt = "\n".join(dict.fromkeys(filter(None, (prompt, addition))))
    if any(map(chats.is_messages, answers)):
        opening, answers = dialogues.parted_turns([chats.turns_of(one, place) for one in answers], place)
    elif not has_prompt or all(dialogues.is_dialogue(one) and dialogues.CUE in one for one in answers):
        prompt, answers = dialogues.parted_texts(answers)
    if opening:  # whole dialogues repeat the prompt
        is_whole = opening[0][0] != "assistant" or not prompt
        prompt = dialogues.written(opening if is_whole else [*dialogues.turns_in(prompt), *opening])
    if system and not prompt.startswith("System:"):
        prompt = dialogues.written([("system", system), *dialogues.turns_in(prompt)])
    return [prompt.removesuffix(dialogues.CUE) if dialogues.is_dialogue(prompt) else prompt, *answers]
