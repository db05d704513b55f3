"""Reads finished runs, and applies a selection rule to pick one of a method's settings."""

import collections
import dataclasses
import functools
import statistics
from typing import Any

from robust_jax.config import migrations
from robust_jax.core import storage
from robust_jax.core.storage import Path
from robust_jax.experiment import integrity, run
from robust_jax.sweeps.manifest import Benchmark, Trial
from robust_jax.sweeps.selection import Rule, goes_by_groups
from robust_jax.tasks import scoring


@dataclasses.dataclass(frozen=True)
class Run:
    trial: Trial
    folder: Path

    @functools.cached_property
    def results(self) -> dict[str, Any]:
        return migrations.results_record(storage.read_record(self.folder / run.RESULTS))

    @functools.cached_property
    def log(self) -> list[dict[str, Any]]:
        integrity.check(self.folder, ("metrics.jsonl",))
        return list(storage.read_lines(self.folder / "metrics.jsonl"))

    def predictions(self, split: str) -> Path:
        return self.folder / "predictions" / f"{split}.jsonl"

    def sign(self, score: str) -> int:
        return scoring.sign_of(score, self.results)

    def serves(self, rule: Rule) -> bool:
        """Tells whether the rule may use this run: one that claims no groups takes no weights that groups chose."""
        shaped_by_select = "stopped_at" in self.results or "retrained" in self.results
        return rule.uses_groups or not (shaped_by_select and goes_by_groups(self.results["select"]))

    def scores(self, rule: Rule) -> dict[str, float]:
        """Returns the scores by `split/metric`, at the checkpoint that the rule picks."""
        # A last stage, such as DFR's, ran on one checkpoint alone.
        if rule.checkpoint == self.results["select"] or self.results.get("retrained"):
            each = ((name, *item) for name, split in self.results["splits"].items() for item in split.items())
            return {f"{name}/{key}": value for name, key, value in each if isinstance(value, float)}
        rows = self.log[-1:] if rule.checkpoint == "last" else [row for row in self.log if rule.checkpoint in row]
        rows = rows if self.results["first_of_ties"] else rows[::-1]
        best = max(rows, key=lambda row: self.sign(rule.checkpoint) * row.get(rule.checkpoint, 0))
        return {key: value for key, value in best.items() if "/" in key}

    def selection_score(self, rule: Rule) -> float:
        """Returns the run's selection score under the rule, signed so that higher is better.

        A stage that trains on validation rows gives its own score, or the most overfitted setting would win.
        """
        names = ("held_out_score",) if rule.uses_groups else ("held_out_accuracy", "held_out_score")
        own = [stage[name] for stage in self.results.get("stages", {}).values() for name in names if name in stage]
        if own and "validation/" in rule.score:
            return float(own[0])
        return self.sign(rule.score) * self.scores(rule)[rule.score] if rule.score else 0.0


def finished_by_method(benchmark: Benchmark, folder: Path) -> dict[str, list[Run]]:
    runs = collections.defaultdict(list)
    for trial in benchmark.trials:
        if (folder / trial.folder / run.RESULTS).exists() and not integrity.damaged(
            folder / trial.folder, (run.RESULTS,)
        ):
            runs[trial.method].append(Run(trial, folder / trial.folder))
    return runs


def choose(rule: Rule, runs: list[Run]) -> tuple[list[Run], int]:
    """Returns the best setting's runs, and how many settings were ranked.

    Settings are ranked by their mean over seeds. One that lost a run to a failure ranks below those that did not.
    """
    runs = [one for one in runs if one.serves(rule)]
    seeds: collections.Counter[int] = collections.Counter()
    judged = collections.defaultdict(list)
    for one in (one for one in runs if not one.trial.after_selection):
        seeds[one.trial.candidate] += not one.trial.holdout
        if bool(one.trial.holdout) == (rule.name == "leave_one_domain_out"):
            judged[one.trial.candidate].append(one.selection_score(rule))
    ranked = [candidate for candidate in +seeds if candidate in judged]
    best = max(ranked, key=lambda c: (seeds[c], len(judged[c]), statistics.fmean(judged[c])), default=None)
    return [one for one in runs if one.trial.candidate == best and not one.trial.holdout], len(ranked)
