"""The audit of tagged rows: how far remembering names can go, and whether a model does more than that."""

from typing import Any

import numpy as np
import pandas as pd

from robust_jax.auditing.data import across_splits
from robust_jax.core.errors import UserError
from robust_jax.evaluation.predictor import Predictor
from robust_jax.methods.entity_swap import mentions_of, swapped, words_and_tags
from robust_jax.readers.entities import Entity, entities_of, kind_key, surface
from robust_jax.shortcuts.subject import Subject
from robust_jax.tasks.metrics import f1_of

_RESAMPLES, _LONGEST_NAME = 1000, 8
_COUNTS = ["right", "predicted", "gold"]


def audit_entities(subject: Subject, model: Predictor | None, size: int) -> dict[str, Any]:
    """Scores a lookup of training names, and a model on rows whose names are swapped for others.

    Without test rows, a fifth of the data stands in for them.
    """
    generator = np.random.default_rng(0)
    train, test = subject.table[subject.is_train], subject.table[subject.is_test]
    if test.empty:
        held = generator.permutation(len(train)) % 5 == 0
        train, test = train[~held], train[held]
    known, names = mentions_of(train), _names(train)
    gold = _entities(test)
    if not gold:
        raise UserError(f"The held-out rows of {subject.name} have no entity to audit.")
    results = {
        "entities": len(gold),
        "seen_share": float(np.mean([name in names for name, _ in gold])),
        "lookup_f1": float(f1_of(*np.sum([_looked_up(*row, names) for row in words_and_tags(test)], axis=0))),
        **across_splits(subject),
    }
    if not model:
        return results
    model.adopt(subject.schema, subject.table)
    if model.schema is not subject.schema:
        raise UserError(f"{subject.name} is for {subject.schema.name}, and the model is for {model.schema.name}.")
    table, own = test.iloc[generator.permutation(len(test))[:size]], mentions_of(test)
    unseen = {kind: [name for name in each if name.casefold() not in names] for kind, each in own.items()}
    everyone = sorted({name for each in own.values() for name in each})
    pools = {
        "names of its type from training": known,
        "names of its type that training lacks": unseen,
        "names of any type": dict.fromkeys(own, everyone),
    }
    versions = {name: swapped(table, pool, generator) for name, pool in pools.items()}
    model.announce(model.unasked(table, *versions.values()))
    before = model.score(table).predictions[_COUNTS].to_numpy()
    samples = generator.multinomial(len(table), np.full(len(table), 1 / len(table)), _RESAMPLES)
    swaps = []
    for name, version in versions.items():
        after = model.score(version).predictions[_COUNTS].to_numpy()
        drops, f1 = f1_of(*(samples @ before).T) - f1_of(*(samples @ after).T), float(f1_of(*after.sum(axis=0)))
        drop = {"size": float(f1_of(*before.sum(axis=0))) - f1, "interval": np.percentile(drops, [2.5, 97.5]).tolist()}
        swaps.append({"replaced_by": name, "f1": f1, "drop": drop})
    of_model = {"name": model.name, "rows": len(table), "f1": float(f1_of(*before.sum(axis=0))), "entity_swaps": swaps}
    return results | {"model": of_model}


def _entities(table: pd.DataFrame) -> list[tuple[str, str]]:
    """Returns the name, in lower case, and the type of each entity in the table."""
    each = ((words, entity) for words, tags in words_and_tags(table) for entity in entities_of(tags))
    return [(surface(words, entity).casefold(), kind_key(entity.kind)) for words, entity in each]


def _names(train: pd.DataFrame) -> dict[str, str]:
    """Maps each name in the training rows to its commonest entity type."""
    return dict(pd.Series(_entities(train), dtype=object).value_counts().index[::-1])


def _looked_up(words: list[str], tags: list[str], names: dict[str, str]) -> tuple[int, int, int]:
    """Tags the longest known name at each place, and counts the right, predicted and gold entities."""
    predicted, start = set(), 0
    while start < len(words):
        stops = range(min(start + _LONGEST_NAME, len(words)), start, -1)
        stop = next((stop for stop in stops if " ".join(words[start:stop]).casefold() in names), 0)
        predicted |= {Entity(names[" ".join(words[start:stop]).casefold()], start, stop)} if stop else set()
        start = max(stop, start + 1)
    gold = {entity._replace(kind=kind_key(entity.kind)) for entity in entities_of(tags)}
    return len(predicted & gold), len(predicted), len(gold)
