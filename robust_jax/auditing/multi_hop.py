"""Tests whether a reader connects several paragraphs, as multi-hop questions mean it to."""

import json
from typing import Any

import numpy as np
import pandas as pd

from robust_jax.auditing import estimates
from robust_jax.evaluation.predictor import Predictor
from robust_jax.readers import facts
from robust_jax.tasks import supporting_facts

_CLOSE, _CLOSE_IF_INSIDE = 0.8, 0.6  # the F1 above which an answer counts as right (Tang et al. 2021)


def probes(model: Predictor, table: pd.DataFrame, before: pd.DataFrame) -> dict[str, Any]:
    """Scores a reader on parts of its passages. `before` holds its predictions on the whole passages."""
    parts = list(facts.parts_of(table))
    if not len(rows := np.flatnonzero([len(own.gold_paragraphs) > 1 for own in parts])):
        return {}
    table, before = (one.iloc[rows].reset_index(drop=True) for one in (table, before))
    parts = [parts[row] for row in rows]
    results = {"rows": len(table), "f1": estimates.share(before["f1"].to_numpy())}
    alone = _read(model, table, parts, [list(np.arange(len(own.paragraphs))[:, None]) for own in parts])
    results["single_paragraph_f1"] = estimates.share(_surest(alone)["f1"].to_numpy())
    results |= _disconnected(model, table, parts, before)
    return results | (_sub_questions(model, table, before) if "sub_questions" in table else {})


def most_probes(table: pd.DataFrame) -> int:
    """Returns a bound on the passages that `probes` has the model read."""
    steps = table.get("sub_questions", pd.Series()).fillna("").map(lambda cell: len(json.loads(cell or "[]")))
    return sum(len(own.paragraphs) + 2 for own in facts.parts_of(table)) + int(steps.sum())


def _read(
    model: Predictor, table: pd.DataFrame, parts: list[facts.Parts], kept: list[list[np.ndarray]]
) -> pd.DataFrame:
    """Predicts each row from each subset of its paragraphs in `kept`.

    The column `origin` gives the row, and `has` the numbers of the facts that the subset keeps.
    """
    records: Any = table.to_dict("records")
    each = [(row, *facts.only(records[row], parts[row], one)) for row, own in enumerate(kept) for one in own]
    origins, copies, numbers = zip(*each, strict=True)
    scored = model.score(pd.DataFrame(copies))
    return scored.predictions.assign(origin=origins, has=pd.Series(numbers), margin=scored.margins())


def _surest(predictions: pd.DataFrame) -> pd.DataFrame:
    return predictions.loc[predictions.groupby("origin")["margin"].idxmax()]


def _disconnected(
    model: Predictor, table: pd.DataFrame, parts: list[facts.Parts], before: pd.DataFrame
) -> dict[str, Any]:
    """Scores two copies of each row that each lack half of its gold paragraphs (DiRe, Trivedi et al. 2020)."""
    kept = [
        [np.setdiff1d(np.arange(len(own.paragraphs)), half) for half in np.array_split(own.gold_paragraphs, 2)]
        for own in parts
    ]
    copies = _read(model, table, parts, kept)
    reached = np.minimum(_surest(copies)["f1"].to_numpy(), before["f1"].to_numpy())
    results = {"disconnected_f1": reached, "connected_f1": before["f1"].to_numpy() - reached}
    if "supporting" in copies:
        chosen = [has[json.loads(own)] for has, own in zip(copies["has"], copies["supporting"], strict=True)]
        unions = map(np.union1d, chosen[::2], chosen[1::2])
        each = (supporting_facts.overlap(union, own.supporting) for union, own in zip(unions, parts, strict=True))
        results["support_f1"] = before["support_f1"].to_numpy()
        results["disconnected_support_f1"] = np.minimum([supporting_facts.f1(*x) for x in each], results["support_f1"])
    return {name: estimates.share(values) for name, values in results.items()}


def _sub_questions(model: Predictor, table: pd.DataFrame, before: pd.DataFrame) -> dict[str, Any]:
    """Returns the share of rightly answered questions that have a sub-question which the model gets wrong."""
    steps = [
        table.loc[row].to_dict()
        | {"origin": row, "text": question, "label": answer, "answers": json.dumps([answer]), "answer_start": -1}
        for row in np.flatnonzero(_are_close(before))
        for question, answer in json.loads(table["sub_questions"].fillna("")[row] or "[]")
    ]
    if not steps:
        return {"answered_with_steps": 0}
    asked = pd.DataFrame(steps)
    fails = ~pd.Series(_are_close(model.score(asked).predictions)).groupby(asked["origin"]).all()
    return {"answered_with_steps": len(fails), "sub_question_failures": estimates.share(fails.to_numpy(float))}


def _are_close(predictions: pd.DataFrame) -> np.ndarray:
    pairs = zip(predictions["prediction"].str.casefold(), predictions["target"].str.casefold(), strict=True)
    inside = np.array([one in other or other in one for one, other in pairs])
    return np.asarray(predictions["f1"] > np.where(inside, _CLOSE_IF_INSIDE, _CLOSE))
