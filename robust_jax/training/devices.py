"""Puts the step on devices, under `jit` or `pmap`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from robust_jax.core import hosts, platforms
from robust_jax.core.errors import UserError
from robust_jax.core.rng import DropoutRng
from robust_jax.core.shards import AXIS, Shards, layout
from robust_jax.core.types import Array, Batch, Outputs, PyTree, flat, widened
from robust_jax.methods.shared.algorithm import TrainState
from robust_jax.training.settings import ParallelSettings
from robust_jax.training.train_step import Hyperparameters, Logs, TrainChunk, first_state

_ONE_DEVICE = Shards()

TrainFunction = Callable[..., tuple[TrainState, Logs]]


class Devices:
    def __init__(self, settings: ParallelSettings, among: Sequence[jax.Device] = ()) -> None:
        available = sorted(among or jax.devices(), key=lambda device: device.process_index)
        if not among and jax.process_count() > 1 and (not hosts.several() or 0 < settings.devices < len(available)):
            raise UserError("On several hosts, a command needs --coordinator and all devices.")
        if settings.devices > len(available):
            raise UserError(f"parallel.devices is {settings.devices}, and JAX sees {len(available)}.")
        self.count = settings.devices or len(available)
        if settings.shard_weights and settings.backend != "jit":
            raise UserError("parallel.shard_weights needs parallel.backend=jit.")
        self._backend, self._split = settings.backend, settings.shard_weights
        self._mesh = Mesh(np.array(available[: self.count]), (AXIS,))
        self.shards = Shards(mesh=self._mesh, split_weights=self._split)  # under `jit`
        own = [index for index, device in enumerate(self._mesh.devices) if device.process_index == jax.process_index()]
        self.own = slice(own[0], own[-1] + 1)  # this process's shards

    def replicate(self, tree: PyTree) -> PyTree:
        return jax.tree.map(_put, tree, layout(tree, self._mesh, False))

    def place(self, weights: PyTree) -> PyTree:
        """Puts weights or optimizer state on the devices: whole on each, or split under `shard_weights`."""
        return jax.tree.map(_put, weights, layout(weights, self._mesh, self._split))

    def whole(self, tree: PyTree) -> PyTree:
        """Returns the tree in a layout in which every process can read all of it."""
        return self.replicate(tree) if self._mesh.is_multi_process else tree

    def shard(self, tree: PyTree) -> PyTree:
        """Builds global arrays, split along the leading axis, from this process's shards."""
        sharding = NamedSharding(self._mesh, PartitionSpec(AXIS))
        if self._mesh.is_multi_process:
            return jax.tree.map(functools.partial(jax.make_array_from_process_local_data, sharding), tree)
        return jax.device_put(tree, sharding)

    def abstract(self, weights: PyTree, batches: Batch) -> tuple[PyTree, Batch]:
        """Returns the shapes and shardings that `place` and `shard` would give, for devices that need not be there."""

        def of(x: Array, sharding: NamedSharding) -> jax.ShapeDtypeStruct:
            return jax.ShapeDtypeStruct(np.shape(x), jax.numpy.result_type(x), sharding=sharding)

        by_shard = functools.partial(of, sharding=NamedSharding(self._mesh, PartitionSpec(AXIS)))
        return jax.tree.map(of, weights, layout(weights, self._mesh, self._split)), jax.tree.map(by_shard, batches)

    def train_function(self, network: nn.Module, recomputes: bool = False) -> TrainFunction:
        """Returns the compiled `TrainChunk`, which consumes the train state that it is given.

        For a network that `recomputes` its layers, the function cannot be traced inside another.
        """
        return _compile(network, self._backend, self._mesh, self._split, recomputes and platforms.is_cpu())


def _put(x: Array, sharding: NamedSharding) -> Array:
    if sharding.mesh.is_multi_process and getattr(x, "is_fully_addressable", True):
        # `device_put` would first gather every process's copy, to compare them.
        whole = np.asarray(x, jax.numpy.result_type(x))
        return jax.make_array_from_callback(whole.shape, sharding, whole.__getitem__)
    return jax.device_put(x, sharding)


@functools.lru_cache(maxsize=32)
def _compile(network: nn.Module, backend: str, mesh: Mesh, split: bool, saves_memory: bool) -> TrainFunction:
    def on_all_devices(*arguments: Any) -> tuple[TrainState, Logs]:
        train_state, logs = TrainChunk(network, Shards(mesh=mesh, split_weights=split))(*arguments)
        layouts = layout(train_state, mesh, split), layout(logs, mesh, False)
        return jax.lax.with_sharding_constraint((train_state, logs), layouts)

    if backend == "jit":
        # XLA's usual order on a CPU fills every layer's buffers early, which takes back much of what recomputing saves.
        options = {"xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"} if saves_memory else None
        return jax.jit(on_all_devices, donate_argnums=0, compiler_options=options)

    def on_one_device(train_state: TrainState, batches: Batch, *others: Any) -> tuple[TrainState, Logs]:
        return TrainChunk(network, Shards(AXIS))(train_state, jax.tree.map(lambda x: x[None], batches), *others)

    in_axes, devices = (None, 0, None, None, None), list(mesh.devices)
    mapped = jax.pmap(on_one_device, AXIS, in_axes=in_axes, out_axes=None, devices=devices, donate_argnums=0)

    def across_hosts(train_state: TrainState, batches: Batch, *others: Any) -> tuple[TrainState, Logs]:
        """Converts between global arrays and this process's own, which are what `pmap` takes and returns."""
        own = multihost_utils.global_array_to_host_local_array(batches, mesh, PartitionSpec(AXIS))
        results = mapped(train_state, own, *others)
        train_state, logs = multihost_utils.host_local_array_to_global_array(results, mesh, PartitionSpec())
        return train_state, logs

    return across_hosts if hosts.several() else mapped


@functools.partial(jax.jit, static_argnums=0, inline=True)
def _initialised(network: nn.Module, seed: Array, block: Batch) -> tuple[Outputs, PyTree]:
    """Returns the outputs and the new variables. It is jitted so that one trace serves all who need either."""
    return network.init_with_output(jax.random.key(seed), block, DropoutRng())


@functools.partial(jax.jit, static_argnums=(0, 4))
def initial_weights(
    network: nn.Module, seed: Array, block: Batch, given: dict[str, Array], shards: Shards = _ONE_DEVICE
) -> dict[str, Array]:
    """Returns the network's initial weights by path. Those that are `given` cost no random numbers."""
    weights = flat(_initialised(network, seed, block)[1]["params"])
    for path in weights.keys() & given.keys():
        if given[path].shape != weights[path].shape:
            raise UserError(
                f"The model's {path} has the shape {given[path].shape}, not its config's {weights[path].shape}."
            )
    return dict(shards.split({path: given.get(path, weight) for path, weight in weights.items()}))


@functools.partial(jax.jit, static_argnums=(0, 4))
def initial_state(
    network: nn.Module, model: PyTree, hyperparameters: Hyperparameters, block: Batch, shards: Shards = _ONE_DEVICE
) -> TrainState:
    model = jax.tree.map(widened, model)
    outputs, _ = _initialised.eval_shape(network, hyperparameters.seed, block)
    sizes = outputs.features.shape[1], outputs.logits.shape[1], getattr(network, "embedding_width", 0)
    train_state: TrainState = shards.split(first_state(model, hyperparameters, *sizes))
    return train_state
