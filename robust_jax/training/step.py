"""The training step, written once for every method, task and backend."""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct

from robust_jax import rng
from robust_jax.algorithms.base import Algorithm, Learner
from robust_jax.algorithms.context import Step
from robust_jax.algorithms.criterion import Criterion
from robust_jax.optim import Optimizer
from robust_jax.shards import Shards
from robust_jax.types import Array, Batch, Outputs, Tree, flat, nested

_MOST_LOGS = 16
_DROPOUT_STREAM = 2  # 0 and 1 are the sampler's


class Recipe(struct.PyTreeNode):
    """What a step needs besides its batch. The numbers are traced, so trials that differ in them share a program."""

    algorithm: Algorithm
    criterion: Criterion
    optimizer: Optimizer
    seed: Array
    steps: Array
    dropout: Array  # None if there is none
    group_sizes: Array
    frozen: dict[str, Array]  # weights by path; they get no gradient and no optimizer state
    # JAX can take two dataclasses with like fields for the same structure, and run one method's program for another.
    kinds: tuple[type, ...] = struct.field(pytree_node=False)

    def whole(self, trained: Tree) -> Tree:
        return nested({**flat(trained), **self.frozen}) if self.frozen else trained


class Logs(struct.PyTreeNode):
    values: Array  # [step, name]
    names: tuple[str, ...] = struct.field(pytree_node=False)


def train_step(
    network: nn.Module, shards: Shards, recipe: Recipe, learner: Learner, batch: Batch, number: Array
) -> tuple[Learner, dict[str, Array]]:
    def forward(params: Tree, block: Batch, noise: rng.Noise) -> Outputs:
        return network.apply({"params": recipe.whole(params)}, block, noise)  # type: ignore[return-value]

    rate = recipe.optimizer.rate(number, recipe.steps)
    noise = rng.Noise(rng.fold(recipe.seed, _DROPOUT_STREAM, number), recipe.dropout)
    step = Step(
        number=number,
        progress=number / recipe.steps,
        group_sizes=recipe.group_sizes,
        batch=batch,
        network=forward,
        embedding_width=getattr(network, "embedding_width", 0),
        criterion=recipe.criterion,
        noise=noise,
        optimizer=recipe.optimizer,
        learning_rate=rate,
        shards=shards,
    )
    learner, logs = recipe.algorithm.update(learner, step)
    return learner, {**logs, "learning_rate": rate}


@dataclasses.dataclass(frozen=True)
class TrainChunk:
    """Runs the first `count` of the batches [shard, step, part, microbatch, ...] on the device.

    The count is traced, so that stopping for a checkpoint or an evaluation needs no other program.
    """

    network: nn.Module
    shards: Shards

    def __call__(
        self, learner: Learner, batches: Batch, recipe: Recipe, first: Array, count: Array
    ) -> tuple[Learner, Logs]:
        names: list[str] = []

        def body(index: Array, carry: tuple[Learner, Array]) -> tuple[Learner, Array]:
            batch = jax.tree.map(lambda x: x[:, index], batches)
            learner, logs = train_step(self.network, self.shards, recipe, carry[0], batch, first + index)
            names[:] = logs  # known only once the step is traced
            return learner, carry[1].at[index, : len(logs)].set(jnp.stack(list(logs.values())))

        empty = jnp.zeros((batches.columns["slot"].shape[1], _MOST_LOGS))
        learner, values = jax.lax.fori_loop(0, count, body, (learner, empty))
        return learner, Logs(values, tuple(names))
