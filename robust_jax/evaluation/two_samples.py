"""Tests whether two sets of rows come from one distribution, by their texts or by a model's scores on them."""

import html
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from robust_jax.core.capabilities import Capability
from robust_jax.core.scripts import with_spaces
from robust_jax.datasets import units
from robust_jax.evaluation.predictor import Scores
from robust_jax.readers.schema import TaskSchema
from robust_jax.shortcuts import ngrams

MOST_TEXTS = 4000  # of each side; more would only find shifts that are too small to matter

_FEWEST_TEXTS = 6
_MOST_CLASSES = 10
_MOST_CHARACTERS = 4000


class Separation(NamedTuple):
    p_value: float
    auroc: float  # of a classifier that tells the sides apart, on texts that it was not fitted on


def independent(table: pd.DataFrame, schema: TaskSchema) -> np.ndarray:
    """Returns the places of one random row of each unit, in a random order, since the tests count rows as draws."""
    order = np.random.default_rng(0).permutation(len(table))
    return order[~pd.Series(units.of(table, schema)[order]).duplicated().to_numpy()]


def as_typed(text: str) -> list[str]:
    """Splits a text into its words and marks, with their case, and with any space that comes before a mark."""
    return re.findall(r"\w+|\s?[^\w\s]|\s{2,}|[\n\t]", with_spaces(text[:_MOST_CHARACTERS]))


def as_words(text: str) -> list[str]:
    """Returns a text's words, whatever its case, markup, punctuation and spacing."""
    plain = unicodedata.normalize("NFKC", html.unescape(re.sub(r"</?[a-zA-Z][^<>]{0,200}>", " ", text)))
    return ngrams.words(re.sub(r"(?i) (?=n['\u2019]t\b)|(?<=\bcan) (?=not\b)|\s?['\u2019](?=\w)", "", plain))[
        : _MOST_CHARACTERS // 5
    ]


def of_texts(first: Sequence[str], second: Sequence[str], split: Callable[[str], list[str]]) -> Separation:
    """Fits a classifier on half of the texts, and ranks the other half by it (Rabanser et al. 2019), both ways.

    Each side must be in a random order.
    """
    from sklearn.feature_extraction.text import TfidfVectorizer  # slow to import
    from sklearn.linear_model import LogisticRegression

    first, second = list(first[:MOST_TEXTS]), list(second[:MOST_TEXTS])
    if min(len(first), len(second)) < _FEWEST_TEXTS:
        return Separation(1.0, 0.5)
    tokens = [[*own, f" length {len(own).bit_length()}"] for own in map(split, (*first, *second))]
    features = TfidfVectorizer(analyzer=list, binary=True).fit_transform(tokens)  # it does not see the sides
    is_second, p_values, areas = np.arange(len(tokens)) >= len(first), [], []
    for half in (np.arange(len(tokens)) % 2 == parity for parity in (0, 1)):
        classifier = LogisticRegression(C=10, class_weight="balanced", tol=1e-3).fit(features[half], is_second[half])
        margins, sides = classifier.decision_function(features[~half]), is_second[~half]
        test = scipy.stats.mannwhitneyu(margins[sides], margins[~sides], alternative="greater")
        p_values.append(test.pvalue)
        areas.append(test.statistic / (sides.sum() * (~sides).sum()))
    return Separation(corrected(p_values), float(np.mean(areas)))


def of_scores(first: pd.DataFrame, second: pd.DataFrame) -> float:
    """Returns the p-value that two tables of `outputs` are alike."""
    p_values = []
    for name in first.columns.intersection(second.columns):
        if name != "prediction":
            p_values.append(scipy.stats.ks_2samp(first[name], second[name], method="asymp").pvalue)
            continue
        for label in pd.concat([first[name], second[name]]).value_counts().index[:_MOST_CLASSES]:
            counts = [[(side[name] == label).sum(), (side[name] != label).sum()] for side in (first, second)]
            p_values.append(scipy.stats.fisher_exact(counts).pvalue)
    return corrected(p_values)


def outputs(scored: Scores, schema: TaskSchema) -> pd.DataFrame:
    """Returns what a shift would show in: each row's confidence, its class or number, and each class's probability."""
    table, logits = scored.predictions.filter(["confidence"]), scored.logits
    has_classes = schema.can(Capability.LABEL_SET)
    if has_classes and logits is not None and logits.shape[-1] <= _MOST_CLASSES:
        log_shares = scipy.special.log_softmax(logits[:, 0].astype(float), axis=1)
        return table.join(pd.DataFrame(log_shares[:, int(log_shares.shape[1] == 2) :]).add_prefix("class "))
    predictions = scored.predictions["prediction"]
    return (
        table.assign(prediction=predictions)
        if has_classes
        else table.join(predictions.to_frame("number").select_dtypes("number"))
    )


def in_words(p_value: float) -> str:
    return f"p = {p_value:.2g}" if p_value > 1e-9 else "p < 1e-9"


def corrected(p_values: Sequence[float]) -> float:
    """Returns Bonferroni's p-value for the claim that any of these tests has found something."""
    return float(min(1.0, len(p_values) * np.nanmin([*p_values, 1.0]))) if len(p_values) else 1.0
