"""Matches labels and group names across rows and files, whatever their case."""

import re
import unicodedata

import pandas as pd

from robust_jax.core import limits
from robust_jax.core.errors import UserError

_NOT_ENTAILED = ("neutral", "contradiction")
_POLARITIES = {
    "0": "negative",
    "neg": "negative",
    "negative": "negative",
    "1": "positive",
    "pos": "positive",
    "positive": "positive",
}


def spelling_key(name: str) -> str:
    """Equal for `Positive.` and `positive`, for `1.0` and `1`, and for Unicode's ways to write one letter."""
    folded = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
    return re.sub(r"^(-?\d+)[.,]0+$|(?<=[^\W\d]{2})\.$", r"\1", folded)


def commonest_spellings(*columns: pd.Series) -> dict[str, str]:
    """For each key, its commonest spelling in the first column that has it."""
    spellings: dict[str, str] = {}
    for column in columns:
        for name, _ in sorted(column.value_counts().items(), key=lambda item: (-item[1], item[0])):
            spellings.setdefault(spelling_key(str(name)), str(name))
    return spellings


def respell(column: pd.Series, spellings: dict[str, str]) -> pd.Series:
    return column.map({name: spellings.get(spelling_key(name), name) for name in column.unique()})


def unify_labels(splits: dict[str, pd.DataFrame], origins: dict[str, str]) -> dict[str, pd.DataFrame]:
    """Spells every label as training does, and refuses one that training lacks."""
    spellings = commonest_spellings(splits["train"]["label"])
    if not 2 <= len(spellings) <= limits.CLASSES:
        raise UserError(
            f"{origins['train']} has {len(spellings):,} distinct labels; 2 to {limits.CLASSES:,} are allowed. "
            "Check data.columns.label."
        )
    known = sorted(spellings.values())
    return {name: match_labels(table, known, origins[name]) for name, table in splits.items()}


def match_labels(table: pd.DataFrame, known: list[str], origin: str) -> pd.DataFrame:
    """Spells a table's labels as a model does. `not entailment` may stay, and stands for any other NLI label."""
    given = list(table["label"].unique())
    matches = {label: name for name in known for label in given if _meaning(label) == _meaning(name)}
    if len(known) == 2 and not matches:
        matches = {label: name for name in known for label in given if _polarity(label) == _polarity(name)}
    if "entailment" in map(_meaning, known):
        two_way = next((name for name in known if is_not_entailment(name)), None)
        others = [
            label for label in given if is_not_entailment(label) or (two_way and _meaning(label) in _NOT_ENTAILED)
        ]
        matches |= dict.fromkeys(others, two_way or next(iter(others), ""))
    if len(unseen := table["label"][~table["label"].isin(matches)]):
        advice = "Name the numbers with data.label_names" if unseen.iloc[0].isdecimal() else "Correct it"
        raise UserError(
            f"{origin}, line {unseen.index[0]}: the label {unseen.iloc[0]!r} is not among the model's, which are "
            f"{', '.join(known):.200}. {advice}, or add training rows with it."
        )
    return table.assign(label=table["label"].map(matches))


def in_order_of(published: list[str], names: list[str]) -> list[str] | None:
    """`names`, each at the place of the published label that means the same, if that accounts for all."""
    for key in (_meaning, _polarity):
        ours = {key(name): name for name in names}
        if sorted(map(key, published)) == sorted(map(key, names)) == sorted(ours):
            return [ours[key(label)] for label in published]
    return None


def is_not_entailment(label: str) -> bool:
    return _meaning(label) == "not entailment"


def as_scored(predictions: pd.Series, targets: pd.Series) -> pd.Series:
    """On a two-way NLI set, a prediction of neutral or contradiction counts as `not entailment`."""
    two_way = next(filter(is_not_entailment, targets.unique()), None)
    return predictions.replace(
        {name: two_way for name in predictions.unique() if two_way and _meaning(name) in _NOT_ENTAILED}
    )


def _meaning(label: str) -> str:
    return re.sub(r"^no[nt][ _-]?entailment$", "not entailment", re.sub(r"^label_(\d+)$", r"\1", spelling_key(label)))


def _polarity(label: str) -> str:
    return _POLARITIES.get(_meaning(label), label)
