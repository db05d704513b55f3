"""Runs a network over a whole split, in one compiled shape, counting each example once."""

import functools
import math
from collections.abc import Callable

import jax
import numpy as np

from robust_jax.core import hosts, stopping
from robust_jax.core.progress import Progress
from robust_jax.core.types import Array, Batch, PyTree
from robust_jax.input_pipeline import shapes
from robust_jax.input_pipeline.packing import Packer, Shape
from robust_jax.tasks.base import Inference
from robust_jax.training.devices import Devices

_TOKENS_PER_BLOCK = {"flat": 16_384, "packed": 2048, "padded": 4096}
_MOST_DECODED = 64  # a block decodes until its slowest row ends
_BLOCKS_IN_FLIGHT = 8


class Predictor:
    def __init__(self, inference: Inference, devices: Devices) -> None:
        self._inference, self._devices = inference, devices
        self._packer = packer = Packer(inference.inputs, inference.layout)
        total = len(inference.inputs)
        lengths = packer.lengths(np.arange(total)[:, None]).sum(axis=(1, 2))
        tokens = _TOKENS_PER_BLOCK[packer.layout] * (1 if jax.default_backend() == "cpu" else 8)
        size = 2 ** int(math.log2(max(1, min(tokens / max(lengths.mean(), 1), 2 * total / devices.count))))
        size = min(size, _MOST_DECODED * tokens // 4096) if packer.layout == "padded" else size
        blocks = shapes.round_up(total / size, devices.count)
        order = np.pad(np.argsort(lengths, kind="stable"), (0, blocks * size - total), constant_values=-1)
        # Decoding wants rows of like length together. Packing wants the same mix of lengths in every block.
        order = order.reshape(blocks, size) if packer.layout == "padded" else order.reshape(size, blocks).T
        self._examples = order.reshape(-1, devices.count, size)
        widths = tuple(map(_coarse, packer.needed_widths(order).max(axis=0)))
        rows = int(packer.needed_rows(order, widths).max())
        self._shape = Shape(_coarse(rows) if packer.layout == "packed" else rows, widths)

    def __call__(self, params: PyTree, names: tuple[str, ...] = ()) -> dict[str, np.ndarray]:
        """With `names`, only those results are kept."""
        results: list[PyTree] = []
        progress = Progress("predicting", len(self._examples), "batch")
        for index, examples in enumerate(self._examples):
            if not hosts.several():  # which stop only where they have agreed to
                stopping.raise_if_asked()
            batch = self._packer.pack(examples[self._devices.own], np.arange(examples.shape[-1]), self._shape)
            outputs = _run(self._inference.function, params, self._devices.shard(batch))
            results.append(self._devices.whole({name: outputs[name] for name in names or outputs}))
            if index >= _BLOCKS_IN_FLIGHT:
                results[index - _BLOCKS_IN_FLIGHT] = jax.device_get(results[index - _BLOCKS_IN_FLIGHT])
                progress.add(1)
        progress.close()
        order = self._examples.ravel()
        places = np.argsort(order)[(order < 0).sum() :]
        joined = jax.tree.map(lambda *parts: np.concatenate(parts), *jax.device_get(results))
        return {name: values.reshape(len(order), *values.shape[2:])[places] for name, values in joined.items()}


@functools.partial(jax.jit, static_argnums=0)
def _run(function: Callable[[PyTree, Batch], dict[str, Array]], params: PyTree, blocks: Batch) -> dict[str, Array]:
    if len(blocks.slots) > 1:
        return jax.vmap(function, in_axes=(None, 0))(params, blocks)
    results = function(params, jax.tree.map(lambda x: x[0], blocks))
    return {name: values[None] for name, values in results.items()}


def _coarse(size: int) -> int:
    """Rounds up by at most a quarter, so that similar splits share a program."""
    return shapes.round_up(size, max(4, 2 ** (int(size).bit_length() - 3)))
