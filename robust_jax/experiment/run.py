"""Starts, resumes or extends a run, in a folder that it holds meanwhile."""

import contextlib
import functools
import logging
import pathlib
import traceback
from collections.abc import Iterator
from typing import Any

import pandas as pd

from robust_jax.config import schema
from robust_jax.config.given import Config
from robust_jax.config.values import as_pairs
from robust_jax.core import failures, hosts, locks, storage
from robust_jax.core.errors import DivergedError, UserError
from robust_jax.core.storage import Path
from robust_jax.datasets import description
from robust_jax.experiment import earlier_releases, idle_keys, inputs, integrity, record, training
from robust_jax.experiment.cache import RunCache
from robust_jax.experiment.experiment import Experiment
from robust_jax.experiment.stage_runner import StageRunner
from robust_jax.training import wandb_run
from robust_jax.training.stacked_trials import StackedTrials

RESULTS, MODEL, STAGES = integrity.RESULTS, training.MODEL, "stages"
FAILURE, FAILURE_LOG = "failure.json", "failure.log"
_BEFORE_THE_RECORD = (FAILURE, FAILURE_LOG, "logs")  # the last is a launcher's
ANYWHERE = {"parallel.devices": 0}  # for checks, which may be made on another machine than the runs

_log = logging.getLogger(__name__)


def check(experiment: Experiment) -> None:
    """Refuses what cannot work, and writes nothing."""
    wandb_run.check(experiment.settings.wandb)
    if experiment.is_prompted:
        _ = experiment.prepared
        return
    trainer = experiment.trial_trainer()
    StageRunner(experiment, pathlib.Path()).check()
    trainer.check()


def check_folder(config: Config, folder: Path | None) -> None:
    """Refuses what `check` refuses, and a folder that is not this run's."""
    if folder:
        locks.check_ours(folder, record.NAME, _BEFORE_THE_RECORD)
    stored = record.read(folder) if folder else None
    experiment = record.experiment_in(stored, config.changed(ANYWHERE))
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
    stack: StackedTrials | None = None,
) -> dict[str, Any]:
    """Starts, resumes or finds a run, and returns its `results.json`. A sweep's runs share the folder `stages`."""
    stored = hosts.on_lead(lambda: record.read(folder))
    experiment = record.experiment_in(stored, config, cache)
    experiment.cache.kept = stages or folder / STAGES
    if experiment.settings.prompt.file and not (stages or stored or experiment.is_prompted):
        raise UserError(f"The prompt is for the method prompting, and {config['method']} trains. Leave out one.")

    def finished() -> dict[str, Any] | None:
        return storage.read_record(folder / RESULTS) if (folder / RESULTS).exists() else None

    if is_started := bool(stored):
        hosts.on_lead(lambda: record.check(folder, stored, experiment))
        hosts.on_lead(lambda: integrity.reopen_if_damaged(folder))
    if not (results := is_started and hosts.on_lead(finished)):
        check(experiment)
    if not stages and hosts.is_lead():
        description.log(experiment.dataset)
    if not stages and hosts.is_lead() and not experiment.is_prompted:  # a sweep says so once for all its runs
        note_chosen(
            experiment.dataset.name,
            experiment.config.with_values(schema.of_one_run(experiment.config.values)),
            is_started,
        )
    for note in idle_keys.notes(config, experiment, is_sweep=False) if not stages and hosts.is_lead() else ():
        _log.warning("%s", note)
    if results:
        return dict(results)
    hosts.check_same([experiment.dataset.hashes, inputs.inputs_of(experiment, download=True)])
    with _claimed(folder, experiment, wait):
        if not hosts.on_lead(finished):  # another worker may have been at it
            hosts.on_lead(lambda: training.write_learned(folder, stages or folder / STAGES, experiment))
            try:
                results = training.train_and_score(experiment, folder, stages or folder / STAGES, title, stack)
            except DivergedError as error:
                hosts.on_lead(functools.partial(write_failure, folder, error))
                raise
            hosts.on_lead(lambda: integrity.finish(folder, results))
    return dict(hosts.on_lead(finished))


def note_chosen(what: str, config: Config, is_started: bool) -> None:
    if chosen := as_pairs(config.chosen()):
        _log.info("Defaults %s for %s: %s.", "that this folder keeps" if is_started else "chosen", what, chosen)


def extend(config: Config, folder: Path, cache: RunCache | None = None) -> None:
    """Gives the run in `folder` the config's greater length, for `run` to go on with. Its results are set aside."""
    if not (stored := hosts.on_lead(lambda: record.read(folder))):
        raise UserError(f"{folder} holds no run to extend. Give the --workdir of one.")
    if (folder.parent / "sweep.json").exists():
        raise UserError(
            f"{folder} is one of a sweep's runs, which stay comparable. Copy it elsewhere, and extend that."
        )
    experiment = record.experiment_in(stored, config, cache)

    def rewrite(longer: record.Record) -> None:
        record.check(folder, longer, experiment)
        with locks.claim(folder, record.NAME):
            earlier_releases.check_extendable(folder, stored, experiment)
            if (folder / RESULTS).exists():
                kept = folder / f"results_of_{stored['config']['steps']}_steps.json"
                storage.write_text(kept, (folder / RESULTS).read_text(encoding="utf-8"))
                (folder / RESULTS).unlink()
            storage.write_record(folder / record.NAME, {**longer, "format": storage.FORMAT})

    if longer := record.lengthened(folder, stored, experiment.config):
        check(experiment)
        hosts.on_lead(lambda: rewrite(longer))


def write_failure(folder: Path, error: Exception) -> None:
    expected, first_line = isinstance(error, UserError | DivergedError), str(error).partition("\n")[0]
    storage.write_text(folder / FAILURE_LOG, "".join(traceback.format_exception(error)))
    message = failures.described(error) or f"{type(error).__name__}: {first_line.rstrip('.'):.300}."
    storage.write_record(folder / FAILURE, {"message": str(error) if expected else message})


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
        yield


def refined_rows(config: Config, folder: Path) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Returns the rows that the method would train on, each as often as it would, and what its stages found."""
    experiment = record.experiment_in(record.read(folder), config)
    if experiment.method.adds_target_rows:
        raise UserError(f"`refine` lists training rows, and {experiment.settings.method} adds others. Use `train`.")
    check(experiment)
    description.log(experiment.dataset)
    with _claimed(folder, experiment, wait=False):
        stages = StageRunner(experiment, folder / STAGES, record.read(folder))
        plan = stages.before(experiment.plan())
    if augmented := experiment.prepared.augmented:
        name, added, given = augmented.counts["name"], augmented.counts["added"], experiment.dataset.splits["train"]
        _log.info("%s", f"{name} added {added:,} rows to the {len(given):,} training rows.")
    by_row = pd.DataFrame({"count": plan.counts, "group": plan.partition(None)}).groupby(plan.examples.rows).max()
    rows = experiment.prepared.train.iloc[by_row.index]
    if plan.inferred:
        rows = rows.assign(inferred_group=by_row["group"].to_numpy())
    return rows.loc[rows.index.repeat(by_row["count"])], stages.findings
