"""Makes a sweep's runs, one after another in one process, so that they share data and compiled programs."""

import logging
import pathlib

from robust_jax import storage
from robust_jax.config import schema, values
from robust_jax.errors import DivergedError, UserError
from robust_jax.experiment import record, run
from robust_jax.experiment.setup import Workshop
from robust_jax.sweeps.planning import Benchmark, plan

MANIFEST = "sweep.json"
_log = logging.getLogger(__name__)


def run_sweep(config: schema.Values, folder: pathlib.Path) -> int:
    """Returns the number of runs that diverged."""
    workshop = Workshop()
    benchmarks = plan(config, workshop)
    for benchmark in benchmarks:  # a method that does not suit the data is refused now, not after hours of the others
        for trial in {(trial.holdout, trial.method): trial for trial in benchmark.trials}.values():
            if not (folder / trial.folder / run.RESULTS).exists():
                run.check(values.checked(benchmark.changes(trial)), workshop)
    trials = {trial.folder: (benchmark, trial) for benchmark in benchmarks for trial in benchmark.trials}
    failures = 0
    with storage.claim(folder, MANIFEST):
        if (folder / MANIFEST).exists():
            _check_extends(folder, benchmarks, workshop)
        storage.write_record(folder / MANIFEST, {"benchmarks": [benchmark.as_record() for benchmark in benchmarks]})
        for number, (benchmark, trial) in enumerate(trials.values(), 1):
            if (folder / trial.folder / run.RESULTS).exists():
                continue
            title = f"[{number}/{len(trials)}] {trial.folder}"
            try:
                run.run(
                    values.checked(benchmark.changes(trial)),
                    folder / trial.folder,
                    workshop,
                    title,
                    folder / run.STAGES,
                )
                _log.info("%s is done.", title)
            except DivergedError as error:
                failures += 1
                _log.warning("%s failed. %s", title, error)
    return failures


def read_manifest(folder: pathlib.Path) -> list[Benchmark]:
    return [Benchmark.from_record(found) for found in storage.read_record(folder / MANIFEST)["benchmarks"]]


def _check_extends(folder: pathlib.Path, benchmarks: list[Benchmark], workshop: Workshop) -> None:
    """A sweep may grow by seeds, methods and settings. It never loses a trial, nor mixes two versions of the data."""
    planned = {trial.folder for benchmark in benchmarks for trial in benchmark.trials}
    for old in read_manifest(folder):
        if lost := [trial for trial in old.trials if trial.folder not in planned]:
            new = next((benchmark for benchmark in benchmarks if benchmark.name == old.name), benchmarks[0])
            difference = (
                record.differences(schema.changes(old.config), new.config) or f"this one lacks {lost[0].folder}"
            )
            raise UserError(f"{folder} was made by another config ({difference}). Use another --workdir.")
    for benchmark in benchmarks:
        started = [trial for trial in benchmark.trials if (folder / trial.folder / record.NAME).exists()]
        for trial in started[:1]:
            config = values.checked(benchmark.changes(trial))
            record.check(folder / trial.folder, config, workshop.dataset(schema.settings_of(config).data))
