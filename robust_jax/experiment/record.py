"""Writes `config.json`, the record of what made a run, and checks that a folder belongs to the run at hand."""

import dataclasses
import functools
import importlib.metadata
import logging
import platform
from collections.abc import Iterator, Mapping
from typing import Any

import jax

from robust_jax.config import migrations, schema
from robust_jax.config.given import Config
from robust_jax.core import fingerprints, storage
from robust_jax.core.errors import UserError
from robust_jax.core.settings import Trait
from robust_jax.core.storage import Path
from robust_jax.core.version import VERSION
from robust_jax.datasets import description
from robust_jax.experiment import earlier_releases, inputs, integrity
from robust_jax.experiment.cache import RunCache
from robust_jax.experiment.experiment import Experiment

NAME = integrity.RECORD
_PACKAGES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy", "pandas", "tokenizers")

Record = Mapping[str, Any]


def read(folder: Path) -> Record | None:
    if not (folder / NAME).exists():
        return None
    if "config" not in (record := storage.read_record(folder / NAME)):
        raise UserError(f"{folder} is not a run's folder. Use another --workdir.")
    return migrations.run_record(record)


def of_run(folder: Path) -> Record:
    """Returns the record of a folder that is known to hold a run."""
    return migrations.run_record(storage.read_record(folder / NAME))


def config_of(record: Record) -> Config:
    config = Config.from_record(record, [record["config"]["method"]])
    return config.with_values(schema.of_one_run(config.values))


def experiment_in(record: Record | None, config: Config, cache: RunCache | None = None) -> Experiment:
    """Returns the experiment that the config makes in a folder with this record, or in a new folder."""
    return Experiment(config, cache, config_of(record) if record else None)


def lengthened(folder: Path, record: Record, config: Config) -> Record | None:
    """Returns the record with the config's length, or None if it has that already."""
    before, keys = config_of(record), schema.keys_with(Trait.LENGTH)
    if all(before[key] == config[key] for key in keys):
        return None
    if config["steps"] < before["steps"]:
        raise UserError(f"{folder} has {before['steps']:,} steps. To extend it, set `steps` or `epochs` above that.")
    longer = dataclasses.replace(
        before,
        values=before.values | {key: config[key] for key in keys},
        sources={**before.sources, **{key: config.source(key) for key in keys}},
        extended_from=(*before.extended_from, before["steps"]),
    )
    return {**record, **longer.as_record()}


def write_or_check(folder: Path, experiment: Experiment) -> None:
    """Writes the record of a new run, or checks a stored one. One of an earlier format is brought up to date."""
    if stored := read(folder):  # another command may have got here first
        check(folder, stored, experiment, download=True)
        for change in changes_of_machine(stored):
            logging.getLogger(__name__).warning("%s was begun %s", folder, change)
        if stored["format"] == storage.FORMAT:
            return
        earlier_releases.go_on(folder, stored, experiment)
    dataset, config = experiment.dataset, experiment.config
    device_count = experiment.settings.parallel.devices or jax.device_count()
    record = {
        **config.with_values(schema.of_one_run(config.values)).as_record(),
        "data": {
            "name": dataset.name,
            "task": dataset.schema.name,
            "reported": dataset.reported,
            "in_distribution": dataset.in_distribution,
            "extra_tests": dataset.extra_tests,
            "groups": dataset.groups,
            "group_column": dataset.group_column,
            "environments": dataset.environments,
            "label_type": dataset.label_type,
            "label_names": dataset.label_names,
            "read_as": description.lines(dataset),
            "rows": {name: len(table) for name, table in dataset.splits.items()},
            "hashes": dataset.hashes,
            "notes": dataset.notes,
        },
        "inputs": inputs.inputs_of(experiment, download=True),
        "commits": inputs.commits_of(experiment),
        "optimizer": _optimizer_digest(experiment),
        "versions": versions(),
        "devices": {"platform": jax.default_backend(), "kind": jax.devices()[0].device_kind, "count": device_count},
    }
    storage.write_record(
        folder / NAME, record | {key: stored[key] for key in ("versions", "devices", "origin") if stored}
    )


def changes_of_machine(record: Record, of_sweep: bool = False) -> Iterator[str]:
    """Yields the changes of versions and platform since the run began. They may alter it by rounding or more."""
    then, now = record["versions"], versions()
    if changed := [f"{name} {then[name]}, now {now[name]}" for name in now if then.get(name, now[name]) != now[name]]:
        yield f"with other versions ({'; '.join(changed)}), so its result may differ from an unbroken run's."
    begun_on, dtype = record["devices"]["platform"], config_of(record)["model.dtype"]
    if begun_on != (platform_now := jax.default_backend()):
        kept = "Its begun trials keep" if of_sweep else "It keeps"
        yield f"on a {begun_on.upper()} in {dtype}. {kept} that number type on this {platform_now.upper()}."


@functools.cache
def versions() -> dict[str, str]:
    """Returns the versions in use. Ours is that of the imported code, which in a clone may not be the installed one."""
    libraries = {name: importlib.metadata.version(name) for name in _PACKAGES}
    return {"python": platform.python_version(), "robust_jax": VERSION, **libraries}


def check(folder: Path, record: Record, experiment: Experiment, download: bool = False) -> None:
    """Refuses a folder that other values, data, code or files made. See `inputs_of` for `download`."""
    difference = experiment.config.differences(config_of(record))
    now = inputs.inputs_of(experiment, download and not difference)
    # An edited file may have changed a default too, and then it is the file that a user should hear of.
    changed = list(inputs.changed(record["inputs"], now, experiment)) if "inputs" in record else []
    if difference and not now["imports"].keys() & changed:
        is_longer = experiment.config["steps"] > record["config"]["steps"]
        advice = "Use another --workdir" + ", or `train --extend` to train it for longer" * is_longer
        raise UserError(f"{folder} was made by another config ({difference}). {advice}.")
    _check_optimizer(folder, record, experiment)
    if "inputs" not in record:
        changed = earlier_releases.changed_inputs(folder, record, experiment, now)
    for name, commit in record.get("commits", {}).items():
        if changed and changed[0].startswith(f"{name}/"):
            raise UserError(
                f"{name} has changed on the hub since {folder} was started. To train on the model as it was, give "
                f"{name.partition('@')[0]}@{commit} and another --workdir."
            )
    if changed:
        raise UserError(f"{changed[0]} has changed since {folder} was started. Restore it, or use another --workdir.")
    if names := ", ".join(_changed_data(record["data"], experiment)):
        raise UserError(
            f"The data has changed since {folder} was started ({names}). Restore it, or use another --workdir."
        )


def _optimizer_digest(experiment: Experiment) -> str | None:
    given = experiment.cache.optimizer
    return fingerprints.digest_of_closures(given.transformation) if given else None


def _check_optimizer(folder: Path, record: Record, experiment: Experiment) -> None:
    """Refuses another optax transformation. Its digest holds only as long as Python and optax stay the same."""
    then, now = record.get("optimizer"), _optimizer_digest(experiment)
    if then == now:
        return
    if then and now and any(record["versions"][name] != versions()[name] for name in ("python", "optax")):
        message = "%s was begun with another Python or optax, so it is up to you that its optimizer is the same."
        logging.getLogger(__name__).warning(message, folder)
        return
    begun = "another optimizer" if then and now else "an optax optimizer" if then else "the config's optimizer"
    advice = "Pass the same one to `train`" if then else "Leave out `optimizer`"
    raise UserError(f"{folder} was started with {begun}. {advice}, or use another --workdir.")


def _changed_data(stored: Mapping[str, Any], experiment: Experiment) -> list[str]:
    dataset = experiment.dataset
    before, now = stored["hashes"], dataset.hashes
    rules = {"groups": dataset.groups, "environments": dataset.environments}
    names = sorted(name for name in {*before, *now} if before.get(name) != now.get(name))
    return names + [f"its {name}" for name, rule in rules.items() if stored.get(name, rule) != rule]
