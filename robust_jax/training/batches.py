"""The input pipeline: from step numbers to chunks of packed batches."""

import concurrent.futures
import itertools
from collections.abc import Iterator

import jax
import numpy as np
from jaxtyping import Int

from robust_jax.core.errors import UserError
from robust_jax.core.types import Batch
from robust_jax.input_pipeline import shapes
from robust_jax.input_pipeline.packing import Packer, Shape
from robust_jax.input_pipeline.sampling import Sampler, deal_slots
from robust_jax.methods.shared.algorithm import Algorithm
from robust_jax.methods.shared.plan import Plan
from robust_jax.training.devices import Devices
from robust_jax.training.settings import LoopSettings, ParallelSettings

_MOST_ENVIRONMENTS = 16
_MOST_SHAPES = 5
_PLANNING_EXAMPLES = 2**16  # drawn with a fixed seed, so that all trials of a sweep get the same shapes


def make_sampler(plan: Plan, groups: Int[np.ndarray, " entry"], algorithm: Algorithm, loop: LoopSettings) -> Sampler:
    if loop.sampling == "uniform":
        if algorithm.separate_environments:
            raise UserError("This method takes a batch from each environment, so sampling cannot be uniform.")
        return Sampler(np.zeros_like(groups), loop.batch_size, 1, plan.members, plan.partners)
    available = int(groups.max()) + 1
    by_environment = algorithm.needs == "environments"
    if by_environment and available < 2:
        raise UserError(
            "The method's stages leave one environment, so there is nothing to compare. Use group_dro or erm."
        )
    fitting = loop.batch_size // 2 if by_environment else loop.batch_size
    count = min(available, loop.groups_per_batch or min(fitting, _MOST_ENVIRONMENTS if by_environment else fitting))
    if count > fitting or (by_environment and count < 2):
        raise UserError(
            f"batch_size {loop.batch_size} does not suit {count} groups per batch. Invariance methods need at least "
            "two environments of two examples each. Change batch_size or groups_per_batch."
        )
    return Sampler(groups, loop.batch_size, count, plan.members, plan.partners)


class Batches:
    def __init__(
        self,
        packer: Packer,
        sampler: Sampler,
        separate: bool,
        devices: Devices,
        parallel: ParallelSettings,
        planning: Sampler | None = None,
    ) -> None:
        """Plans its shapes for the batches of `planning`, if that is not the `sampler`."""
        self._packer, self.sampler, self._own = packer, sampler, devices.own
        parts = sampler.shares if separate else 0 * sampler.shares
        self._slots = deal_slots(parts, devices.count, parallel.microbatches)
        self._sample = self._examples(
            planning or sampler, 0, np.arange(np.clip(_PLANNING_EXAMPLES // sampler.batch_size, 32, 512))
        )
        self._most_shapes, self.shapes = parallel.shapes, list[Shape]()
        lengths = packer.lengths(self._sample)
        totals = lengths.reshape(-1, lengths.shape[-1]).sum(axis=0)
        self.stream_tokens: list[float] = (totals / len(self._sample)).tolist()
        self.tokens_per_step = sum(self.stream_tokens)

    def plan_shapes(self, compile_share: float) -> None:
        """Plans the shapes, before `chunks`. `compile_share` is a shape's compile time over the run's step time."""
        most, least_gain = (self._most_shapes, 0.0) if self._most_shapes else (_MOST_SHAPES, compile_share)
        self.shapes = shapes.plan_shapes(self._packer, self._sample, most, least_gain)

    def example_block(self) -> Batch:
        """Returns one block with the right types, to initialise a network."""
        first = np.zeros(1, np.int64)
        widths = tuple(np.maximum(self._packer.needed_widths(first), 1).tolist())
        return self._packer.pack(first, first, Shape(self._packer.encoded.sequences_per_example, widths))

    def in_largest_shape(self, size: int) -> Batch:
        """Returns a chunk in the largest planned shape."""
        return _as_chunk(self._packer.pack(self._sample[:1], self._slots, self.shapes[-1]), size)

    def chunks(self, seed: int, start: int, stop: int, size: int) -> Iterator[tuple[int, Batch]]:
        """Yields each chunk's step count and this process's batches [shard, size, part, microbatch, ...]."""
        packed = self._packed_chunks(seed, start, stop, size)
        return packed if jax.config.values["jax_cpu_enable_async_dispatch"] else _one_ahead(packed)

    def _packed_chunks(self, seed: int, start: int, stop: int, size: int) -> Iterator[tuple[int, Batch]]:
        for first in range(start, stop, max(size, 64)):
            examples = self._examples(self.sampler, seed, np.arange(first, min(first + max(size, 64), stop)))
            assigned = shapes.assign_shapes(self._packer, self.shapes, examples)
            for shape, same in itertools.groupby(range(len(examples)), key=assigned.__getitem__):
                while steps := list(itertools.islice(same, size)):
                    batch = self._packer.pack(examples[steps, self._own], self._slots[self._own], shape)
                    yield len(steps), _as_chunk(batch, size)

    def _examples(self, sampler: Sampler, seed: int, steps: np.ndarray) -> np.ndarray:
        return np.where(self._slots >= 0, sampler.draw(seed, steps)[:, self._slots], -1)


def _one_ahead(chunks: Iterator[tuple[int, Batch]]) -> Iterator[tuple[int, Batch]]:
    """Packs the next chunk in another thread, for when steps run in the calling one."""
    with concurrent.futures.ThreadPoolExecutor(1) as packer:
        coming = packer.submit(next, chunks, None)
        while chunk := coming.result():
            coming = packer.submit(next, chunks, None)
            yield chunk


def _as_chunk(steps: Batch, size: int) -> Batch:
    return jax.tree.map(lambda x: _padded(x, size).swapaxes(0, 1), steps)


def _padded(x: np.ndarray, size: int) -> np.ndarray:
    return x if len(x) == size else np.concatenate([x, np.zeros((size - len(x), *x.shape[1:]), x.dtype)])
