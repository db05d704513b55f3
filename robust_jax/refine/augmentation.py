"""Adds made-up rows to a training set, and accounts for them."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from robust_jax.data.dataset import Dataset
from robust_jax.errors import UserError
from robust_jax.refine import geca, lexicon_swap
from robust_jax.settings import setting

_SAMPLE_ROWS = 50


@dataclasses.dataclass(frozen=True)
class AugmentSettings:
    name: str = setting("none", "How to add training rows, under any method.", choices=("none", "geca", "lexicon_swap"))
    ratio: float = setting(2.0, "The most rows to add, as a multiple of the training rows.", low=1e-6, high=100)
    fragment_tokens: int = setting(1, "GECA: the longest fragment, on each side.", low=1, high=4)


class Augmented(NamedTuple):
    train: pd.DataFrame
    counts: dict[str, Any]  # for results.json
    details: dict[str, Any]  # for augmentation.json


def augment(dataset: Dataset, settings: AugmentSettings, seed: int) -> Augmented:
    """An added row has the metadata of the row that it was made from. Test rows are only counted, afterwards."""
    if dataset.task != "seq2seq":
        raise UserError(f"{settings.name} needs sources and targets, and {dataset.name} is for {dataset.task}.")
    train = dataset.splits["train"]
    pairs = [(tuple(s.split()), tuple(t.split())) for s, t in zip(train["source"], train["target"], strict=True)]
    generator, most = np.random.default_rng([seed, 3]), round(settings.ratio * len(train))
    if settings.name == "geca":
        rows, learned = geca.recombine(pairs, settings.fragment_tokens, most, generator)
    else:
        rows, learned = lexicon_swap.swap_words(pairs, most, generator)
    added = train.iloc[[origin for origin, _ in rows]].assign(
        source=pd.array([" ".join(source) for _, (source, _) in rows], "str"),
        target=pd.array([" ".join(target) for _, (_, target) in rows], "str"),
    )
    new_inputs = set(added["source"]) - set(train["source"])
    recreated = {name: int(t["source"].isin(new_inputs).sum()) for name, t in dataset.splits.items() if name != "train"}
    counts = {"name": settings.name, "added": len(added), "recreated_inputs": recreated}
    sample = added[["source", "target"]].head(_SAMPLE_ROWS).to_dict("records")
    return Augmented(pd.concat([train, added], ignore_index=True), counts, {**counts, **learned, "sample": sample})
