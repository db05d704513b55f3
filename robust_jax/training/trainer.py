"""Joins a task, an algorithm, examples and devices into something that can make steps."""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np

from robust_jax.algorithms.base import Algorithm, Learner
from robust_jax.data.encoded import Encoded
from robust_jax.data.packing import Packer
from robust_jax.optim import Optimizer
from robust_jax.tasks.base import Task
from robust_jax.training import devices
from robust_jax.training.batches import Batches, make_sampler
from robust_jax.training.settings import LoopSettings, ParallelSettings
from robust_jax.training.step import Logs, Recipe
from robust_jax.types import Tree

_LONGEST_CHUNK = 100
_CHUNK_TOKENS = 2**19
_CHUNK_FLOPS = {"cpu": 5e10}  # about a second; an accelerator gets _ACCELERATOR_CHUNK_FLOPS
_ACCELERATOR_CHUNK_FLOPS = 1e14


class Chunk(NamedTuple):
    learner: Learner  # after these steps
    first: int
    steps: int
    logs: Logs


class Trainer:
    """`examples` must have a `group` column, numbered from 0 with no gaps."""

    def __init__(
        self,
        task: Task,
        examples: Encoded,
        algorithm: Algorithm,
        optimizer: Optimizer,
        dropout: float,
        loop: LoopSettings,
        parallel: ParallelSettings,
    ) -> None:
        self.task, self.loop, self.devices = task, loop, devices.Devices(parallel)
        groups = examples.columns["group"]
        packer = Packer(examples, task.layout if parallel.packing else "padded")
        sampler = make_sampler(groups, algorithm, loop)
        self.batches = Batches(packer, sampler, algorithm.separate_environments, self.devices.count, parallel)
        sizes = np.bincount(groups).astype(np.float32)
        self._recipe = self.devices.replicate(
            Recipe(algorithm, optimizer, np.uint32(loop.seed), loop.steps, dropout or None, sizes)
        )

    def check(self) -> None:
        """Traces the network, so that settings that it refuses are refused before anything is written."""
        devices.initial_params.eval_shape(self.task.network, np.uint32(0), self.batches.example_block())

    def initial_learner(self) -> Learner:
        params = devices.initial_params(self.task.network, np.uint32(self.loop.seed), self.batches.example_block())
        learner: Learner = self.devices.replicate(devices.initial_learner({"model": params}, self._recipe))
        return learner

    def advance(self, learner: Learner, start: int, stop: int) -> Iterator[Chunk]:
        """Queues the steps up to `stop`, a chunk at a time."""
        run = self.devices.train_function(self.task.network)
        for count, batches in self.batches.chunks(self.loop.seed, start, stop, self._chunk_size(learner.params)):
            learner, logs = run(learner, self.devices.shard(batches), self._recipe, np.int32(start), np.int32(count))
            yield Chunk(learner, start, count, logs)
            start += count

    def flops_per_step(self, params: Tree) -> float:
        """The usual estimate: six operations for each token and each weight that is not an embedding."""
        weights = sum(x.size for path, x in jax.tree.leaves_with_path(params) if "embedding" not in str(path[-1]))
        return 6.0 * weights * self.batches.tokens_per_step

    def _chunk_size(self, params: Tree) -> int:
        budget = _CHUNK_FLOPS.get(jax.default_backend(), _ACCELERATOR_CHUNK_FLOPS) * self.devices.count
        most = min(budget / max(self.flops_per_step(params), 1), _CHUNK_TOKENS / max(self.batches.tokens_per_step, 1))
        return int(np.clip(most, 1, _LONGEST_CHUNK))
