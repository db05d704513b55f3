"""Scores of predictions. All are fractions."""

import re

import numpy as np

_QUERY = re.compile(r"(.*?) \{ (.*) \}")


def order_free_match(prediction: str, target: str) -> bool:
    """Whether two logical forms or queries have the same set of clauses. More lenient than any official score."""
    return prediction == target or _clauses(prediction) == _clauses(target)


def _clauses(form: str) -> tuple[str, set[str]]:
    if query := _QUERY.fullmatch(form):
        return query[1], set(query[2].split(" . "))
    return "", set(re.split(" ; | AND ", form))


def mean_and_error(values: list[float]) -> tuple[float, float | None]:
    """The mean and its standard error, which one value does not have."""
    error = float(np.std(values, ddof=1) / np.sqrt(len(values))) if len(values) > 1 else None
    return float(np.mean(values)), error
