"""Starts or resumes a run, and writes its model, predictions and results."""

import contextlib
import functools
import logging
import pathlib
import traceback
from collections.abc import Iterator
from typing import Any

import pandas as pd

from robust_jax.config import schema
from robust_jax.core import hosts, locks, storage
from robust_jax.core.errors import DivergedError, UserError
from robust_jax.core.storage import Path
from robust_jax.core.types import PyTree
from robust_jax.datasets.dataset import VALIDATION_SPLITS
from robust_jax.experiment import record
from robust_jax.experiment.preparation import Prepared, RunCache
from robust_jax.experiment.stage_runner import StageRunner
from robust_jax.tasks import saving, scoring
from robust_jax.training import loop

RESULTS, MODEL, STAGES = "results.json", "model", "stages"
FAILURE, FAILURE_LOG = "failure.json", "failure.log"
_BEFORE_THE_RECORD = (FAILURE, FAILURE_LOG, "logs")  # the last is a launcher's

_log = logging.getLogger(__name__)


def check(values: schema.Values, cache: RunCache) -> None:
    """Refuses what cannot work, and writes nothing."""
    trainer = cache.trainer(values)
    StageRunner(values, cache.prepare(values), pathlib.Path()).check()
    trainer.check()


def check_folder(values: schema.Values, folder: Path | None) -> None:
    """As `check`, and refuses a folder that is not this run's."""
    cache = RunCache()
    check(values, cache)
    if folder is None:
        return
    locks.check_ours(folder, record.NAME, _BEFORE_THE_RECORD)
    if (folder / record.NAME).exists():
        record.check(folder, values, cache.prepare(values).dataset)


def run(
    values: schema.Values,
    folder: Path,
    cache: RunCache | None = None,
    title: str = "",
    stages: Path | None = None,
    wait: bool = False,
) -> dict[str, Any]:
    """Returns what `results.json` holds. A sweep's runs share their folder of `stages`."""
    cache = cache or RunCache()
    settings = schema.settings_of(values)
    dataset = cache.dataset(settings.data)

    def finished() -> dict[str, Any] | None:
        if not (folder / record.NAME).exists():
            return None
        record.check(folder, values, dataset)
        return storage.read_record(folder / RESULTS) if (folder / RESULTS).exists() else None

    if hosts.on_lead(lambda: dataset.hashes) != dataset.hashes:
        raise UserError("This process has other data files than the first one. Give every host the same.")
    if results := hosts.on_lead(finished):
        return dict(results)
    check(values, cache)
    prepared = cache.prepare(values)
    with _claimed(folder, values, prepared, wait):
        if not hosts.on_lead(finished):  # another worker may have been at it
            hosts.on_lead(lambda: _write_learned(folder, prepared))
            context = StageRunner(values, prepared, stages or folder / STAGES)
            try:
                results = _train_and_score(values, cache, context, folder, title or settings.method)
            except DivergedError as error:
                hosts.on_lead(functools.partial(write_failure, folder, error))
                raise
            results = {"method": settings.method, "seed": settings.seed, **results}
            hosts.on_lead(lambda: storage.write_record(folder / RESULTS, results))
    return dict(hosts.on_lead(finished))


def write_failure(folder: Path, error: Exception) -> None:
    expected, first_line = isinstance(error, UserError | DivergedError), str(error).partition("\n")[0]
    storage.write_text(folder / FAILURE_LOG, "".join(traceback.format_exception(error)))
    storage.write_record(
        folder / FAILURE,
        {"message": str(error) if expected else f"{type(error).__name__}: {first_line.rstrip('.'):.300}."},
    )


@contextlib.contextmanager
def _claimed(folder: Path, values: schema.Values, prepared: Prepared, wait: bool) -> Iterator[None]:
    def claim() -> None:
        held.enter_context(locks.claim(folder, record.NAME, wait, _BEFORE_THE_RECORD))
        record.write_or_check(folder, values, prepared.dataset, prepared.task.fingerprint)
        storage.remove_partial_files(folder)
        for name in (FAILURE, FAILURE_LOG):
            (folder / name).unlink(missing_ok=True)

    with contextlib.ExitStack() as held:
        hosts.on_lead(claim)
        yield


def refined_rows(values: schema.Values, folder: Path) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The rows that the method would train on, each as often as it would, and what its stages found."""
    cache = RunCache()
    check(values, cache)
    prepared = cache.prepare(values)
    with _claimed(folder, values, prepared, wait=False):
        context = StageRunner(values, prepared, folder / STAGES)
        plan = context.before(cache.plan(values))
    by_row = pd.DataFrame({"count": plan.counts, "group": plan.groups}).groupby(plan.examples.rows).max()
    rows = prepared.train.iloc[by_row.index]
    if schema.assembly_of(values).infers_groups:
        rows = rows.assign(inferred_group=by_row["group"].to_numpy())
    return rows.loc[rows.index.repeat(by_row["count"])], context.findings


def _write_learned(folder: Path, prepared: Prepared) -> None:
    for name, content in prepared.task.artifacts.items():
        storage.write_record(folder / f"{name}.json", {name: content})
    if prepared.augmented:
        storage.write_record(folder / "augmentation.json", prepared.augmented.details)
    cut = {"train": prepared.examples.truncated, **{name: e.truncated for name, e in prepared.evaluators.items()}}
    if counts := ", ".join(f"{count:,} in {name}" for name, count in cut.items() if count):
        _log.warning("Rows longer than the model's limit are cut to it: %s. See model.max_length.", counts)


def _train_and_score(
    values: schema.Values, cache: RunCache, context: StageRunner, folder: Path, title: str
) -> dict[str, Any]:
    prepared, plan = cache.prepare(values), context.before(cache.plan(values))
    evaluators, dataset = prepared.evaluators, prepared.dataset
    watched = [name for name in evaluators if values["track_test"] or name in VALIDATION_SPLITS]
    latest: dict[str, pd.DataFrame] = {}

    def evaluate(step: int, params: PyTree) -> dict[str, float]:
        latest.update({name: evaluators[name].predict(params) for name in watched})
        return {
            f"{name}/{metric}": score
            for name in watched
            for metric, score in evaluators[name].headline(latest[name]).items()
        }

    selected = loop.train(cache.trainer(values, plan), evaluate, folder, title)
    params = context.after(selected.params, plan)
    retrained, splits = params is not selected.params, {}
    for name, evaluator in evaluators.items():
        known = name in latest and selected.step == values["steps"] and not retrained
        predictions = latest[name] if known else evaluator.predict(params)
        path = folder / "predictions" / f"{name}.jsonl"
        hosts.on_lead(functools.partial(storage.write_table, path, evaluator.rows(predictions)))
        splits[name] = evaluator.scores(predictions, evaluator.truncated)
    if inside := splits.get(dataset.in_distribution):
        for name in splits.keys() - {dataset.in_distribution, *VALIDATION_SPLITS}:
            splits[name]["gap"] = scoring.gap(dataset.in_distribution, inside, splits[name])
    samples = {name: table for name, table in dataset.splits.items() if name in ("train", "validation")}
    hosts.on_lead(lambda: saving.save(folder / MODEL, prepared.task, params, samples))
    results = {"step": selected.step, "select": values["select"], "metrics": prepared.task.metrics, "splits": splits}
    extras = {
        "uses": schema.assembly_of(values).uses,
        "stages": context.findings,
        "retrained": retrained,
        "truncated_in_training": prepared.examples.truncated,
        "augmentation": prepared.augmented and prepared.augmented.counts,
    }
    return results | {name: value for name, value in extras.items() if value}
