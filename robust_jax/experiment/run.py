"""Starts or resumes a run, and writes its predictions and results."""

import logging
import pathlib
from typing import Any

import pandas as pd

from robust_jax import storage
from robust_jax.config import schema
from robust_jax.data.dataset import VALIDATION_SPLITS
from robust_jax.errors import DivergedError
from robust_jax.experiment import record
from robust_jax.experiment.setup import Prepared, Workshop
from robust_jax.training import loop
from robust_jax.training.trainer import Trainer
from robust_jax.types import Tree

RESULTS, FAILURE = "results.json", "failure.json"
_log = logging.getLogger(__name__)


def run(
    values: schema.Values, folder: pathlib.Path, workshop: Workshop | None = None, title: str = ""
) -> dict[str, Any]:
    """Returns what `results.json` holds."""
    workshop = workshop or Workshop()
    settings = schema.settings_of(values)
    dataset = workshop.dataset(settings.data)
    if (folder / record.NAME).exists():
        record.check(folder, values, dataset)
        if (folder / RESULTS).exists():
            return storage.read_record(folder / RESULTS)
    trainer, prepared = workshop.trainer(values), workshop.prepare(settings)
    trainer.check()
    with storage.claim(folder, record.NAME):
        if (folder / record.NAME).exists():
            record.check(folder, values, dataset)  # another command may have got here first
        else:
            record.write(folder, values, dataset, trainer.devices.count)
        _write_learned(folder, prepared)
        try:
            results = _train_and_score(trainer, prepared, folder, title or settings.method)
        except DivergedError as error:
            storage.write_record(folder / FAILURE, {"message": str(error)})
            raise
        (folder / FAILURE).unlink(missing_ok=True)
        storage.write_record(folder / RESULTS, {"method": settings.method, "seed": settings.seed, **results})
    return storage.read_record(folder / RESULTS)


def _write_learned(folder: pathlib.Path, prepared: Prepared) -> None:
    for name, content in prepared.task.artifacts.items():
        storage.write_record(folder / f"{name}.json", {name: content})
    if prepared.augmented:
        storage.write_record(folder / "augmentation.json", prepared.augmented.details)
    cut = {"train": prepared.examples.truncated, **{name: e.truncated for name, e in prepared.evaluators.items()}}
    if counts := ", ".join(f"{count:,} in {name}" for name, count in cut.items() if count):
        _log.warning("Rows longer than the model's limit are cut to it: %s. See model.max_length.", counts)


def _train_and_score(trainer: Trainer, prepared: Prepared, folder: pathlib.Path, title: str) -> dict[str, Any]:
    evaluators = prepared.evaluators
    watched = [name for name in evaluators if trainer.loop.track_test or name in VALIDATION_SPLITS]
    latest: dict[str, pd.DataFrame] = {}

    def evaluate(params: Tree) -> dict[str, float]:
        latest.update({name: evaluators[name].predict(params) for name in watched})
        return {
            f"{name}/{metric}": score
            for name in watched
            for metric, score in evaluators[name].headline(latest[name]).items()
        }

    selected = loop.train(trainer, evaluate, folder, title)
    splits = {}
    for name, evaluator in evaluators.items():
        known = name in latest and selected.step == trainer.loop.steps
        predictions = latest[name] if known else evaluator.predict(selected.params)
        storage.write_lines(folder / "predictions" / f"{name}.jsonl", evaluator.rows(predictions).to_dict("records"))
        splits[name] = evaluator.scores(predictions)
    results = {"step": selected.step, "select": trainer.loop.select, "metrics": prepared.task.metrics, "splits": splits}
    return {**results, "augmentation": prepared.augmented.counts} if prepared.augmented else results
