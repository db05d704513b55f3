"""Builds what a run needs, and refuses what cannot work, before anything is written."""

import dataclasses
import functools
from typing import Any

import numpy as np
import pandas as pd

from robust_jax.augment.augmentation import Augmented, AugmentSettings, augment
from robust_jax.config import schema
from robust_jax.core.errors import UserError, unknown
from robust_jax.datasets.dataset import VALIDATION_SPLITS, Dataset
from robust_jax.datasets.grouping import Grouping, number_groups
from robust_jax.datasets.loading import load_dataset
from robust_jax.datasets.settings import DataSettings
from robust_jax.input_pipeline.encoded import Encoded
from robust_jax.models.settings import DecodeSettings, ModelSettings
from robust_jax.tasks.base import Task
from robust_jax.tasks.registry import fit_task
from robust_jax.training.devices import Devices
from robust_jax.training.evaluator import SplitEvaluator, make_evaluators
from robust_jax.training.plan import Plan
from robust_jax.training.settings import ParallelSettings
from robust_jax.training.trainer import Trainer


@dataclasses.dataclass(frozen=True)
class Prepared:
    """What trials with the same data and model share."""

    dataset: Dataset
    train: pd.DataFrame
    augmented: Augmented | None
    task: Task
    examples: Encoded
    evaluators: dict[str, SplitEvaluator]
    group_numbers: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)  # by rule, filled on demand


class RunCache:
    """Makes runs' parts, and keeps the latest ones for the next trial."""

    def __init__(self) -> None:
        self.dataset = functools.lru_cache(maxsize=2)(load_dataset)
        self._prepare = functools.lru_cache(maxsize=2)(self._prepare_afresh)

    def prepare(self, values: schema.Values) -> Prepared:
        settings, assembly = schema.settings_of(values), schema.assembly_of(values)
        dataset = self.dataset(settings.data)
        assembly.check_task(dataset.task, dataset.name)
        augmentation = dataclasses.replace(settings.augment, name=assembly.augment or settings.augment.name)
        seed = 0 if augmentation.name in ("none", "revisions") else settings.seed
        model = dataclasses.replace(settings.model, dropout=0.0)  # the rate is traced, and no part of the network
        return self._prepare(settings.data, augmentation, seed, model, settings.decode, settings.parallel)

    def plan(self, values: schema.Values) -> Plan:
        """Before any stage."""
        prepared, assembly = self.prepare(values), schema.assembly_of(values)
        balanced = "groups" if values["sampling"] == "balanced" else None
        if assembly.infers_groups:  # stand-ins, which let settings be checked before the real ones are known
            groups = np.arange(len(prepared.train), dtype=np.int32) % 2
        else:
            groups = _training_groups(prepared, assembly.needs or balanced, values["method"])
        examples = prepared.examples.with_columns(group=groups[prepared.examples.rows])
        return Plan(examples, np.ones(len(examples), np.int32))

    def trainer(self, values: schema.Values, plan: Plan | None = None) -> Trainer:
        settings, assembly, prepared = schema.settings_of(values), schema.assembly_of(values), self.prepare(values)
        _check_select(settings.select, prepared.evaluators)
        parts = assembly.algorithm, assembly.criterion, settings.optimizer
        return Trainer(
            prepared.task, plan or self.plan(values), *parts, settings.model.dropout, settings, settings.parallel
        )

    def _prepare_afresh(
        self,
        data: DataSettings,
        augmentation: AugmentSettings,
        seed: int,
        model: ModelSettings,
        decode: DecodeSettings,
        parallel: ParallelSettings,
    ) -> Prepared:
        dataset = self.dataset(data)
        augmented = None if augmentation.name == "none" else augment(dataset, augmentation, seed)
        train = augmented.train if augmented else dataset.splits["train"]
        # A word's count decides whether a decoder learns it, and recombination adds no words.
        task = fit_task(dataset.task, dataset.splits["train"] if dataset.task == "seq2seq" else train, model, decode)
        evaluators = make_evaluators(task, dataset, Devices(parallel))
        return Prepared(dataset, train, augmented, task, task.encode(train), evaluators)


def _training_groups(prepared: Prepared, needs: str | None, method: str) -> np.ndarray:
    dataset = prepared.dataset
    if needs is None:
        return np.zeros(len(prepared.train), np.int32)
    rule = dataset.environments if needs == "environments" else dataset.groups or dataset.environments
    if not rule:
        raise UserError(
            f"{method} needs {needs} here, and {dataset.name} has none. Set data.columns.group to a column, or "
            f"data.{needs} to a rule such as 'length(3)'."
        )
    if rule not in prepared.group_numbers:
        names: Any = Grouping(rule, dataset.splits["train"]).names(prepared.train)
        prepared.group_numbers[rule] = number_groups(names)[0]
    if prepared.group_numbers[rule].max() < 1:
        raise UserError(
            f"{method} needs at least two {needs} in training, and {rule!r} gives one. Change data.{needs}."
        )
    return prepared.group_numbers[rule]


def _check_select(select: str, evaluators: dict[str, SplitEvaluator]) -> None:
    allowed = [
        f"{split}/{metric}"
        for split in VALIDATION_SPLITS
        if split in evaluators
        for metric in evaluators[split].metrics
    ]
    if select == "last" or select in allowed:
        return
    if not allowed:
        raise UserError(f"select={select} needs a validation split. Set data.validation or data.validation_fraction.")
    raise unknown("validation score to select by", select, ["last", *allowed])
