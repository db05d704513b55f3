"""Goes on in a folder that an earlier release began. `config/migrations.py` says what differs, and this acts on it."""

import hashlib
import logging
from collections.abc import Mapping
from typing import Any

from robust_jax.config import migrations
from robust_jax.core import storage
from robust_jax.core.errors import UserError
from robust_jax.core.storage import Path
from robust_jax.datasets.grouping import without_label
from robust_jax.experiment.experiment import Experiment
from robust_jax.experiment.inputs import Inputs
from robust_jax.experiment.integrity import RECORD
from robust_jax.readers import files

_OF_AN_ATTEMPT = ("checkpoints", "stages", "tensorboard", "metrics.jsonl")

_log = logging.getLogger(__name__)


def go_on(folder: Path, stored: Mapping[str, Any], experiment: Experiment) -> None:
    """Warns of what will differ. Checkpoints that no longer fit are set aside, with the record that they belong to."""
    if not (changes := _changes(stored, experiment)):
        return
    message = f"{folder} was begun by an earlier release, and {', and '.join(one.description for one in changes)}."
    if any(one.starts_anew for one in changes):
        aside = folder / f"as_of_format_{stored['format']}"
        storage.set_aside(folder, [name for name in _OF_AN_ATTEMPT if (folder / name).exists()], aside)
        if not (aside / RECORD).exists():
            storage.write_text(aside / RECORD, (folder / RECORD).read_text(encoding="utf-8"))
        stored["origin"].clear()  # so that it takes up no stage of that release
        message += f" It trains from the start, and its checkpoints are kept in {aside}."
    _log.warning("%s", message)


def check_extendable(folder: Path, stored: Mapping[str, Any], experiment: Experiment) -> None:
    if stored["format"] < storage.FORMAT and any(one.starts_anew for one in _changes(stored, experiment)):
        raise UserError(f"{folder} was made by an earlier release, whose checkpoints do not fit. Train anew.")


def changed_inputs(folder: Path, stored: Mapping[str, Any], experiment: Experiment, now: Inputs) -> list[str]:
    """Returns the pretrained weight files if they changed. Of all that a run loads, format 1 recorded only those."""
    if unchecked := [*now["imports"], *now["word_list"]] or [f"the {name}" for name in now["code"]]:
        message = "%s has format 1, which did not record the contents of %s. After an edit, use another --workdir."
        _log.warning(message, folder, " or ".join(unchecked))
    if not now["model"]:
        return []
    paths = experiment.cache.published(experiment.settings.model.name).weight_files
    digest = hashlib.sha256("".join(map(files.remembered_hash, paths)).encode()).hexdigest()
    return [] if digest == stored["model_hash"] else list(map(str, paths))


def _changes(stored: Mapping[str, Any], experiment: Experiment) -> list[migrations.Change]:
    splits, method = experiment.dataset.splits, experiment.method
    rows, partitions = {name: len(table) for name, table in splits.items()}, len(method.needs) + len(method.inferred)
    rule, inferred = experiment.dataset.environments, method.inferred
    lost_label = "environments" not in inferred if inferred else rule != without_label(rule)
    lost_label &= method.algorithm.needs == "environments"
    today = migrations.RunToday(
        experiment.config.values,
        rows,
        {*splits["train"]},
        experiment.dataset.notes,
        method.parts,
        partitions,
        lost_label,
    )
    return list(migrations.changes(stored, today))
