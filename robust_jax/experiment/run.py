"""Starts or resumes a run, and writes its model, predictions and results."""

import contextlib
import functools
import logging
import pathlib
import traceback
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from robust_jax.config.given import Config
from robust_jax.core import hosts, locks, storage
from robust_jax.core.errors import DivergedError, UserError
from robust_jax.core.storage import Path
from robust_jax.core.types import PyTree
from robust_jax.datasets.dataset import VALIDATION_SPLITS
from robust_jax.experiment import inputs, record
from robust_jax.experiment.cache import Prepared, RunCache
from robust_jax.experiment.resolved import Experiment
from robust_jax.experiment.stage_runner import StageRunner
from robust_jax.tasks import saving, scoring
from robust_jax.training import loop

RESULTS, MODEL, STAGES = "results.json", "model", "stages"
FAILURE, FAILURE_LOG = "failure.json", "failure.log"
_BEFORE_THE_RECORD = (FAILURE, FAILURE_LOG, "logs")  # the last is a launcher's
ANYWHERE = {"parallel.devices": 0}  # for checks, which may be made on another machine than the runs
_ONE_COLUMN = (
    "%s was begun in format 1, where the parts of %s shared one column for groups and environments. It goes on so. "
    "In a new --workdir each part gets its own."
)

_log = logging.getLogger(__name__)


def check(experiment: Experiment) -> None:
    """Refuses what cannot work, and writes nothing."""
    trainer = experiment.trial_trainer()
    StageRunner(experiment, pathlib.Path()).check()
    trainer.check()


def check_folder(config: Config, folder: Path | None) -> None:
    """As `check`, and refuses a folder that is not this run's."""
    if folder:
        locks.check_ours(folder, record.NAME, _BEFORE_THE_RECORD)
    stored = record.read(folder) if folder else None
    experiment = Experiment(record.continuing(config, stored).changed(ANYWHERE))
    if folder and stored:
        record.check(folder, stored, experiment, download=True)
    check(experiment)


def run(
    config: Config,
    folder: Path,
    cache: RunCache | None = None,
    title: str = "",
    stages: Path | None = None,
    wait: bool = False,
) -> dict[str, Any]:
    """Returns what `results.json` holds. A sweep's runs share their folder of `stages`."""
    config = record.continuing(config, hosts.on_lead(lambda: record.read(folder)))
    experiment = Experiment(config, cache)

    def finished() -> dict[str, Any] | None:
        return storage.read_record(folder / RESULTS) if (folder / RESULTS).exists() else None

    if hosts.on_lead(lambda: _is_started(folder, experiment)):
        if not stages:  # a sweep says so once for all its runs
            note_earlier_defaults(folder, config)
        if results := hosts.on_lead(finished):
            return dict(results)
    check(experiment)
    loaded = [experiment.dataset.hashes, inputs.inputs_of(experiment, download=True)]
    if hosts.on_lead(lambda: loaded) != loaded:
        raise UserError(
            "This process has other data, code or model files than the first one. Give every host the same."
        )
    with _claimed(folder, experiment, wait):
        if not hosts.on_lead(finished):  # another worker may have been at it
            hosts.on_lead(lambda: _write_learned(folder, experiment.prepared))
            try:
                results = _train_and_score(experiment, folder, stages or folder / STAGES, title)
            except DivergedError as error:
                hosts.on_lead(functools.partial(write_failure, folder, error))
                raise
            hosts.on_lead(lambda: storage.write_record(folder / RESULTS, results))
    return dict(hosts.on_lead(finished))


def note_earlier_defaults(folder: Path, config: Config) -> None:
    if kept := config.earlier_defaults():
        _log.info("%s keeps the defaults that it was made with: %s.", folder, kept)


def _is_started(folder: Path, experiment: Experiment) -> bool:
    if stored := record.read(folder):
        record.check(folder, stored, experiment)
    return bool(stored)


def write_failure(folder: Path, error: Exception) -> None:
    expected, first_line = isinstance(error, UserError | DivergedError), str(error).partition("\n")[0]
    storage.write_text(folder / FAILURE_LOG, "".join(traceback.format_exception(error)))
    storage.write_record(
        folder / FAILURE,
        {"message": str(error) if expected else f"{type(error).__name__}: {first_line.rstrip('.'):.300}."},
    )


@contextlib.contextmanager
def _claimed(folder: Path, experiment: Experiment, wait: bool) -> Iterator[None]:
    def claim() -> None:
        held.enter_context(locks.claim(folder, record.NAME, wait, _BEFORE_THE_RECORD))
        record.write_or_check(folder, experiment)
        storage.remove_partial_files(folder)
        for name in (FAILURE, FAILURE_LOG):
            (folder / name).unlink(missing_ok=True)

    with contextlib.ExitStack() as held:
        hosts.on_lead(claim)
        if experiment.shares_one_column:
            _log.warning(_ONE_COLUMN, folder, experiment.settings.method)
        yield


def refined_rows(config: Config, folder: Path) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The rows that the method would train on, each as often as it would, and what its stages found."""
    experiment = Experiment(record.continuing(config, record.read(folder)))
    check(experiment)
    with _claimed(folder, experiment, wait=False):
        stages = StageRunner(experiment, folder / STAGES)
        plan = stages.before(experiment.plan())
    by_row = pd.DataFrame({"count": plan.counts, "group": plan.partition(None)}).groupby(plan.examples.rows).max()
    rows = experiment.prepared.train.iloc[by_row.index]
    if plan.inferred:
        rows = rows.assign(inferred_group=by_row["group"].to_numpy())
    return rows.loc[rows.index.repeat(by_row["count"])], stages.findings


def _write_learned(folder: Path, prepared: Prepared) -> None:
    for name, content in prepared.task.artifacts.items():
        storage.write_record(folder / f"{name}.json", {name: content})
    if prepared.augmented:
        storage.write_record(folder / "augmentation.json", prepared.augmented.details)
    cut = {
        "train": prepared.examples.truncated,
        **{name: e.inputs.truncated for name, e in prepared.evaluators.items()},
    }
    if counts := ", ".join(f"{count:,} in {name}" for name, count in cut.items() if count):
        _log.warning("Rows longer than the model's limit are cut to it: %s. See model.max_length.", counts)


def _train_and_score(experiment: Experiment, folder: Path, stages_folder: Path, title: str) -> dict[str, Any]:
    prepared, settings, stages = experiment.prepared, experiment.settings, StageRunner(experiment, stages_folder)
    evaluators, plan = prepared.evaluators, stages.before(experiment.plan())
    described = scoring.described(prepared.task.metrics)
    watched = [name for name in evaluators if settings.loop.track_test or name in VALIDATION_SPLITS]
    latest: dict[str, pd.DataFrame] = {}

    def evaluate(step: int, params: PyTree) -> dict[str, float]:
        latest.update({name: evaluators[name].read(params).predictions for name in watched})
        summaries = {name: evaluators[name].scorer.summary(latest[name]) for name in watched}
        return {f"{name}/{metric}": score for name in watched for metric, score in summaries[name].items()}

    sign = scoring.sign_of(settings.loop.select, described)
    selected = loop.train(experiment.trainer(plan), evaluate, folder, title or settings.method, sign)
    params = stages.after(selected.params, plan)
    retrained = params is not selected.params
    known = latest if selected.step == settings.loop.steps and not retrained else {}
    splits = _write_predictions(folder, prepared, params, known)
    samples = {name: table for name, table in prepared.dataset.splits.items() if name in ("train", "validation")}
    hosts.on_lead(lambda: saving.save(folder / MODEL, prepared.task, params, samples))
    results = {"method": settings.method, "seed": settings.loop.seed, "step": selected.step}
    results |= {"select": settings.loop.select, **described, "splits": splits}
    extras = {
        "uses": experiment.method.uses,
        "stages": stages.findings,
        "retrained": retrained,
        "truncated_in_training": prepared.examples.truncated,
        "augmentation": prepared.augmented and prepared.augmented.counts,
    }
    return results | {name: value for name, value in extras.items() if value}


def _write_predictions(
    folder: Path, prepared: Prepared, params: PyTree, known: Mapping[str, pd.DataFrame]
) -> dict[str, dict[str, Any]]:
    """Returns each split's scores."""
    splits, inside = {}, prepared.dataset.in_distribution
    for name, evaluator in prepared.evaluators.items():
        predictions = known[name] if name in known else evaluator.read(params).predictions
        path = folder / "predictions" / f"{name}.jsonl"
        hosts.on_lead(functools.partial(storage.write_table, path, evaluator.scorer.rows(predictions)))
        splits[name] = evaluator.scorer.scores(predictions, evaluator.inputs.truncated)
    for name in splits.keys() - {inside, *VALIDATION_SPLITS} if inside in splits else ():
        splits[name]["gap"] = scoring.gap(prepared.task.metrics[0], inside, splits[inside], splits[name])
    return splits
