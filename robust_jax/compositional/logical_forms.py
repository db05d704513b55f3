"""Defines semantic parsing: seq2seq to conjunctions, scored up to their order and their variables' numbers."""

import collections
import re
from collections.abc import Set

import pandas as pd

from robust_jax.input_pipeline.encoded import Encoded
from robust_jax.readers.settings import Columns, ReadSettings
from robust_jax.tasks.base import Place, Results
from robust_jax.tasks.generation import Seq2SeqSchema
from robust_jax.tasks.metrics import EXACT_MATCH, Metric, order_free_match
from robust_jax.tasks.seq2seq import AroundSeq2Seq

_VARIABLE = re.compile(r"(?<!\S)(?:x _ )?(\d+)(?= [,)])")

_Conjuncts = set[tuple[str, tuple[str, ...]]]  # each one's text without its variables, and those
_Colours = dict[str, int]


def reformatted_match(prediction: str, target: str) -> bool:
    """Returns SLOG's match (Li et al. 2023). Its sort sees the old numbers, so equivalent forms can fail to match."""
    return _reformatted(prediction) == _reformatted(target)


def semantic_match(prediction: str, target: str) -> bool:
    """Returns ReCOGS's match (Wu et al. 2023): whether renaming variables one to one makes the conjunct sets equal.

    In a notation without variables, it is whether the forms are equal up to order.
    """
    if order_free_match(" ".join(prediction.split()), " ".join(target.split())):
        return True
    forms = _conjuncts(prediction), _conjuncts(target)
    colours = [{variable: 0 for _, variables in form for variable in variables} for form in forms]
    pending = [colours] if len(forms[0]) == len(forms[1]) else []
    while pending:
        ours, theirs = map(_refined, forms, pending.pop())
        if _coloured(forms[0], ours) != _coloured(forms[1], theirs):
            continue
        sizes = collections.Counter(ours.values())
        if (tied := next((variable for variable in ours if sizes[ours[variable]] > 1), None)) is None:
            return len(ours) == len(theirs)
        apart = hash((ours[tied], "apart"))
        pending += [[ours | {tied: apart}, theirs | {other: apart}] for other in theirs if theirs[other] == ours[tied]]
    return False


def _reformatted(form: str) -> str:
    *definites, rest = " ".join(token for token in form.split() if token not in ("x", "_")).split(" ; ")
    numbers: dict[str, int] = {}
    ordered = " ; ".join([*sorted(definites), " AND ".join(sorted(rest.split(" AND ")))])
    return _VARIABLE.sub(lambda found: str(numbers.setdefault(found[1], len(numbers))), ordered)


def _conjuncts(form: str) -> _Conjuncts:
    texts = re.split(" ; | AND ", " ".join(form.split()))
    return {(_VARIABLE.sub("\n", text), tuple(_VARIABLE.findall(text))) for text in texts}


def _coloured(form: _Conjuncts, colours: _Colours) -> list[tuple[str, list[int]]]:
    return sorted((text, [colours[variable] for variable in variables]) for text, variables in form)


def _refined(form: _Conjuncts, colours: _Colours) -> _Colours:
    """Tells variables apart by their conjuncts, then by those of their neighbours, and so on."""
    while True:
        around = collections.defaultdict(list)
        for text, variables in form:
            for place, variable in enumerate(variables):
                around[variable].append((text, place, *map(colours.get, variables)))
        finer = {variable: hash(tuple(sorted(own))) for variable, own in around.items()}
        if len({*finer.values()}) == len({*colours.values()}):
            return finer
        colours = finer


class LogicalFormSchema(Seq2SeqSchema):
    name = "semantic_parsing"

    def recognises(self, present: Set[str], columns: Columns) -> bool:
        return False


class SemanticParsing(AroundSeq2Seq):
    schema = LogicalFormSchema()
    metrics = (Metric("semantic_match"), EXACT_MATCH, Metric("reformatted_match"))

    def read(self, table: pd.DataFrame, inputs: Encoded, results: Results) -> pd.DataFrame:
        return _with_matches(self.inner.read(table, inputs, results))

    @classmethod
    def score_given(cls, table: pd.DataFrame, given: pd.Series, settings: ReadSettings, place: Place) -> pd.DataFrame:
        return _with_matches(super().score_given(table, given, settings, place))


def _with_matches(rows: pd.DataFrame) -> pd.DataFrame:
    pairs = list(zip(rows["prediction"], rows["target"], strict=True))
    return rows.drop(columns="order_free_match").assign(
        semantic_match=[semantic_match(*pair) for pair in pairs],
        reformatted_match=[reformatted_match(*pair) for pair in pairs],
    )
