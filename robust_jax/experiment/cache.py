"""Caches what the runs of one command share: data, encoded examples, and the digests of what they load."""

import collections
import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from robust_jax.config.schema import Settings
from robust_jax.core import fingerprints
from robust_jax.core.capabilities import Capability
from robust_jax.core.errors import UserError
from robust_jax.core.storage import Path
from robust_jax.datasets.dataset import Dataset
from robust_jax.datasets.grouping import Grouping, number_groups
from robust_jax.datasets.loading import load_dataset
from robust_jax.datasets.settings import DataSettings
from robust_jax.input_pipeline.encoded import Encoded
from robust_jax.methods.shared import target_rows
from robust_jax.methods.shared.augmentation import Augmentation, Augmented, AugmentSettings, augment
from robust_jax.methods.shared.given_optimizer import GivenOptimizer
from robust_jax.models.pretrained import hub, sentence_files
from robust_jax.models.settings import DecodeSettings, ModelSettings
from robust_jax.prompting import demonstrations
from robust_jax.prompting.prompt import read_prompt
from robust_jax.readers import labels
from robust_jax.readers.features import require_text
from robust_jax.tasks import prompted
from robust_jax.tasks.base import Task
from robust_jax.tasks.registry import fit_task, is_published, published_task
from robust_jax.training import side_model
from robust_jax.training.devices import Devices
from robust_jax.training.evaluator import Evaluator, make_evaluators
from robust_jax.training.settings import ParallelSettings


@dataclasses.dataclass(frozen=True)
class Prepared:
    """Holds the rows, the task and the evaluators that trials with the same data and model share."""

    dataset: Dataset
    train: pd.DataFrame
    augmented: Augmented | None
    task: Task
    examples: Encoded
    evaluators: dict[str, Evaluator]
    _numbers: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)

    def group_numbers(self, rule: str) -> np.ndarray:
        """Returns the number of each training example's group under `rule`."""
        if rule not in self._numbers:
            names: Any = Grouping(rule, self.dataset.splits["train"]).names(self.train)
            self._numbers[rule] = number_groups(names)[0][self.examples.rows]
        return self._numbers[rule]


class RunCache:
    """Keeps the latest data sets, pretrained models and encoded examples for the next trial."""

    def __init__(self, optimizer: Any = None) -> None:
        self.optimizer = None if optimizer is None else GivenOptimizer.of(optimizer)  # in place of the config's
        self._datasets: collections.deque[tuple[DataSettings, Dataset]] = collections.deque(maxlen=2)
        self._hashes: dict[str, str] = {}
        self.prepare = functools.lru_cache(maxsize=2)(self._prepare)
        self.published = functools.lru_cache(maxsize=2)(hub.load)
        self.sentence_hashes = functools.cache(sentence_files.hashes)
        self._decoder = functools.lru_cache(maxsize=1)(published_task)
        self.kept: Path | None = None  # the folder that keeps generated rows
        self.cutting: set[tuple[str, int]] = set()  # the models and lengths of which a warning said that they cut rows
        self.without_label: set[str] = set()  # the rules of environments of which a note said that they lose it
        self.code_digest = functools.cache(fingerprints.digest)

    def dataset(self, settings: DataSettings) -> Dataset:
        for earlier, dataset in self._datasets:
            if settings in (earlier, dataclasses.replace(earlier, task=dataset.schema.name)):
                return dataset
        self._datasets.append((settings, load_dataset(settings)))
        return self._datasets[-1][1]

    def unchanged(self, hashes: Mapping[str, str]) -> dict[str, str]:
        """Returns the hashes, and refuses a file that an earlier trial saw with other contents."""
        for name, digest in hashes.items():
            if self._hashes.setdefault(name, digest) != digest:
                raise UserError(f"{name} changed while this command ran. Restore it, and give the command again.")
        return dict(hashes)

    def prepare_prompted(self, settings: Settings) -> Prepared:
        """Prepares a run of `prompting`, whose training rows are the prompt's demonstrations."""
        dataset, prompt = self.dataset(settings.data), read_prompt(settings.prompt)
        if (wanted := prompted.task_of(prompt)) != dataset.schema.name:
            raise UserError(f"{settings.prompt.file} is for {wanted}, and {dataset.name} is for {dataset.schema.name}.")
        train = dataset.splits["train"]
        require_text(train, "A prompt")
        if prompt.labels:
            names = labels.match_labels(train.drop_duplicates("label"), list(prompt.labels), dataset.name)["label"]
            own = dict(zip(names, train["label"].drop_duplicates(), strict=True))
            prompt = prompt.replace(labels={own.get(name, name): text for name, text in prompt.labels.items()})
        if not is_published(settings.model.name):
            raise UserError("A prompt needs a decoder. Give one, as in --model=distilbert/distilgpt2.")
        model = dataclasses.replace(settings.model, dropout=0.0, tuning="full")
        decoder = self._decoder(model, settings.decode)
        shown = demonstrations.draw(prompt, train, dataset.groups, settings.loop.seed)
        task = prompted.with_prompt(decoder.spec, prompt, settings.data.columns, shown)
        task.start_weights, task.published_hashes = decoder.start_weights, decoder.published_hashes
        evaluators = make_evaluators(task, dataset, Devices(settings.parallel))
        return Prepared(
            dataset,
            shown,
            None,
            task,
            task.encode(shown if len(shown) else dataset.splits[dataset.reported][:1]),
            evaluators,
        )

    def _prepare(
        self,
        data: DataSettings,
        augmentation: Augmentation | None,
        augment_settings: AugmentSettings,
        seed: int,
        model: ModelSettings,
        decode: DecodeSettings,
        parallel: ParallelSettings,
        head: tuple[tuple[str, Any], ...],
        with_target_words: bool,
    ) -> Prepared:
        dataset = self.dataset(data)
        augmented = (
            augment(dataset, augmentation, augment_settings, seed, self.kept, side_model.tune) if augmentation else None
        )
        train = augmented.train if augmented else dataset.splits["train"]
        # A word's count decides whether a decoder learns it, and recombination adds no words.
        learned_from = dataset.splits["train"] if dataset.schema.can(Capability.GENERATION) else train
        if with_target_words:
            target = target_rows.sample(dataset)
            learned_from = pd.concat([learned_from.filter(target.columns), target], ignore_index=True)
        task = fit_task(dataset.schema.name, learned_from, model, decode, dict(head))
        evaluators = make_evaluators(task, dataset, Devices(parallel))
        return Prepared(dataset, train, augmented, task, task.encode(train), evaluators)
