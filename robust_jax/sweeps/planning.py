"""Expands a config into trials, each with a folder named by what decides its result."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

from robust_jax.config import files, schema
from robust_jax.config.schema import Values
from robust_jax.core.errors import UserError
from robust_jax.core.storage import Path
from robust_jax.datasets.dataset import Dataset
from robust_jax.datasets.grouping import Grouping, number_groups
from robust_jax.experiment.preparation import RunCache
from robust_jax.sweeps import manifest, outcomes, search, selection
from robust_jax.sweeps.manifest import Benchmark, Trial

_EVALUATIONS = 10  # per run, where a rule picks a checkpoint and `eval_every` is unset


def plan(values: Values, cache: RunCache, while_planning: Values) -> list[Benchmark]:
    for key in ("sweep.seeds", "sweep.selection"):
        if not values[key]:
            raise UserError(f"{key} is empty.")
    if values["seed"] != schema.Settings.seed:
        raise UserError("A sweep sets `seed` for each run. Use sweep.seeds.")
    return [_plan_benchmark(name, config, cache, while_planning) for name, config in configs_of(values).items()]


def configs_of(values: Values) -> dict[str, Values]:
    """Each benchmark's config, by name: those of `sweep.configs` under this one's changes, or else this one."""
    on_top = {key: value for key, value in schema.changes(values).items() if key != "sweep.configs"}
    return {name: files.load_values(name, on_top) for name in values["sweep.configs"]} or {"": values}


def has_winner_seeds(values: Values) -> bool:
    return any(config["sweep.winner_seeds"] for config in configs_of(values).values())


def with_winner_seeds(benchmark: Benchmark, earlier: list[Benchmark], seeds: Sequence[int], folder: Path) -> Benchmark:
    """Adds the seeds once no other trial is left to run. Those that earlier winners got stay."""
    extra = [trial for old in earlier if old.name == benchmark.name for trial in old.trials if trial.after_selection]
    if seeds and all(manifest.state(folder / trial.folder) in ("done", "failed") for trial in benchmark.trials):
        methods = outcomes.finished_by_method(benchmark, folder).values()
        winners = [one for runs in methods for rule in benchmark.rules for one in outcomes.choose(rule, runs)[0][:1]]
        extra += [one.trial._replace(seed=seed, after_selection=True) for one in winners for seed in seeds]
    trials = {trial.folder: trial for trial in benchmark.trials}
    candidates = {(trial.method, str(sorted(trial.setting.items()))): trial.candidate for trial in benchmark.trials}
    for trial in extra:
        name, key = _folder_name(benchmark.changes(trial)), (trial.method, str(sorted(trial.setting.items())))
        trials.setdefault(name, trial._replace(folder=name, candidate=candidates.get(key, -1)))
    return benchmark._replace(trials=list(trials.values()))


def _plan_benchmark(name: str, values: Values, cache: RunCache, while_planning: Values) -> Benchmark:
    settings = schema.settings_of(values)
    dataset = cache.dataset(settings.data)
    candidates = search.candidates(values, list(dict.fromkeys(settings.sweep.methods or [settings.method])))
    metric = cache.prepare(values | while_planning).task.metrics[0]
    several = any(len(found) > 1 for found in candidates.values())
    rules = [selection.rule_for(rule, dataset, metric, several) for rule in dict.fromkeys(settings.sweep.selection)]
    if settings.select not in ("last", rules[0].checkpoint):
        raise UserError(
            f"select={settings.select} is not the checkpoint of sweep.selection's first rule. Set select=last."
        )
    shared = {**values, "select": rules[0].checkpoint, "track_test": True}
    if any(rule.checkpoint != "last" for rule in rules) and not settings.eval_every:
        shared["eval_every"] = max(1, settings.steps // _EVALUATIONS)
    config = {key: value for key, value in schema.changes(shared).items() if not key.startswith("sweep.")}
    benchmark = Benchmark(name or dataset.name, config, rules, [])
    holdouts = ["", *(_environments(dataset) if "leave_one_domain_out" in settings.sweep.selection else [])]
    for holdout in holdouts:  # outermost, so that each version of the data is prepared once
        for method, found in candidates.items():
            for index, setting in enumerate(found):
                for seed in dict.fromkeys(settings.sweep.seeds):
                    trial = Trial("", method, index, setting, seed, holdout)
                    benchmark.trials.append(trial._replace(folder=_folder_name(benchmark.changes(trial))))
    return benchmark


def _environments(dataset: Dataset) -> list[str]:
    if not dataset.environments:
        raise UserError(f"leave_one_domain_out needs environments, and {dataset.name} has none. Set data.environments.")
    names: Any = Grouping(dataset.environments, dataset.splits["train"]).names(dataset.splits["train"])
    return number_groups(names)[1]


def _folder_name(changes: Values) -> str:
    digest = hashlib.sha256(json.dumps(schema.identity(changes), sort_keys=True).encode()).hexdigest()
    return f"{changes['method']}-seed{changes['seed']}-{digest[:10]}"
