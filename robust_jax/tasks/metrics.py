"""Scores of predictions. All are fractions."""

import collections
import re
import string

import numpy as np
import pandas as pd

_QUERY = re.compile(r"(.*?) \{ (.*) \}")
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def order_free_match(prediction: str, target: str) -> bool:
    """Whether two logical forms or queries have the same set of clauses. More lenient than any official score."""
    return prediction == target or _clauses(prediction) == _clauses(target)


def _clauses(form: str) -> tuple[str, set[str]]:
    if query := _QUERY.fullmatch(form):
        return query[1], set(query[2].split(" . "))
    return "", set(re.split(" ; | AND ", form))


def answer_scores(prediction: str, answers: list[str]) -> tuple[bool, float]:
    """SQuAD's exact match and F1, against the best of the answers. With none, the right answer is empty."""
    words = _answer_words(prediction)
    golds = [gold for gold in map(_answer_words, answers) if gold] or [[]]
    shared = [(collections.Counter(words) & collections.Counter(gold)).total() for gold in golds]
    f1 = max(
        2 * n / (len(words) + len(gold)) if n else float(words == gold) for n, gold in zip(shared, golds, strict=True)
    )
    return words in golds, f1


def _answer_words(text: str) -> list[str]:
    return re.sub(r"\b(a|an|the)\b", " ", text.lower().translate(_NO_PUNCTUATION)).split()


def pearson(x: np.ndarray, y: np.ndarray) -> float:
    """0 where either side is constant, as in a group of one."""
    return float(np.corrcoef(x, y)[0, 1]) if np.ptp(x) and np.ptp(y) else 0.0


def spearman(x: np.ndarray, y: np.ndarray) -> float:
    return pearson(pd.Series(x).rank().to_numpy(), pd.Series(y).rank().to_numpy())


def mean_and_error(values: list[float]) -> tuple[float, float | None]:
    """The mean and its standard error, which one value does not have."""
    error = float(np.std(values, ddof=1) / np.sqrt(len(values))) if len(values) > 1 else None
    return float(np.mean(values)), error
