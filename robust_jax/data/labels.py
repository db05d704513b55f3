"""Matches labels and group names across rows and files, whatever their case."""

import re

import pandas as pd

from robust_jax import limits
from robust_jax.errors import UserError


def spelling_key(name: str) -> str:
    """Equal for `Positive` and `positive`, and for `1.0` and `1`."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", " ".join(name.casefold().split()))


def usual_spellings(*columns: pd.Series) -> dict[str, str]:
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
    spellings = usual_spellings(splits["train"]["label"])
    if not 2 <= len(spellings) <= limits.CLASSES:
        raise UserError(
            f"{origins['train']} has {len(spellings):,} distinct labels; 2 to {limits.CLASSES:,} are allowed. "
            "Check data.columns.label."
        )
    unified = {name: table.assign(label=respell(table["label"], spellings)) for name, table in splits.items()}
    for name, table in unified.items():
        unseen = table["label"][~table["label"].isin(spellings.values())]
        if len(unseen):
            raise UserError(
                f"{origins[name]}, line {unseen.index[0]}: the label {unseen.iloc[0]!r} is not in training, which has "
                f"{', '.join(sorted(spellings.values())):.200}. Correct it, or add training rows with it."
            )
    return unified
