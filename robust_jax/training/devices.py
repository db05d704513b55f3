"""Puts the step on devices, under `jit` or `pmap`."""

import functools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from robust_jax.algorithms.base import Learner
from robust_jax.algorithms.parts import Start
from robust_jax.errors import UserError
from robust_jax.rng import Noise
from robust_jax.shards import Shards
from robust_jax.training.settings import ParallelSettings
from robust_jax.training.step import Logs, Recipe, TrainChunk
from robust_jax.types import Array, Batch, Tree, flat

_AXIS = "data"


class Devices:
    def __init__(self, settings: ParallelSettings) -> None:
        available = jax.devices()
        if settings.devices > len(available):
            raise UserError(f"parallel.devices is {settings.devices}, and JAX sees {len(available)}.")
        self.count = settings.devices or len(available)
        if settings.shard_weights and settings.backend != "jit":
            raise UserError("parallel.shard_weights needs parallel.backend=jit.")
        self._backend, self._split = settings.backend, settings.shard_weights
        self._mesh = Mesh(np.array(available[: self.count]), (_AXIS,))

    def replicate(self, tree: Tree) -> Tree:
        return jax.device_put(tree, NamedSharding(self._mesh, PartitionSpec()))

    def place(self, weights: Tree) -> Tree:
        """Weights and their like: whole on each device, or split."""
        return jax.device_put(weights, _layout(weights, self._mesh, self._split))

    def shard(self, tree: Tree) -> Tree:
        """Splits the leading axis."""
        return jax.device_put(tree, NamedSharding(self._mesh, PartitionSpec(_AXIS)))

    def train_function(self, network: nn.Module) -> Callable[..., tuple[Learner, Logs]]:
        """`TrainChunk`, compiled. It consumes the learner that it is given."""
        return _compile(network, self._backend, self._mesh, self._split)


def _layout(tree: Tree, mesh: Mesh, split: bool) -> Tree:
    """A matrix is split along its first axis that the devices divide."""

    def sharding(x: Array) -> NamedSharding:
        axes = [axis for axis, size in enumerate(np.shape(x)) if split and np.ndim(x) > 1 and size % mesh.size == 0]
        return NamedSharding(mesh, PartitionSpec(*[None] * axes[0], _AXIS) if axes else PartitionSpec())

    return jax.tree.map(sharding, tree)


@functools.lru_cache(maxsize=32)
def _compile(network: nn.Module, backend: str, mesh: Mesh, split: bool) -> Callable[..., tuple[Learner, Logs]]:
    def on_all_devices(*arguments: Any) -> tuple[Learner, Logs]:
        learner, logs = TrainChunk(network, Shards())(*arguments)
        layouts = _layout(learner, mesh, split), _layout(logs, mesh, False)
        return jax.lax.with_sharding_constraint((learner, logs), layouts)

    if backend == "jit":
        return jax.jit(on_all_devices, donate_argnums=0)

    def on_one_device(learner: Learner, batches: Batch, *others: Any) -> tuple[Learner, Logs]:
        return TrainChunk(network, Shards(_AXIS))(learner, jax.tree.map(lambda x: x[None], batches), *others)

    in_axes = (None, 0, None, None, None)
    return jax.pmap(on_one_device, _AXIS, in_axes=in_axes, out_axes=None, devices=list(mesh.devices), donate_argnums=0)


@functools.partial(jax.jit, static_argnums=0)
def initial_weights(network: nn.Module, seed: Array, block: Batch, given: dict[str, Array]) -> dict[str, Array]:
    """By path. Those that are `given` cost no random numbers."""
    weights = flat(network.init(jax.random.key(seed), block, Noise())["params"])
    for path in weights.keys() & given.keys():
        if given[path].shape != weights[path].shape:
            raise UserError(
                f"The model's {path} has the shape {given[path].shape}, not its config's {weights[path].shape}."
            )
    return {path: given.get(path, weight) for path, weight in weights.items()}


@functools.partial(jax.jit, static_argnums=0)
def initial_learner(network: nn.Module, model: Tree, recipe: Recipe, block: Batch) -> Learner:
    outputs: Any = jax.eval_shape(network.apply, {"params": recipe.whole(model)}, block, Noise())
    key = jax.random.fold_in(jax.random.key(recipe.seed), 1)
    start = Start(model, recipe.group_sizes, outputs.features.shape[1], outputs.logits.shape[1], recipe.optimizer, key)
    params = {"model": model, **recipe.algorithm.init_params(start), **recipe.criterion.init_params(start)}
    return Learner(params, recipe.optimizer.init(params), recipe.algorithm.init(start))
