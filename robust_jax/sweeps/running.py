"""Makes a sweep's runs. One process makes many, so that they share data and compiled programs."""

import collections
import itertools
import logging
from collections.abc import Sequence

from robust_jax.config import files, schema, values
from robust_jax.core import locks
from robust_jax.core.errors import BusyError, UserError, unknown
from robust_jax.core.storage import Path
from robust_jax.experiment import record, run
from robust_jax.experiment.preparation import RunCache
from robust_jax.sweeps import manifest, planning
from robust_jax.sweeps.manifest import Benchmark

ANYWHERE = {"parallel.devices": 0}  # for checks, which may be made on another machine than the runs

_log = logging.getLogger(__name__)


def run_sweep(config: schema.Values, folder: Path) -> None:
    cache = RunCache()
    benchmarks = checked_plan(config, folder, cache)
    with locks.claim(folder, manifest.NAME):
        for retry in (True, False) if planning.has_winner_seeds(config) else (True,):  # the second knows the winners
            _run_trials(folder, _write_plan(config, folder, benchmarks, cache, retry), cache, wait=True)


def plan_sweep(config: schema.Values, folder: Path, retry: bool = True) -> int:
    """Writes the manifest for workers, and returns the number of trials that are left for them."""
    cache = RunCache()
    benchmarks = checked_plan(config, folder, cache)
    with locks.claim(folder, manifest.NAME):
        return len(_write_plan(config, folder, benchmarks, cache, retry))


def work(folder: Path, trial: str = "", share: tuple[int, int] | None = None) -> int:
    """Makes one trial, one share of them all, or any that no one else is making. Returns how many of those failed."""
    benchmarks = manifest.read(folder)
    files.run_imports(list(dict.fromkeys(file for one in benchmarks for file in one.config.get("imports", ()))))
    names = list(manifest.trials_of(benchmarks))
    if trial:
        if trial not in names:
            raise unknown("trial", trial, names)
        names = [trial]
        if manifest.state(folder / trial) == "failed":
            (folder / trial / run.FAILURE).unlink(missing_ok=True)
    elif share:  # dealt in turn, so that each share has its part of every method, and of what is left
        names = names[share[0] :: share[1]]
    _run_trials(folder, names, RunCache(), wait=bool(trial or share))
    return sum(manifest.state(folder / name) == "failed" for name in names)


def checked_plan(config: schema.Values, folder: Path | None, cache: RunCache) -> list[Benchmark]:
    """A method that does not suit the data is refused now, not after hours of the others."""
    benchmarks = planning.plan(config, cache, ANYWHERE)
    for benchmark in benchmarks:
        for trial in {(trial.holdout, trial.method): trial for trial in benchmark.trials}.values():
            if folder is None or not (folder / trial.folder / run.RESULTS).exists():
                run.check(values.checked(benchmark.changes(trial) | ANYWHERE), cache)
    return benchmarks


def _write_plan(
    config: schema.Values, folder: Path, benchmarks: list[Benchmark], cache: RunCache, retry: bool
) -> list[str]:
    earlier = manifest.read(folder) if (folder / manifest.NAME).exists() else []
    _check_extends(folder, earlier, benchmarks, cache)
    benchmarks = [
        planning.with_winner_seeds(one, earlier, own["sweep.winner_seeds"], folder)
        for one, own in zip(benchmarks, planning.configs_of(config).values(), strict=True)
    ]
    manifest.write(folder, benchmarks)
    by_state = collections.defaultdict(set)
    for name in (names := manifest.trials_of(benchmarks)):
        by_state[manifest.state(folder / name)].add(name)
    for name in by_state["failed"] if retry else ():
        (folder / name / run.FAILURE).unlink()
    return [name for name in names if name not in by_state["done"] and (retry or name not in by_state["failed"])]


def _run_trials(folder: Path, names: Sequence[str], cache: RunCache, wait: bool) -> None:
    trials = manifest.trials_of(manifest.read(folder))
    numbers = {name: number for number, name in enumerate(trials, 1)}
    # Trials that others are making come last, or this process would trail another worker and do nothing.
    for waiting, name in itertools.product((False, True) if wait else (False,), names):
        if any((folder / name / file).exists() for file in (run.RESULTS, run.FAILURE)):
            continue
        (benchmark, trial), title = trials[name], f"[{numbers[name]}/{len(trials)}] {name}"
        try:
            config = values.checked(benchmark.changes(trial))
            run.run(config, folder / name, cache, title, folder / run.STAGES, waiting)
            _log.info("%s is done.", title)
        except BusyError:
            continue
        except OSError:  # a full disk would fail all the others too
            raise
        except Exception as error:
            run.write_failure(folder / name, error)
            _log.warning("%s failed. %s", title, manifest.failure(folder / name))


def _check_extends(folder: Path, earlier: list[Benchmark], benchmarks: list[Benchmark], cache: RunCache) -> None:
    """A sweep may grow by seeds, methods and settings. It never loses a trial, nor mixes two versions of the data."""
    planned = manifest.trials_of(benchmarks)
    for old in earlier:
        if lost := [trial for trial in old.trials if trial.folder not in planned and not trial.after_selection]:
            new = next((benchmark for benchmark in benchmarks if benchmark.name == old.name), benchmarks[0])
            difference = record.differences(schema.changes(old.config), new.config)
            raise UserError(
                f"{folder} was made by another config ({difference or f'this one lacks {lost[0].folder}'}). "
                "Use another --workdir."
            )
    for benchmark in benchmarks if earlier else ():
        if started := next((one for one in benchmark.trials if (folder / one.folder / record.NAME).exists()), None):
            config = values.checked(benchmark.changes(started))
            record.check(folder / started.folder, config, cache.dataset(schema.settings_of(config).data))
