"""Defines metrics, and the scores of predictions that tasks build theirs from."""

import collections
import dataclasses
import itertools
import re
import string
import unicodedata
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import regex
import scipy.sparse

from robust_jax.core import scripts

_QUERY = re.compile(r"(.*?) \{ (.*) \}")
_BINDERS = re.compile(r"^(?:LAMBDA \S+ \. )+")
_VERDICTS = (["yes"], ["no"], ["noanswer"])
_UNSPACED = regex.compile(scripts.UNSPACED, regex.V1)
_TOKEN = re.compile(r"[(),=]|[^\s(),=]+")
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


Predictions: TypeAlias = Mapping[str, np.ndarray]  # the columns that `Task.read` gives

UNIT = "unit"  # a column of predictions, where some rows belong together
LANGUAGES = "languages"  # another, where the rows name a pair such as en-zh
_COUNTS_AT_ONCE = 2**20


@dataclasses.dataclass(frozen=True)
class Metric:
    """Scores some rows' predictions.

    Args:
      name: Its key in `results.json`.
      function: Computes it from any rows, repeated ones too. Without one, it is the mean of the column `name`.
      higher_is_better: Its direction, which selection, the worst group and gaps follow.
      weighted: A quicker `function` for many samples at once, from how often each holds each row: [sample, row].
      reads: The columns that `function` needs, or uses where rows have them.
      breakdowns: Its scores on parts of rows, such as entities: by rule and by name, each with a `count`.
      signature: Names how it is computed on some rows, for comparisons between papers.
      limits: The least and the greatest score that there can be.
    """

    name: str
    function: Callable[[Predictions], float] | None = None
    higher_is_better: bool = True
    weighted: Callable[[Predictions, np.ndarray], np.ndarray] | None = None
    reads: tuple[str, ...] = ("prediction", "target")
    breakdowns: Callable[[Predictions], dict[str, dict[str, dict[str, float]]]] | None = None
    signature: Callable[[Predictions], str] | None = None
    limits: tuple[float, float] = (0, 1)

    @property
    def sign(self) -> int:
        """Returns 1 or -1, by which a score is multiplied so that higher is better."""
        return 1 if self.higher_is_better else -1

    def __call__(self, predictions: Predictions) -> float:
        return float(self.function(predictions) if self.function else predictions[self.name].mean())

    def on_samples(self, predictions: Predictions, counts: np.ndarray) -> np.ndarray:
        """Returns each sample's score, from how often it holds each row: [sample, row]. An empty one's is NaN."""
        sizes = counts.sum(axis=1)
        if self.weighted:
            return np.where(sizes > 0, self.weighted(predictions, counts), np.nan)
        if not self.function:
            return np.asarray(counts @ predictions[self.name].astype(float) / np.where(sizes > 0, sizes, np.nan))
        samples = (np.repeat(np.arange(len(row)), row.astype(int)) for row in counts)
        return np.array([self(rows_of(predictions, rows)) if len(rows) else np.nan for rows in samples])

    def resampled(self, predictions: Predictions, count: int, generator: np.random.Generator) -> np.ndarray:
        """Returns the scores of `count` bootstrap samples: of the rows, or of their units if there is that column."""
        if UNIT in predictions:
            return self._resampled_by_unit(predictions, count, generator)
        size = len(next(iter(predictions.values())))
        draws = (generator.integers(size, size=size) for _ in range(count))
        if self.weighted:
            scores, at_once = [], max(1, _COUNTS_AT_ONCE // size)
            while some := [np.bincount(rows, minlength=size) for rows in itertools.islice(draws, at_once)]:
                scores.append(self.weighted(predictions, np.array(some, float)))
            return np.concatenate(scores)
        if self.function:
            return np.array([self(rows_of(predictions, rows)) for rows in draws])
        # For a mean, only how often each value is drawn matters.
        values, counts = np.unique(predictions[self.name].astype(float), return_counts=True)
        return np.asarray(generator.multinomial(size, counts / size, count) @ values / size)

    def _resampled_by_unit(self, predictions: Predictions, count: int, generator: np.random.Generator) -> np.ndarray:
        units = pd.factorize(predictions[UNIT])[0]
        size = units.max() + 1
        if not self.function:  # for a mean, only each unit's total and size matter
            pairs = np.stack([np.bincount(units, predictions[self.name].astype(float)), np.bincount(units)], axis=1)
            pairs, counts = np.unique(pairs, axis=0, return_counts=True)
            return np.asarray(np.divide(*(generator.multinomial(size, counts / size, count) @ pairs).T))
        pieces = np.array_split(np.arange(count), min(count, -(-count * len(units) // _COUNTS_AT_ONCE)))
        draws = (generator.multinomial(size, np.full(size, 1 / size), len(piece)) for piece in pieces)
        return np.concatenate([self.on_samples(predictions, counts[:, units].astype(float)) for counts in draws])


def from_sums(name: str, reads: tuple[str, ...], score: Callable[..., np.ndarray], **others: Any) -> Metric:
    """Returns a metric that is a function of some columns' sums."""

    def weighted(rows: Predictions, counts: np.ndarray) -> np.ndarray:
        return np.asarray(score(*(counts @ rows[column].astype(float) for column in reads)))

    return Metric(name, unweighted(weighted), weighted=weighted, reads=reads, **others)


def unweighted(weighted: Callable[[Predictions, np.ndarray], np.ndarray]) -> Callable[[Predictions], float]:
    return lambda rows: float(weighted(rows, np.ones((1, len(next(iter(rows.values()))))))[0])


def f1_of(right: np.ndarray, predicted: np.ndarray, gold: np.ndarray) -> np.ndarray:
    return np.asarray(2 * right / np.maximum(predicted + gold, 1))


def macro_f1(predictions: Predictions, counts: np.ndarray) -> np.ndarray:
    """Returns each sample's mean F1, over the classes that it has as a target or as a prediction."""
    classes, names = pd.factorize(np.concatenate([predictions["prediction"], predictions["target"]]))
    predicted, true = np.split(classes, 2)

    def totals(of_rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        if len(counts) == 1:
            return np.bincount(of_rows, counts[0] * weights, len(names))[None]
        members = scipy.sparse.csr_array((weights, (np.arange(len(true)), of_rows)), (len(true), len(names)))
        return np.asarray(counts @ members)

    ones = np.ones(len(true))
    right, both = totals(true, ones * (predicted == true)), totals(true, ones) + totals(predicted, ones)
    return np.asarray((2 * right / np.maximum(both, 1)).sum(axis=1) / np.maximum((both > 0).sum(axis=1), 1))


ACCURACY = Metric("accuracy")
MACRO_F1 = Metric("macro_f1", unweighted(macro_f1), weighted=macro_f1)
EXACT_MATCH = Metric("exact_match")


def rows_of(predictions: Predictions, rows: np.ndarray) -> Predictions:
    return {name: values[rows] for name, values in predictions.items()}


def order_free_match(prediction: str, target: str) -> bool:
    """Returns whether two logical forms or queries differ only in the order of their clauses and roles."""
    return prediction == target or _clauses(prediction) == _clauses(target)


def _clauses(form: str) -> tuple[str, set[str]]:
    if query := _QUERY.fullmatch(form):
        return query[1], set(query[2].split(" . "))
    body = _BINDERS.sub("", form)
    return form.removesuffix(body), set(map(_with_sorted_roles, re.split(" ; | AND ", body)))


def _with_sorted_roles(term: str) -> str:
    """Sorts the arguments that name their role, as in `eat ( theme = cake , agent = cat )`, at every depth."""
    if "=" not in term:
        return term
    open_lists: list[list[list[str]]] = [[[]]]  # for each open bracket, its arguments' tokens
    for token in _TOKEN.findall(term):
        if token == "(":
            open_lists.append([[]])
        elif token == "," and len(open_lists) > 1:
            open_lists[-1].append([])
        elif token == ")" and len(open_lists) > 1:
            arguments = open_lists.pop()
            arguments = sorted(arguments) if all("=" in one for one in arguments) else arguments
            open_lists[-1][-1].append(f"( {' , '.join(map(' '.join, arguments))} )")
        else:
            open_lists[-1][-1].append(token)
    return " ".join(open_lists[0][0]) if len(open_lists) == 1 else term


def answer_scores(prediction: str, answers: list[str], yes_no: bool = False) -> tuple[bool, float]:
    """Returns SQuAD's exact match and F1, against the best of the answers. With none, the right answer is empty.

    With `yes_no` it is HotpotQA's, which gives no partial credit where either side is yes, no or noanswer.
    """
    words = _answer_words(prediction)
    golds = [gold for gold in map(_answer_words, answers) if gold] or [[]]
    if yes_no:
        golds = [gold for gold in golds if gold == words or not (gold in _VERDICTS or words in _VERDICTS)]
        if not golds:
            return False, 0.0
    shared = [(collections.Counter(words) & collections.Counter(gold)).total() for gold in golds]
    f1 = max(
        2 * n / (len(words) + len(gold)) if n else float(words == gold) for n, gold in zip(shared, golds, strict=True)
    )
    return words in golds, f1


def answer_overlap(prediction: str, answers: list[str], yes_no: bool = False) -> tuple[float, float]:
    """Returns the precision and the recall behind the F1 of `answer_scores`."""
    best = max(answers or [""], key=lambda answer: answer_scores(prediction, [answer], yes_no)[1])
    sizes, f1 = [len(_answer_words(text)) for text in (prediction, best)], answer_scores(prediction, [best], yes_no)[1]
    return (f1 * sum(sizes) / 2 / sizes[0], f1 * sum(sizes) / 2 / sizes[1]) if all(sizes) else (f1, f1)


def _answer_words(text: str) -> list[str]:
    """Returns SQuAD's words. In a script without spaces each character is one, as MLQA scores Chinese."""
    if not text.isascii() and _UNSPACED.search(text):
        text = "".join(letter for letter in text if not unicodedata.category(letter).startswith("P"))
        text = _UNSPACED.sub(r" \g<0> ", text)
    return re.sub(r"\b(a|an|the)\b", " ", text.lower().translate(_NO_PUNCTUATION)).split()


def pearson(x: np.ndarray, y: np.ndarray) -> float:
    """Returns Pearson's correlation, or 0 where either side is constant, as in a group of one."""
    return float(np.corrcoef(x, y)[0, 1]) if np.ptp(x) and np.ptp(y) else 0.0


def weighted_pearson(predictions: Predictions, counts: np.ndarray) -> np.ndarray:
    x, y = (values - values.mean() for values in (predictions[name].astype(float) for name in ("prediction", "target")))
    means = counts @ np.stack([x, y, x * x, y * y, x * y], axis=1) / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    mean_x, mean_y, xx, yy, xy = means.T
    variances = (xx - mean_x**2) * (yy - mean_y**2)
    return np.asarray((xy - mean_x * mean_y) / np.sqrt(np.where(variances > 1e-12 * xx * yy, variances, np.inf)))


def spearman(x: np.ndarray, y: np.ndarray) -> float:
    return pearson(pd.Series(x).rank().to_numpy(), pd.Series(y).rank().to_numpy())


def mean_and_error(values: list[float]) -> tuple[float, float | None]:
    """Returns the mean and its standard error, which is None for one value."""
    error = float(np.std(values, ddof=1) / np.sqrt(len(values))) if len(values) > 1 else None
    return float(np.mean(values)), error
