"""Joins a task, an algorithm, examples and devices into something that can make steps."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from robust_jax.algorithms.base import Algorithm, TrainState
from robust_jax.algorithms.criterion import Criterion
from robust_jax.algorithms.optimizer import Optimizer
from robust_jax.core.types import ABSENT, PyTree, flat, nested
from robust_jax.input_pipeline.packing import Packer
from robust_jax.models.pretrained import tuning
from robust_jax.tasks.base import Task
from robust_jax.training import devices
from robust_jax.training.batches import Batches, make_sampler
from robust_jax.training.plan import Plan
from robust_jax.training.settings import LoopSettings, ParallelSettings
from robust_jax.training.train_step import Hyperparameters, Logs

_LONGEST_CHUNK = 100
_CHUNK_TOKENS = 2**19
_USUAL_WIDTH = 256
_CHUNK_FLOPS = {"cpu": 5e10}  # about a second; an accelerator gets _ACCELERATOR_CHUNK_FLOPS
_ACCELERATOR_CHUNK_FLOPS = 1e14


class Chunk(NamedTuple):
    train_state: TrainState  # after these steps
    first: int
    steps: int
    logs: Logs


class Trainer:
    def __init__(
        self,
        task: Task,
        plan: Plan,
        algorithm: Algorithm,
        criterion: Criterion,
        optimizer: Optimizer,
        dropout: float,
        loop: LoopSettings,
        parallel: ParallelSettings,
    ) -> None:
        self.task, self.loop, self.devices, self._plan = task, loop, devices.Devices(parallel), plan
        self.parallel, groups = parallel, plan.sampled_partition(algorithm.needs)
        packer = Packer(plan.examples.replace(groups=groups), task.layout if parallel.packing else "padded")
        sampler = make_sampler(plan, groups[plan.members], algorithm, loop)
        self.batches = Batches(packer, sampler, algorithm.separate_environments, self.devices, parallel)
        sizes = np.bincount(groups[plan.members]).astype(np.float32)
        kinds = type(algorithm), type(criterion)
        traced: Any = np.uint32(loop.seed), loop.steps, dropout or ABSENT, sizes  # arrays, once they are placed
        self._hyperparameters = Hyperparameters(algorithm, criterion, optimizer, *traced, frozen={}, kinds=kinds)  # type: ignore[misc]

    def check(self) -> None:
        """Traces the network, so that settings that it refuses are refused before anything is written."""
        block = self.batches.example_block()
        devices.initial_weights.eval_shape(self.task.network, np.uint32(0), block, self.task.start_weights)

    def initial_state(self) -> TrainState:
        """Comes first, since it also sets the frozen weights aside."""
        network, block, given = (
            self.task.network,
            self.batches.example_block(),
            self._plan.start or self.task.start_weights,
        )
        weights = devices.initial_weights(network, np.uint32(self.loop.seed), block, given)
        chosen = self._plan.tuning or self.task.spec.model.tuning
        frozen = {path: weights.pop(path) for path in list(weights) if not tuning.is_trained(chosen, path)}
        hyperparameters = self._hyperparameters.replace(frozen=frozen)
        train_state: TrainState = self.devices.place(
            devices.initial_state(network, nested(weights), hyperparameters, block)
        )
        self._hyperparameters = self.devices.place(hyperparameters)
        return train_state

    def network_params(self, params: PyTree) -> PyTree:
        """From a train state's."""
        return self._hyperparameters.whole(params["model"])

    def advance(self, train_state: TrainState, start: int, stop: int) -> Iterator[Chunk]:
        """Queues the steps up to `stop`, a chunk at a time."""
        run = self.devices.train_function(self.task.network)
        for count, batches in self.batches.chunks(self.loop.seed, start, stop, self._chunk_size(train_state.params)):
            train_state, logs = run(
                train_state, self.devices.shard(batches), self._hyperparameters, np.int32(start), np.int32(count)
            )
            yield Chunk(train_state, start, count, logs)
            start += count

    def flops_per_step(self, params: PyTree) -> float:
        """The usual estimate: six operations for each real token and each weight of the layers that it passes.

        It leaves out attention's scores and embeddings, and counts a shared layer once.
        """
        weights = {path: x.size for path, x in flat(self.network_params(params)).items() if "embedding" not in path}
        tokens = self.batches.stream_tokens

        def passing(path: str) -> float:
            of_source = "encoder" in path or "cross/key" in path or "cross/value" in path
            return tokens[0] if of_source else tokens[-1]

        return 6.0 * sum(size * passing(path) for path, size in weights.items())

    def _chunk_size(self, params: PyTree) -> int:
        budget = _CHUNK_FLOPS.get(jax.default_backend(), _ACCELERATOR_CHUNK_FLOPS) * self.devices.count
        if self.task.layout != "flat":  # attention's cost, which the estimate leaves out, grows with a row's width
            budget /= max(1, max(self.batches.shapes[-1].widths) / _USUAL_WIDTH)
        most = min(budget / max(self.flops_per_step(params), 1), _CHUNK_TOKENS / max(self.batches.tokens_per_step, 1))
        return int(np.clip(most, 1, _LONGEST_CHUNK))
