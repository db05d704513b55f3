"""Reads a sweep's or a run's folder, and applies the selection rules to it."""

import collections
import dataclasses
import functools
import pathlib
import shlex
import statistics
from typing import Any

from robust_jax import metrics, storage
from robust_jax.config import schema, values
from robust_jax.data.dataset import VALIDATION_SPLITS
from robust_jax.errors import UserError
from robust_jax.experiment import record, run
from robust_jax.sweeps.planning import Benchmark, Trial
from robust_jax.sweeps.running import MANIFEST, read_manifest
from robust_jax.sweeps.selection import Rule


@dataclasses.dataclass(frozen=True)
class Run:
    trial: Trial
    folder: pathlib.Path

    @functools.cached_property
    def results(self) -> dict[str, Any]:
        return storage.read_record(self.folder / run.RESULTS)

    @functools.cached_property
    def log(self) -> list[dict[str, Any]]:
        return list(storage.read_lines(self.folder / "metrics.jsonl"))

    def scores(self, rule: Rule) -> dict[str, float]:
        """By `split/metric`, at the checkpoint that the rule picks."""
        # A last stage, such as DFR's, ran on the headline rule's checkpoint alone.
        if rule.checkpoint == self.results["select"] or self.results.get("retrained"):
            splits = self.results["splits"]
            return {
                f"{name}/{key}": value
                for name in splits
                for key, value in splits[name].items()
                if isinstance(value, float)
            }
        rows = self.log[-1:] if rule.checkpoint == "last" else [row for row in self.log if rule.checkpoint in row]
        best = max(rows, key=lambda row: row.get(rule.checkpoint, 0))
        return {key: value for key, value in best.items() if "/" in key}


@dataclasses.dataclass(frozen=True)
class Winner:
    """A method's chosen setting, with one run for each seed."""

    method: str
    runs: list[Run]
    scores: list[dict[str, float]]
    settings_tried: int
    command: str

    @property
    def uses(self) -> str:
        """What it was told beyond the labels."""
        return ", ".join(self.runs[0].results.get("uses", ()))

    def values(self, key: str) -> list[float]:
        return [scores[key] for scores in self.scores if key in scores]

    def summary(self, key: str) -> tuple[float, float | None]:
        return metrics.mean_and_error(self.values(key))


@dataclasses.dataclass(frozen=True)
class Comparison:
    """The methods on one data set under one selection rule."""

    name: str
    data: dict[str, Any]  # as in config.json
    rule: Rule
    is_headline: bool  # only then do the runs' results and predictions come from this rule's checkpoint
    winners: list[Winner]

    @property
    def metric(self) -> str:
        return str(self.winners[0].runs[0].results["metrics"][0])

    @property
    def columns(self) -> list[str]:
        """The scores to show side by side: in distribution, reported, its worst group, and further test sets."""
        reported = self.data["reported"]
        keys = (
            f"{self.data['in_distribution']}/{self.metric}",
            f"{reported}/{self.metric}",
            f"{reported}/worst_group_{self.metric}",
            f"{reported}/percentile_10_{self.metric}",
            *(f"{name}/{self.metric}" for name in self.data["extra_tests"]),
            *(f"{name}/consistency" for name in self.data["rows"] if name not in VALIDATION_SPLITS),
        )
        return [key for key in dict.fromkeys(keys) if all(winner.values(key) for winner in self.winners)]

    def best(self, key: str) -> list[Winner]:
        top = max(winner.summary(key)[0] for winner in self.winners)
        return [winner for winner in self.winners if winner.summary(key)[0] == top]


@dataclasses.dataclass(frozen=True)
class Findings:
    comparisons: list[Comparison]
    planned: int
    finished: int
    failures: dict[str, str]  # messages by folder


def collect(folder: pathlib.Path) -> Findings:
    benchmarks = _benchmarks(folder)
    trials = {trial.folder for benchmark in benchmarks for trial in benchmark.trials}
    finished = {name for name in trials if (folder / name / run.RESULTS).exists()}
    failed = [name for name in sorted(trials - finished) if (folder / name / run.FAILURE).exists()]
    comparisons = []
    for benchmark in benchmarks:
        by_method = collections.defaultdict(list)
        for trial in benchmark.trials:
            if trial.folder in finished:
                by_method[trial.method].append(Run(trial, folder / trial.folder))
        for rule in benchmark.rules:
            if winners := [found for runs in by_method.values() if (found := _choose(benchmark, rule, runs))]:
                data = storage.read_record(winners[0].runs[0].folder / record.NAME)["data"]
                comparisons.append(Comparison(benchmark.name, data, rule, rule == benchmark.rules[0], winners))
    failures = {name: storage.read_record(folder / name / run.FAILURE)["message"] for name in failed}
    return Findings(comparisons, len(trials), len(finished), failures)


def _benchmarks(folder: pathlib.Path) -> list[Benchmark]:
    if (folder / MANIFEST).exists():
        return read_manifest(folder)
    stored = storage.read_record(folder / record.NAME) if (folder / record.NAME).exists() else {}
    if "config" not in stored:
        raise UserError(f"{folder} holds no sweep and no run. Give the --workdir of one.")
    config = stored["config"]
    rule = Rule(config["select"], "", config["select"])
    return [
        Benchmark(
            stored["data"]["name"],
            schema.changes(config),
            [rule],
            [Trial(".", config["method"], 0, {}, config["seed"], "")],
        )
    ]


def _choose(benchmark: Benchmark, rule: Rule, runs: list[Run]) -> Winner | None:
    """Ranks settings by their mean over seeds. One that lost a run to divergence ranks below those that did not."""
    reported, judged = collections.defaultdict(list), collections.defaultdict(list)
    for one in runs:
        if not one.trial.holdout:
            reported[one.trial.candidate].append(one)
        if bool(one.trial.holdout) == (rule.name == "leave_one_domain_out"):
            judged[one.trial.candidate].append(one.scores(rule)[rule.score] if rule.score else 0.0)
    ranked = [candidate for candidate in reported if candidate in judged]
    if not ranked:
        return None
    best = reported[max(ranked, key=lambda c: (len(reported[c]), len(judged[c]), statistics.fmean(judged[c])))]
    changes = schema.changes(schema.of_one_run({**benchmark.changes(best[0].trial), "select": rule.checkpoint}))
    command = [
        "robust-jax train --config=custom",
        shlex.quote(f"--workdir=runs/{best[0].trial.method}"),
        *values.as_flags(changes),
    ]
    return Winner(best[0].trial.method, best, [one.scores(rule) for one in best], len(ranked), " ".join(command))
