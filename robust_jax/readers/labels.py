"""Matches labels and group names across rows and files, whatever their case."""

import collections
import re
import unicodedata
from collections.abc import Callable, Sequence

import pandas as pd

from robust_jax.core import limits, spilling
from robust_jax.core.errors import HiddenAnswersError, UserError, quoted
from robust_jax.readers import label_structures

HIDDEN = "-1"  # as GLUE's test sets have. It is also a class, so only the model's labels tell which.
_COMMON = 5  # rows, from which a spelling is no slip
_NOT_ENTAILED = ("neutral", "contradiction")
_POLARITIES = {
    **dict.fromkeys(("negative", "neg", "0", "-1"), "negative"),
    **dict.fromkeys(("positive", "pos", "1"), "positive"),
}


def spelling_key(name: str) -> str:
    """Returns a key that is equal for `Positive.` and `positive`, for `+1`, `1.0` and `1`, and across Unicode forms."""
    if name.isascii() and name.isalnum():  # most are, and there may be a million
        return name.lower()
    folded = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
    folded = re.sub(r"^\+(?=\d)", "", folded.replace("\u2212", "-"))
    if re.fullmatch(r"-?\d(\.\d+)?e[+-]0\d", folded) and float(folded).is_integer():  # as NumPy writes a label
        return str(int(float(folded)))
    return re.sub(r"^(-?\d+)(?:\.0+|,00?)$|(?<=[^\W\d]{2})\.$", r"\1", folded)


def commonest_spellings(*columns: pd.Series) -> dict[str, str]:
    """Returns each key's commonest spelling in the first column that has it."""
    spellings: dict[str, str] = {}
    for column in columns:
        for name, _ in sorted(column.value_counts().items(), key=lambda item: (-item[1], item[0])):
            spellings.setdefault(spelling_key(str(name)), str(name))
    return spellings


def respell(column: pd.Series, spellings: dict[str, str]) -> pd.Series:
    return spilling.replaced(column, {name: spellings.get(spelling_key(name), name) for name in column.unique()})


def unify_labels(
    splits: dict[str, pd.DataFrame], origins: dict[str, str], names: Sequence[str] = ()
) -> dict[str, pd.DataFrame]:
    """Spells every label as training does, and refuses one that training lacks."""
    spellings = commonest_spellings(splits["train"]["label"])
    if not 2 <= len(spellings) <= limits.CLASSES:
        raise UserError(
            f"{origins['train']} has {len(spellings):,} distinct labels; 2 to {limits.CLASSES:,} are allowed. "
            "Check data.columns.label."
        )
    known = sorted(spellings.values())
    return {name: match_labels(table, known, origins[name], names) for name, table in splits.items()}


def merged_spellings(counts: pd.Series, origin: str, noun: str = "labels") -> list[str]:
    """Returns a note on names that count as one. It refuses a letter that is common in both cases, as C and c."""
    by_key = collections.defaultdict(list)
    for name, count in counts.sort_values(ascending=False, kind="stable").items():
        by_key[spelling_key(str(name))].append((str(name), count))
    merged = [spellings for spellings in by_key.values() if len(spellings) > 1]
    for (first, most), (second, next_most), *_ in merged:
        if len(first) == len(second) == 1 and first.isalpha() and next_most >= max(_COMMON, most / 10):
            raise UserError(
                f"{origin} has the {noun} {first!r} and {second!r}, in {most:,} and {next_most:,} rows, and case "
                "does not tell them apart. If they differ, rename one; if not, spell them alike."
            )
    listed = "; ".join(" and ".join(quoted(name) for name, _ in spellings[:3]) for spellings in merged[:5])
    return [f"These {noun} differ only in case or spelling, and were merged: {listed}."] * bool(merged)


def match_labels(table: pd.DataFrame, known: list[str], origin: str, names: Sequence[str] = ()) -> pd.DataFrame:
    """Spells a table's labels as a model does, and refuses one that it lacks. Either may number the classes `names`."""
    given = list(table["label"].unique())
    if given == [HIDDEN] and HIDDEN not in map(spelling_key, known):
        raise hidden_answers(origin, "label", HIDDEN)
    ours, theirs = _as_read(known, origin, names), _as_read(given, origin, () if {*given} <= {*known} else names)
    as_known, found = dict(zip(ours, known, strict=True)), matches(theirs, ours)
    spelt = {old: as_known.get(found[new], found[new]) for old, new in zip(given, theirs, strict=True) if new in found}
    spelt |= {label: label for label in given} if {*given} <= {*known} else {}
    if len(unseen := table["label"][~table["label"].isin(spelt)]):
        label = unseen.iloc[0]
        is_number, has_numbers = _meaning(label).isdecimal(), all(_meaning(name).isdecimal() for name in known)
        advice = "Name the numbers with data.label_names" if is_number != has_numbers else "Correct it"
        raise UserError(
            f"{origin}, line {unseen.index[0]}: the label {quoted(label, 100)} is not among the model's, which are "
            f"{', '.join(known):.200}. {advice}, or add training rows with it."
        )
    return table.assign(label=spilling.replaced(table["label"], spelt))


def hidden_answers(origin: str, role: str, placeholder: str) -> HiddenAnswersError:
    what = quoted(placeholder) if placeholder else "empty"
    return HiddenAnswersError(f"Every {role} of {origin} is {what}, so it has no answers to score or to learn from.")


def _as_read(labels: list[str], origin: str, names: Sequence[str]) -> list[str]:
    """Returns labels as a file with them is read. A stored model may have lists or numbers where files give names."""
    cells = label_structures.unwrapped(label_structures.as_lists(pd.Series(labels, dtype="str"), origin, strict=False))
    return (cells if cells.isin(names).all() else with_names(cells, names)).tolist()


def with_names(labels: pd.Series, names: Sequence[str]) -> pd.Series:
    """Puts `names` in place of the labels 0, 1, ... or LABEL_0, LABEL_1, ..."""
    by_number = {str(number): name for number, name in enumerate(names)}
    return labels.map({label: by_number.get(_meaning(label), label) for label in labels.unique()}) if names else labels


def matches(given: list[str], known: list[str]) -> dict[str, str]:
    """Maps given labels to the known ones that match. `not entailment` may stay, standing for any other NLI label."""

    def by(key: Callable[[str], str]) -> dict[str, str]:
        names = {key(name): name for name in known}
        return {label: names[key(label)] for label in given if key(label) in names}

    spelt = by(_meaning) or (by(_polarity) if len(known) == 2 else {})
    spelt |= {label: label for label in {*given} & {*known}}
    if "entailment" in map(_meaning, known):
        two_way = next((name for name in known if is_not_entailment(name)), None)
        meanings = ("not entailment", *_NOT_ENTAILED) if two_way else ("not entailment",)
        others = [label for label in given if _meaning(label) in meanings]
        spelt |= dict.fromkeys(others, two_way or next(iter(others), ""))
    return spelt


def in_order_of(published: list[str], names: list[str]) -> list[str] | None:
    """Returns `names` in the order of the published labels that mean the same, or None unless all of them match."""
    for key in (_meaning, _polarity):
        ours = {key(name): name for name in names}
        if sorted(map(key, published)) == sorted(map(key, names)) == sorted(ours):
            return [ours[key(label)] for label in published]
    return None


def is_same(first: str, second: str) -> bool:
    """Returns whether two names are spellings of one label, as `LABEL_1` and `1.0` are."""
    return _meaning(first) == _meaning(second)


def is_not_entailment(label: str) -> bool:
    return _meaning(label) == "not entailment"


def as_scored(predictions: pd.Series, targets: pd.Series) -> pd.Series:
    """Returns the predictions to score. On a two-way NLI set, neutral and contradiction count as `not entailment`."""
    two_way = next(filter(is_not_entailment, targets.unique()), None)
    merged = {name: two_way for name in predictions.unique() if two_way and _meaning(name) in _NOT_ENTAILED}
    return predictions.replace(merged)


def _meaning(label: str) -> str:
    return re.sub(r"^no[nt][ _-]?entailment$", "not entailment", re.sub(r"^label_(\d+)$", r"\1", spelling_key(label)))


def _polarity(label: str) -> str:
    return _POLARITIES.get(_meaning(label), label)
