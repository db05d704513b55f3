"""The interface between an algorithm and a training step. Every statistic here is over the global batch."""

import dataclasses
import operator
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

from robust_jax.core.errors import UserError
from robust_jax.core.rng import DropoutRng
from robust_jax.core.shards import Shards, mapped
from robust_jax.core.types import Array, Batch, Count, Logits, Outputs, PerExample, PyTree, Scalar, Tokens
from robust_jax.methods.shared.criterion import Criterion
from robust_jax.methods.shared.optimizer import Optimizer


@dataclasses.dataclass(frozen=True)
class Step:
    """Holds one step's batch, and runs the network, the statistics and the optimizer on it.

    The batch's arrays lead with [shard, part, microbatch]. There is one part, or one per sampled environment for an
    algorithm that sets `separate_environments`.
    """

    global_step: Count  # from 0
    progress: Scalar  # from 0 to 1 over the run
    group_sizes: Float[Array, " group"]  # in the training set
    batch: Batch
    network: Callable[[PyTree, Batch, DropoutRng], Outputs]
    embedding_width: int
    criterion: Criterion
    dropout_rng: DropoutRng
    optimizer: Optimizer
    learning_rate: Scalar
    shards: Shards
    present: Bool[Array, " environment"] | None = None  # which parts have rows, unless all do

    @property
    def slots(self) -> Int[Array, " example"]:
        """Returns each example's position in the global batch, or -1 for padding."""
        return _by_example(self.batch.slots)

    @property
    def groups(self) -> Int[Array, " example"]:
        """Returns each example's group, or its environment if the algorithm `needs` those."""
        return _by_example(self.batch.groups)

    def column(self, name: str) -> Shaped[Array, "example ..."]:
        """Returns a column's value for each of this shard's examples, in the order of `forward`'s outputs.

        Args:
          name: `label`, `group`, `slot` (the batch position), or a column that a stage added.
        """
        named = {"label": self.batch.labels, "group": self.batch.groups, "slot": self.batch.slots}
        return _by_example(_column({**named, **self.batch.columns}, name))

    @property
    def class_weights(self) -> PerExample | float:
        """Returns the weight of each example's class, or 1 if classes are not weighted."""
        return self.column("weight") if "weight" in self.batch.columns else 1.0

    def unit_column(self, name: str) -> Logits:
        """Returns a column [example, unit, class], reshaped like the logits."""
        values = _column(self.batch.columns, name)
        return values.reshape(-1, values.shape[-1])

    @property
    def size(self) -> Count:
        """Returns the number of examples in the global batch, without padding."""
        return self.shards.sum((self.slots >= 0).sum())

    def gathered(self, values: Shaped[Array, "example ..."]) -> Shaped[Array, "slot ..."]:
        """Returns every shard's values in the order of their batch positions, followed by zeros."""
        slots = self.slots
        return self.shards.sum(jax.ops.segment_sum(values, slots, len(slots) * self.shards.count))

    @property
    def tokens(self) -> Tokens:
        """Returns the batch's input tokens."""
        return self.batch.inputs

    def with_tokens(self, **extras: Array) -> "Step":
        """Returns this step with more values for the input's tokens, such as the embeddings' `gate` or `delta`."""
        inputs = self.tokens.replace(extras={**self.tokens.extras, **extras})
        return dataclasses.replace(self, batch=self.batch.replace(inputs=inputs))

    def sequence_sums(self, values: Float[Array, "*blocks row column"]) -> Float[Array, "*blocks row column"]:
        """Returns, at each of the input's tokens, the sum of `values` over its sequence."""

        def in_block(x: Array, segments: Array) -> Array:
            return jax.ops.segment_sum(x.ravel(), segments.ravel(), self.tokens.starts.shape[-1])[segments]

        return jnp.vectorize(in_block, signature="(r,c),(r,c)->(r,c)")(values, self.tokens.segments)

    def forward(self, params: PyTree) -> Outputs:
        """Runs the network on the batch, with dropout, as the criterion adjusts it."""

        def run(block: Batch) -> Outputs:
            return self.network(params["model"], block, self.dropout_rng.fold(block.slots))

        def over_microbatches(blocks: Batch) -> Outputs:
            if len(blocks.slots) == 1:
                return mapped(run)(blocks)
            # Recomputing each microbatch in the backward pass keeps batch-level objectives exact.
            return jax.lax.map(jax.checkpoint(run), blocks)

        outputs = self.shards.map(mapped(over_microbatches), self.batch)
        slots = self.batch.slots
        first_examples = jnp.arange(0, slots.size, slots.shape[-1]).reshape(*slots.shape[:-1], 1)
        outputs = outputs.replace(owners=outputs.owners + first_examples)
        return self.criterion.adjust(jax.tree.map(_by_example, outputs), params, self)

    def losses(self, outputs: Outputs) -> PerExample:
        """Returns each example's loss under the criterion, averaged over its units and weighted. Padding gets 0."""
        per_unit = self.criterion.unit_losses(outputs, self)
        per_unit = per_unit if outputs.penalty is None else per_unit + outputs.penalty
        return jnp.where(self.slots >= 0, outputs.per_example(per_unit * outputs.weights) * self.class_weights, 0)

    def mean(self, values: PerExample) -> Scalar:
        """Returns the mean over the global batch, without its padding."""
        real = self.slots >= 0
        total, count = self.shards.sum((jnp.where(real, values, 0).sum(), real.sum()))
        return total / jnp.maximum(count, 1)

    def group_means(
        self, values: Float[Array, "example ..."], where: Bool[Array, " example"] | bool = True
    ) -> tuple[Float[Array, "group ..."], Bool[Array, " group"]]:
        """Returns each group's mean of `values`, which is 0 for an absent group, and which groups are present."""
        counted = (self.slots >= 0) & where
        with_ones = jnp.pad(values.reshape(len(values), -1), ((0, 0), (0, 1)), constant_values=1)  # which count rows
        rows = jnp.where(counted[:, None], with_ones, 0)
        totals = self.shards.sum(jax.ops.segment_sum(rows, self.groups, len(self.group_sizes)))
        means = totals[:, :-1] / jnp.maximum(totals[:, -1:], 1)
        return means.reshape(-1, *values.shape[1:]), totals[:, -1] > 0

    def risk(self, params: PyTree) -> Scalar:
        """Returns the empirical risk: the mean loss over the global batch."""
        return self.mean(self.losses(self.forward(params)))

    def value_and_grad(
        self, loss: Callable[[PyTree], Any], params: PyTree, has_aux: bool = False
    ) -> tuple[Any, PyTree]:
        """Differentiates a loss that is the same on every shard."""
        value, gradient = jax.value_and_grad(loss, has_aux=has_aux)(params)
        return value, self.shards.mean(gradient)

    def descend(
        self, params: PyTree, optimizer_state: PyTree, gradient: PyTree, **of_loss: Any
    ) -> tuple[PyTree, PyTree]:
        """Makes one step of the optimizer. `of_loss` has `value` and `value_fn`, for the optax ones that read them."""
        gradient = self.shards.split(gradient)  # or XLA would hold all of it on each device, to take its norm
        return self.optimizer.apply(params, optimizer_state, gradient, self.learning_rate, **of_loss)

    @property
    def environments(self) -> int:
        return int(self.batch.slots.shape[1])

    @property
    def present_environments(self) -> Count | int:
        """Returns how many environments have rows. One without has the risk 0 and the gradient 0."""
        return self.environments if self.present is None else self.present.sum()

    def environment_mean(self, values: Float[Array, "environment ..."]) -> Float[Array, "..."]:
        """Returns the mean over the environments that have rows."""
        if self.present is None:
            return values.mean(axis=0)
        return values.mean(axis=0, where=self.present.reshape(-1, *[1] * (values.ndim - 1)))

    def if_present(self, index: Count, function: Callable[[], PyTree], otherwise: PyTree) -> PyTree:
        """Returns `function()` if that environment has rows."""
        return function() if self.present is None else jax.lax.cond(self.present[index], function, lambda: otherwise)

    @property
    def environment_members(self) -> Float[Array, "example environment"]:
        """Returns a one-hot matrix of the part of the batch, and so the environment, that each example is in."""
        parts = jnp.indices(self.batch.slots.shape)[1]
        return jax.nn.one_hot(parts.ravel(), self.environments)

    def environment(self, index: Count) -> "Step":
        """Returns this step with only one environment's part of the batch."""
        part = jax.tree.map(lambda x: jax.lax.dynamic_index_in_dim(x, index, axis=1), self.batch)
        return dataclasses.replace(self, batch=part.replace(extents=()))

    def in_environment(self, index: Count, function: Callable[["Step"], PyTree]) -> PyTree:
        """Returns `function(self.environment(index))`, without the padding that longer environments cause.

        The batch's `extents` are the rows and columns that each part fills.
        """
        alone, extents = self.environment(index), sorted({*self.batch.extents})
        if not extents:
            return function(alone)
        branches = [lambda extent=extent: function(alone._within(extent)) for extent in extents]
        return jax.lax.switch(jnp.array([*map(extents.index, self.batch.extents)])[index], branches)

    def environment_gradients(self, params: PyTree) -> tuple[Float[Array, " environment"], PyTree]:
        """Returns each environment's risk and its gradient, stacked. They can be differentiated again."""

        def one(part: Batch) -> tuple[Array, PyTree]:
            alone = dataclasses.replace(self, batch=jax.tree.map(lambda x: x[:, None], part))
            return self.value_and_grad(alone.risk, params)

        if not (extents := self.batch.extents):
            return jax.vmap(one, in_axes=1)(self.batch)
        alike = {extent: np.flatnonzero([extent == other for other in extents]) for extent in extents}
        results = [
            jax.vmap(one, in_axes=1)(jax.tree.map(operator.itemgetter(np.s_[:, parts]), self._within(extent).batch))
            for extent, parts in alike.items()
        ]
        order = np.argsort(np.concatenate([*alike.values()]))
        return jax.tree.map(lambda *stacks: jnp.concatenate(stacks)[order], *results)

    def _within(self, extent: tuple[int, int]) -> "Step":
        def cut(tokens: Tokens) -> Tokens:
            per_token = {name: getattr(tokens, name) for name in ("ids", "positions", "segments", "extras")}
            return tokens.replace(**jax.tree.map(lambda x: x[:, :, :, : extent[0], : extent[1]], per_token))

        inputs, targets = (tokens and cut(tokens) for tokens in (self.batch.inputs, self.batch.targets))
        return dataclasses.replace(self, batch=self.batch.replace(inputs=inputs, targets=targets, extents=()))


def slots_of(groups: Int[Array, " example"], by_group: bool, shards: Shards) -> Int[Array, " example"]:
    """Returns the batch positions of rows that the user has drawn.

    With `by_group`, each group's rows are numbered one after another, as our sampler has them. IRM halves a group by
    even and odd positions, so groups that take turns would leave one half empty.
    """
    rows = jnp.arange(len(groups)) + (0 if shards.axis is None else jax.lax.axis_index(shards.axis) * len(groups))
    return jnp.argsort(jnp.argsort(shards.gather(groups), stable=True))[rows] if by_group else rows


def _by_example(values: Array) -> Array:
    """Merges the axes [shard, part, microbatch, example]."""
    return values.reshape(-1, *values.shape[4:])


def _column(columns: Mapping[str, Array], name: str) -> Array:
    if name not in columns:
        raise UserError(
            f"The method reads the column {name!r}, which no stage has added. `compile` runs no stages, so give it "
            "the update rule alone, such as erm."
        )
    return columns[name]
