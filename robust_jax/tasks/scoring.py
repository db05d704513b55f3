"""Computes a split's scores: overall, by group, and as the benchmarks whose columns it has define them."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from robust_jax.compositional import unseen_structures
from robust_jax.compositional.unseen_structures import UnseenStructures
from robust_jax.datasets import units
from robust_jax.datasets.assembled import IDENTITIES
from robust_jax.datasets.dataset import Dataset, pair_numbers
from robust_jax.datasets.grouping import Grouping
from robust_jax.readers.preferences import LONGER
from robust_jax.tasks import intervals
from robust_jax.tasks.identities import identity_aucs, mentions_of
from robust_jax.tasks.metrics import ACCURACY, LANGUAGES, LONGER_WINS, MACRO_F1, UNIT, Metric, Predictions, rows_of

Members = Mapping[str, np.ndarray]  # each group's rows; groups may overlap

PERIOD = "period"  # the breakdown by time
_MOST_RESAMPLED_GROUPS = 200
MANY_GROUPS = 20  # from here on the worst group is mostly noise, and the 10th percentile is given too
_OFFICIAL = ("exact_match", "f1", "support_f1", "support_exact_match", "joint_f1")  # of some benchmarks
_DERIVED = ("", "worst_group_", "percentile_10_", "all_variants_", "train_weighted_")


class Scorer:
    """Scores predictions on one table. The first of `metrics` is the headline.

    `groupings` are by rule; the one called `group` gives the worst group. With its groups' `train_shares`, their
    scores are also averaged in those proportions, as Sagawa et al. (2020) report them.
    """

    def __init__(
        self,
        metrics: Sequence[Metric],
        table: pd.DataFrame,
        groupings: Mapping[str, Grouping],
        train_shares: Mapping[str, float] | None = None,
    ) -> None:
        self._train_shares = train_shares or {}
        self._metrics, self._headline, self._table, self._rules = metrics, metrics[0], table, groupings
        self._own, rule = _own_groupings(table, metrics[0] is ACCURACY), groupings.get("group")
        self._group_names = rule.names(table) if rule else None
        if rule and self._own and self._group_names is not None:  # the one that yields becomes a breakdown
            if _is_benchmark(table, rule.rule):
                self._own[rule.rule], self._group_names = _members(self._group_names), None
            else:
                self._own["identities"] = self._own.pop("group")

    @property
    def selectable(self) -> list[str]:
        """Returns the names of the scores that can pick a checkpoint."""
        worst = [f"worst_group_{self._headline.name}"] if self._groups else []
        return [*(metric.name for metric in self._metrics if metric is not LONGER_WINS), *worst]

    @property
    def group_sizes(self) -> list[int]:
        return [len(rows) for rows in self._groups.values()]

    def summary(self, predictions: pd.DataFrame) -> dict[str, float]:
        columns = self._columns(predictions)
        return self._summary(columns, self._by_group(columns, self._groups))

    def scores(self, predictions: pd.DataFrame, truncated: int = 0) -> dict[str, Any]:
        """Returns the split's entry in `results.json`."""
        columns = self._columns(predictions)
        signatures = {metric.name: metric.signature(columns) for metric in self._metrics if metric.signature}
        groups = self._by_group(columns, self._groups)
        by_rule = self._breakdowns
        breakdowns = {rule: self._by_group(columns, members) for rule, members in by_rule.items()}
        for name, rows in by_rule.get(PERIOD, {}).items() if MACRO_F1 in self._metrics else ():
            breakdowns[PERIOD][name]["commonest_share"] = float(
                pd.Series(columns["target"][rows]).value_counts().max() / len(rows)
            )
        breakdowns |= self._headline.breakdowns(columns) if self._headline.breakdowns else {}
        return {
            "count": len(predictions),
            **self._summary(columns, groups),
            "groups": groups,
            **({"breakdowns": breakdowns} if breakdowns else {}),
            **identity_aucs(self._table, predictions),
            "bootstrap": self._intervals({**columns, **self._units}, by_rule),
            **self._commonest(predictions),
            **({"signatures": signatures} if signatures else {}),
            **({"truncated": truncated} if truncated else {}),
        }

    def rows(self, predictions: pd.DataFrame) -> pd.DataFrame:
        """Returns the lines of `predictions/<split>.jsonl`, without a score that only says if the target matched."""
        matches = predictions["prediction"] == predictions["target"]
        scores = predictions.filter(["accuracy", "exact_match"])
        plain = [name for name in scores if scores[name].eq(matches).all()]
        rows = predictions.drop(columns=plain).round(6)
        rows.insert(0, "id", self._table.get("id", self._table.index))
        rows = rows.assign(**self._units, **self._languages)
        rows["group"] = self._group_names
        for name, members in self._own.get("group", {}).items():
            rows.loc[members, "group"] = [f"{other}; {name}" if other else name for other in rows["group"][members]]
        if "source" in self._table and "text" not in self._table:
            rows["source"] = self._table["source"]
        return rows

    @functools.cached_property
    def _groups(self) -> Members:
        return self._own.get("group", {}) if self._group_names is None else _members(self._group_names)

    @functools.cached_property
    def _units(self) -> Predictions:
        numbers = self._table.get(units.COLUMN)
        return {UNIT: numbers.to_numpy()} if numbers is not None and numbers.duplicated().any() else {}

    @functools.cached_property
    def _languages(self) -> Predictions:
        is_read = LANGUAGES in self._table and any(LANGUAGES in metric.reads for metric in self._metrics)
        return {LANGUAGES: self._table[LANGUAGES].to_numpy()} if is_read else {}

    def _columns(self, predictions: pd.DataFrame) -> Predictions:
        return {**{str(name): values.to_numpy() for name, values in predictions.items()}, **self._languages}

    @functools.cached_property
    def _breakdowns(self) -> dict[str, Members]:
        names = {rule: grouping.names(self._table) for rule, grouping in self._rules.items()}
        is_grouped_so = any(grouping.rule == LONGER for grouping in self._rules.values())
        if LONGER_WINS in self._metrics and LONGER in self._table and not is_grouped_so:
            names[LONGER] = self._table[LONGER]
        by_rule = {rule: _members(groups) for rule, groups in names.items() if groups is not None} | self._own
        if isinstance(unseen := self._rules.get(unseen_structures.RULE), UnseenStructures):
            by_rule |= {unseen_structures.EACH: rows} if (rows := unseen.rows_by_structure(self._table)) else {}
        return {rule: members for rule, members in by_rule.items() if rule != "group"}

    def _each_metric(self, columns: Predictions) -> dict[str, float]:
        return {metric.name: metric(columns) for metric in self._metrics}

    def _by_group(self, columns: Predictions, groups: Members) -> dict[str, dict[str, float]]:
        return {
            name: {"count": len(rows), **self._each_metric(rows_of(columns, rows))} for name, rows in groups.items()
        }

    def _summary(self, columns: Predictions, groups: Mapping[str, Mapping[str, float]]) -> dict[str, float]:
        name, sign, table = self._headline.name, self._headline.sign, self._table
        scores = self._each_metric(self._counted(columns))
        official = [other for other in _OFFICIAL if other in columns and other not in scores]
        scores |= {other: float(columns[other].mean()) for other in official}
        if "variant_of" in table:
            scores |= {f"all_variants_{metric}": score for metric, score in self._each_metric(columns).items()}
        if "pair_id" in table and name in columns and self._headline.higher_is_better:
            right = pd.Series(columns[name] == 1).groupby(pair_numbers(table))
            if right.size().max() > 1:
                scores["consistency"] = float(right.all()[right.size() > 1].mean())
        if signed_scores := [sign * group[name] for group in groups.values()]:
            scores[f"worst_group_{name}"] = sign * min(signed_scores)
            if len(signed_scores) >= MANY_GROUPS or "reviewer" in table:
                scores[f"percentile_10_{name}"] = sign * float(np.percentile(signed_scores, 10))
        if len(self._train_shares) > 1 and not self._headline.function and self._train_shares.keys() <= groups.keys():
            scores[f"train_weighted_{name}"] = sum(share * groups[g][name] for g, share in self._train_shares.items())
        return scores

    def _intervals(self, columns: Predictions, breakdowns: Mapping[str, Members]) -> dict[str, Any]:
        """Returns 95% intervals: of the headline metric, of every metric, and of the headline in each group."""
        metric, generator, counted = self._headline, np.random.default_rng(0), self._counted(columns)
        whole = {one.name: intervals.estimate(one, counted, generator) for one in self._metrics}
        needed = columns if metric.function else {name: columns[name] for name in (metric.name, *self._units)}

        def of_groups(groups: Members) -> dict[str, intervals.Estimate]:
            if metric.function and len(groups) > _MOST_RESAMPLED_GROUPS:
                return {}
            return {name: intervals.estimate(metric, rows_of(needed, rows), generator) for name, rows in groups.items()}

        def bounds(estimates: Mapping[str, intervals.Estimate]) -> dict[str, list[float] | None]:
            return {name: one.interval() for name, one in estimates.items()}

        groups, own = of_groups(self._groups), whole[metric.name]
        result: dict[str, Any] = {"metric": metric.name, "interval": own.interval(), "standard_error": own.error}
        result |= {"intervals": bounds(whole), "groups": bounds(groups)}
        if breakdowns:
            result["breakdowns"] = {rule: bounds(of_groups(members)) for rule, members in breakdowns.items()}
        if groups:
            result["worst_group_interval"] = intervals.of_worst(list(groups.values()), metric.sign)
        return result

    def _commonest(self, predictions: pd.DataFrame) -> dict[str, Any]:
        """Returns the split's commonest label with its share, where the task has classes and the rows have several."""
        shares = predictions["target"].value_counts(normalize=True) if MACRO_F1 in self._metrics else pd.Series()
        return {"commonest": {"label": str(shares.index[0]), "share": float(shares.iloc[0])}} if len(shares) > 1 else {}

    def _counted(self, columns: Predictions) -> Predictions:
        """Returns the rows that count. Adversarial SQuAD counts each question once, by its worst variant."""
        if "variant_of" not in self._table or self._headline.name not in columns:
            return columns
        signed_scores = pd.Series(self._headline.sign * columns[self._headline.name].astype(float))
        return rows_of(columns, signed_scores.groupby(self._table["variant_of"].to_numpy()).idxmin().to_numpy())


def groupings_of(dataset: Dataset, fitted_on: pd.DataFrame) -> dict[str, Grouping]:
    rules = {"group": dataset.groups, **{rule: rule for rule in dataset.breakdowns}, PERIOD: dataset.periods}
    groupings = {name: Grouping(rule, fitted_on) for name, rule in rules.items() if rule}
    if dataset.schema.writes_symbols and "train" in dataset.splits:
        groupings[unseen_structures.RULE] = UnseenStructures(dataset.splits["train"])
    return groupings


def described(metrics: Sequence[Metric], splits: Iterable[Mapping[str, Any]] = ()) -> dict[str, Any]:
    """Describes the metrics for `results.json`, so that a report needs no task to rank scores."""
    lower = [prefix + metric.name for metric in metrics if not metric.higher_is_better for prefix in _DERIVED]
    each = [split["signatures"] for split in splits if "signatures" in split]
    signatures = {name: "; ".join(dict.fromkeys(one[name] for one in each)) for name in each[0]} if each else {}
    others = {"lower_is_better": lower, "signatures": signatures}
    return {"metrics": [metric.name for metric in metrics], **{key: one for key, one in others.items() if one}}


def sign_of(score: str, results: Mapping[str, Any]) -> int:
    """Returns the `Metric.sign` of a score named `metric` or `split/metric`, from what `described` gave."""
    return -1 if score.rpartition("/")[2] in results.get("lower_is_better", ()) else 1


def gap(metric: Metric, inside_name: str, inside: Mapping[str, Any], outside: Mapping[str, Any]) -> dict[str, Any]:
    """Returns how much worse a split scores than the one in distribution, with a 95% interval if both have one."""
    better, worse = ((one[metric.name], one["bootstrap"]["interval"]) for one in (inside, outside)[:: metric.sign])
    interval = intervals.of_difference(*better, *worse) if better[1] and worse[1] else None
    return {"to": inside_name, "size": better[0] - worse[0], "interval": interval}


def _members(names: pd.Series) -> Members:
    return {str(name): np.asarray(rows) for name, rows in sorted(names.groupby(names.to_numpy()).indices.items())}


def _is_benchmark(table: pd.DataFrame, rule: str) -> bool:
    """Returns whether the table's own groups are the published ones. CivilComments by `identity_any` has others."""
    return {"heuristic", "subcase"} <= {*table} or ({*IDENTITIES} <= {*table} and "identity_any" not in rule)


def _own_groupings(table: pd.DataFrame, has_classes: bool) -> dict[str, Members]:
    """Returns HANS's groups by label and heuristic, or CivilComments' by label and identity, under the key `group`."""
    if {"label", "heuristic", "subcase"} <= {*table}:
        return {
            "group": _members(table["label"].astype("str") + " / " + table["heuristic"]),
            "subcase": _members(table["subcase"]),
        }
    if {"label", "identities"} <= {*table}:
        mentions = mentions_of(table)
        names = table["label"].astype("str").to_numpy()[mentions.index] + " / " + mentions if has_classes else mentions
        return {"group": {name: mentions.index[rows].to_numpy() for name, rows in _members(names).items()}}
    return {}
