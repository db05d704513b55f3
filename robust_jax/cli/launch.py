"""The `launch` commands."""

import argparse
import pathlib

import jax

from robust_jax.cli import configuring, outputs, runs
from robust_jax.config import schema
from robust_jax.config.given import Config
from robust_jax.core import stopping
from robust_jax.core.settings import Trait
from robust_jax.datasets import loading
from robust_jax.experiment import run
from robust_jax.experiment.cache import RunCache
from robust_jax.launch import local, logins, slurm, tpu, versions
from robust_jax.launch.job import Job
from robust_jax.readers import archives, file_sets
from robust_jax.sweeps import manifest, planning, running
from robust_jax.tasks.registry import is_published


def on_local(arguments: argparse.Namespace) -> int:
    return _launch(arguments, local.Local(arguments.workers))


def on_slurm(arguments: argparse.Namespace) -> int:
    return _launch(arguments, outputs.request(slurm.Slurm, arguments))


def on_tpu(arguments: argparse.Namespace) -> int:
    return _launch(arguments, outputs.request(tpu.Tpu, arguments))


def print_versions(arguments: argparse.Namespace) -> None:
    print(versions.constraints(), end="")


def _launch(arguments: argparse.Namespace, place: "local.Local | slurm.Slurm | tpu.Tpu") -> int:
    """Checks the job before anything waits in a queue, runs it in `place`, and returns the exit status."""
    jax.config.update("jax_platforms", "cpu")  # the accelerators are for the processes that this one starts
    config, changes = configuring.config(arguments), configuring.changes(arguments)
    implied = "sweep" if any(key.startswith("sweep.") for key in schema.changes(config.values)) else "train"
    folder = configuring.workdir(arguments, arguments.job or implied)
    keys = [f"--config.{key}" + ("" if value is None else f"={value}") for key, value in changes.items()]
    files, services = _own_files(arguments.config, config), _services(config)
    job = Job(str(folder), [f"--config={arguments.config}", *keys], files, arguments.dry_run, services)
    place.check(job, is_sweep=(arguments.job or implied) == "sweep")
    if (arguments.job or implied) == "train":
        run.check_folder(config, None if job.dry_run else folder)
        with stopping.raising():
            return place.train(job)
    if job.dry_run:
        place.sweep(job, len(manifest.trials_of(running.checked_plan(config, None, RunCache()))))
        return 0
    for retry in (True, False):  # winners are known the second time
        left, twice = running.plan_sweep(config, folder, retry), manifest.has_winner_seeds(manifest.read(folder))
        with stopping.raising():
            is_queued = left and not place.sweep(job, left)
        if is_queued:
            if twice:
                print("Once they have ended, launch again for sweep.winner_seeds.")
            return 0
        if not twice:
            break
    runs.print_report(folder)
    return int({*manifest.states(folder).values()} != {"done"})


def _services(config: Config) -> frozenset[str]:
    """Returns the services that any of the runs logs in to, whether their keys are set or searched."""
    stated = [item for one in planning.configs_of(config).values() for item in schema.changes(one.values).items()]
    models = [value for key, value in stated if key.endswith(("model.name", "augment.model"))]
    names = [name for value in models for name in ([value] if isinstance(value, str) else value)]
    is_used = {
        logins.HUB: any(is_published(name) and not pathlib.Path(name).expanduser().is_dir() for name in names),
        logins.WANDB: any(key.endswith("wandb.project") for key, _ in stated),
    }
    return frozenset(service for service in is_used if is_used[service])


def _own_files(name: str, config: Config) -> list[pathlib.Path]:
    names, data = [], []
    for source, values in {name: config, **planning.configs_of(config)}.items():
        data += [loading.named(test)[1] for test in values["data.tests"]]
        data += [values[f"data.{split}"] for split in ("train", "validation", "test", "unlabelled", "labelled")]
        others = [values[key] for key in schema.keys_with(Trait.DATA_FILE | Trait.OTHER_FILE)]
        names += [source.partition(":")[0], *values["imports"], *data, *others]
    paths = [pathlib.Path(name).expanduser() for name in names if name]
    paths += [path for name in data if name and not loading.is_named(name) for path in file_sets.paths_of(name)]
    on_disk = dict.fromkeys(archives.holding(path) or path for path in paths)
    return [path for path in on_disk if path.exists() and not on_disk.keys() & path.parents]
