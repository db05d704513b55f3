"""Holds all collectives, and the sharding constraints inside a step."""

import contextvars
import dataclasses
from collections.abc import Callable

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from robust_jax.core.types import Array, Batch, PyTree

AXIS = "data"

_mapping: contextvars.ContextVar["Shards | None"] = contextvars.ContextVar("mapping", default=None)


@dataclasses.dataclass(frozen=True)
class Shards:
    """Names the devices that share a batch. Under `jit` there is no axis: arrays are global and sums are identities."""

    axis: str | None = None  # under `pmap`
    mesh: Mesh | None = None  # under `jit`
    split_weights: bool = False

    @property
    def count(self) -> int:
        return 1 if self.axis is None else int(jax.lax.axis_size(self.axis))

    @property
    def devices(self) -> int:
        """Returns the number of devices, under `jit` as under `pmap`."""
        return self.count if self.mesh is None else self.mesh.size

    def sum(self, tree: PyTree) -> PyTree:
        return tree if self.axis is None else jax.lax.psum(tree, self.axis)

    def mean(self, tree: PyTree) -> PyTree:
        return tree if self.axis is None else jax.lax.pmean(tree, self.axis)

    def unvarying(self, tree: PyTree) -> PyTree:
        """Tells `shard_map` that the devices' copies are equal. It adds up the gradients only of such arrays."""

        def of(x: Array) -> Array:
            return jax.lax.pmax(x, self.axis) if self.axis in jax.typeof(x).manual_axis_type.varying else x

        return jax.tree.map(of, tree)

    def gather(self, values: Array) -> Array:
        """Concatenates every shard's values, and gives each device the whole result."""
        if self.mesh is not None:
            return jax.lax.with_sharding_constraint(values, NamedSharding(self.mesh, PartitionSpec()))
        return values if self.axis is None else jax.lax.all_gather(values, self.axis, tiled=True)

    def by_row(self, tree: PyTree) -> PyTree:
        """Divides each array between the devices along its first axis. It acts only under `jit`."""
        if self.mesh is None:
            return tree
        rows = NamedSharding(self.mesh, PartitionSpec(AXIS))
        return jax.tree.map(lambda x: jax.lax.with_sharding_constraint(x, rows) if x.ndim else x, tree)

    def split(self, tree: PyTree) -> PyTree:
        """Splits arrays as they are made, if weights are split, so that no device ever holds all of them."""
        if self.mesh is None or not self.split_weights:
            return tree
        return jax.lax.with_sharding_constraint(tree, layout(tree, self.mesh, True))

    def map(self, function: Callable[[Batch], PyTree], blocks: Batch) -> PyTree:
        """Runs `function` on each shard's block. Inside it, `whole_on_device` and `on_each_device` take effect."""
        if self.mesh is None or self.mesh.size == 1:
            return mapped(function)(blocks)
        token = _mapping.set(self)
        try:
            return jax.vmap(lambda block: whole_on_device(function(block)), spmd_axis_name=AXIS)(blocks)
        finally:
            _mapping.reset(token)


def layout(tree: PyTree, mesh: Mesh, split: bool) -> PyTree:
    """Returns each array's sharding. If `split`, a matrix is split along its first axis that the devices divide."""

    def sharding(x: Array) -> NamedSharding:
        axes = [axis for axis, size in enumerate(np.shape(x)) if split and np.ndim(x) > 1 and size % mesh.size == 0]
        return NamedSharding(mesh, PartitionSpec(*[None] * axes[0], AXIS) if axes else PartitionSpec())

    return jax.tree.map(sharding, tree)


def whole_on_device(tree: PyTree) -> PyTree:
    """Gathers a weight for its use, or keeps a block's activation on its device. It acts only if weights are split."""
    shards = _mapping.get()
    if shards is None or shards.mesh is None or not shards.split_weights:
        return tree
    return jax.lax.with_sharding_constraint(tree, NamedSharding(shards.mesh, PartitionSpec()))


def on_each_device(kernel: Callable[..., PyTree]) -> Callable[..., PyTree]:
    """Wraps a kernel that XLA cannot divide between devices, so that each device runs it on its own block."""
    if (shards := _mapping.get()) is None:
        return kernel
    return jax.shard_map(kernel, mesh=shards.mesh, in_specs=PartitionSpec(), out_specs=PartitionSpec(), check_vma=False)


def mapped(function: Callable[[Batch], PyTree]) -> Callable[[Batch], PyTree]:
    """Vmaps `function` over blocks. A single block is not vmapped, which gives XLA simpler gathers and products."""

    def run(blocks: Batch) -> PyTree:
        if len(blocks.slots) > 1:
            return jax.vmap(function)(blocks)
        block = jax.tree.map(lambda x: jax.lax.squeeze(x, (0,)), blocks)  # quicker to trace than an index
        return jax.tree.map(lambda x: jax.lax.expand_dims(x, (0,)), function(block))

    return run
