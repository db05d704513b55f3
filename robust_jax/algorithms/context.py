"""What an algorithm may ask of a training step. Every statistic here is over the global batch."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax

from robust_jax.optim import Optimizer
from robust_jax.rng import Noise
from robust_jax.shards import Shards
from robust_jax.types import Array, Batch, Outputs, Tree


@dataclasses.dataclass(frozen=True)
class Step:
    """One step's batch and the means to learn from it.

    The batch's arrays lead with [shard, part, microbatch]. There is one part, or one per sampled environment for an
    algorithm that sets `separate_environments`.
    """

    number: Array
    group_sizes: Array  # in the training set
    batch: Batch
    network: Callable[[Tree, Batch, Noise], Outputs]
    noise: Noise
    optimizer: Optimizer
    learning_rate: Array
    shards: Shards

    def column(self, name: str) -> Array:
        """A value for each example, in the order of `forward`'s."""
        values = self.batch.columns[name]
        return values.reshape(-1, *values.shape[4:])

    def forward(self, params: Tree) -> Outputs:
        def run(block: Batch) -> Outputs:
            return self.network(params["model"], block, self.noise.fold(block.columns["slot"]))

        def over_microbatches(blocks: Batch) -> Outputs:
            if len(blocks.columns["slot"]) == 1:
                return _mapped(run)(blocks)
            # Recomputing each microbatch in the backward pass keeps batch-level objectives exact.
            return jax.lax.map(jax.checkpoint(run), blocks)

        outputs = _mapped(_mapped(over_microbatches))(self.batch)
        slots = self.batch.columns["slot"]
        first_examples = jnp.arange(0, slots.size, slots.shape[-1]).reshape(*slots.shape[:-1], 1)
        outputs = outputs.replace(owners=outputs.owners + first_examples)
        return jax.tree.map(lambda x: x.reshape(-1, *x.shape[4:]), outputs)

    def losses(self, outputs: Outputs) -> Array:
        """Each example's loss: cross-entropy, or squared error for regression, averaged over its units."""
        if jnp.issubdtype(outputs.targets.dtype, jnp.floating):
            per_unit = (outputs.logits[:, 0] - outputs.targets) ** 2
        else:
            per_unit = optax.softmax_cross_entropy_with_integer_labels(outputs.logits, outputs.targets)
        return jax.ops.segment_sum(per_unit * outputs.weights, outputs.owners, len(outputs.features))

    def mean(self, values: Array) -> Array:
        real = self.column("slot") >= 0
        total, count = self.shards.sum((jnp.where(real, values, 0).sum(), real.sum()))
        return total / count

    def group_means(self, values: Array, where: Array = True) -> tuple[Array, Array]:
        """Each group's mean of `values`, 0 for an absent group, and which groups are present."""
        counted = (self.column("slot") >= 0) & where
        pairs = jnp.where(counted[:, None], jnp.stack([values, jnp.ones_like(values)], axis=1), 0)
        totals, counts = self.shards.sum(jax.ops.segment_sum(pairs, self.column("group"), len(self.group_sizes))).T
        return totals / jnp.maximum(counts, 1), counts > 0

    def risk(self, params: Tree) -> Array:
        return self.mean(self.losses(self.forward(params)))

    def value_and_grad(self, loss: Callable[[Tree], Any], params: Tree, has_aux: bool = False) -> tuple[Any, Tree]:
        """Differentiates a loss that is the same on every shard."""
        value, gradient = jax.value_and_grad(loss, has_aux=has_aux)(params)
        return value, self.shards.mean(gradient)

    def descend(self, params: Tree, optimizer_state: Tree, gradient: Tree) -> tuple[Tree, Tree]:
        return self.optimizer.apply(params, optimizer_state, gradient, self.learning_rate)

    @property
    def environments(self) -> int:
        return int(self.batch.columns["slot"].shape[1])

    def environment(self, index: Array) -> "Step":
        """This step, seeing only one environment's part of the batch."""
        part = jax.tree.map(lambda x: jax.lax.dynamic_index_in_dim(x, index, axis=1), self.batch)
        return dataclasses.replace(self, batch=part)

    def environment_gradients(self, params: Tree) -> tuple[Array, Tree]:
        """Each environment's risk and its gradient, stacked. They can be differentiated again."""

        def one(part: Batch) -> tuple[Array, Tree]:
            alone = dataclasses.replace(self, batch=jax.tree.map(lambda x: x[:, None], part))
            return self.value_and_grad(alone.risk, params)

        return jax.vmap(one, in_axes=1)(self.batch)


def _mapped(function: Callable[[Batch], Outputs]) -> Callable[[Batch], Outputs]:
    """`vmap`, except over an axis of one, where the plain function gives XLA simpler gathers and products."""

    def run(blocks: Batch) -> Outputs:
        if len(blocks.columns["slot"]) > 1:
            return jax.vmap(function)(blocks)
        return jax.tree.map(lambda x: x[None], function(jax.tree.map(lambda x: x[0], blocks)))

    return run
