"""What the runs of one command share: data, encoded examples, and the digests of what they load."""

import collections
import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from robust_jax.augment.augmentation import Augmented, AugmentSettings, augment
from robust_jax.core import fingerprints
from robust_jax.core.capabilities import Capability
from robust_jax.core.errors import UserError
from robust_jax.datasets.dataset import Dataset
from robust_jax.datasets.grouping import Grouping, number_groups
from robust_jax.datasets.loading import load_dataset
from robust_jax.datasets.settings import DataSettings
from robust_jax.input_pipeline.encoded import Encoded
from robust_jax.models.pretrained import hub
from robust_jax.models.settings import DecodeSettings, ModelSettings
from robust_jax.tasks.base import Task
from robust_jax.tasks.registry import fit_task
from robust_jax.training.devices import Devices
from robust_jax.training.evaluator import Evaluator, make_evaluators
from robust_jax.training.settings import ParallelSettings


@dataclasses.dataclass(frozen=True)
class Prepared:
    """What trials with the same data and model share."""

    dataset: Dataset
    train: pd.DataFrame
    augmented: Augmented | None
    task: Task
    examples: Encoded
    evaluators: dict[str, Evaluator]
    _numbers: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)

    def group_numbers(self, rule: str) -> np.ndarray:
        """Of each training example."""
        if rule not in self._numbers:
            names: Any = Grouping(rule, self.dataset.splits["train"]).names(self.train)
            self._numbers[rule] = number_groups(names)[0][self.examples.rows]
        return self._numbers[rule]


class RunCache:
    """Keeps the latest of each for the next trial."""

    def __init__(self) -> None:
        self._datasets: collections.deque[tuple[DataSettings, Dataset]] = collections.deque(maxlen=2)
        self._hashes: dict[str, str] = {}
        self.prepare = functools.lru_cache(maxsize=2)(self._prepare)
        self.published = functools.lru_cache(maxsize=2)(hub.load)
        self.code_digest = functools.cache(fingerprints.digest)

    def dataset(self, settings: DataSettings) -> Dataset:
        for earlier, dataset in self._datasets:
            if settings in (earlier, dataclasses.replace(earlier, task=dataset.schema.name)):
                return dataset
        self._datasets.append((settings, load_dataset(settings)))
        return self._datasets[-1][1]

    def unchanged(self, hashes: Mapping[str, str]) -> dict[str, str]:
        """Refuses a file that an earlier trial saw with other contents."""
        for name, digest in hashes.items():
            if self._hashes.setdefault(name, digest) != digest:
                raise UserError(f"{name} changed while this command ran. Restore it, and give the command again.")
        return dict(hashes)

    def _prepare(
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
        learned_from = dataset.splits["train"] if dataset.schema.can(Capability.GENERATION) else train
        task = fit_task(dataset.schema.name, learned_from, model, decode)
        evaluators = make_evaluators(task, dataset, Devices(parallel))
        return Prepared(dataset, train, augmented, task, task.encode(train), evaluators)
