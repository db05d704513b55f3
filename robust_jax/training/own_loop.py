"""Our training step, for a network and a loop of the user's own."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.sharding import PartitionSpec

from robust_jax.config import schema, values
from robust_jax.core.capabilities import Capability
from robust_jax.core.errors import UserError, quoted, unknown
from robust_jax.core.rng import DropoutRng
from robust_jax.core.shards import Shards
from robust_jax.core.types import ABSENT, Array, Batch, Count, Outputs, PyTree, Scalars
from robust_jax.methods.balanced_erm import BalancedErm
from robust_jax.methods.shared.algorithm import Algorithm, TrainState
from robust_jax.methods.shared.combination import Combination
from robust_jax.methods.shared.criterion import Criterion
from robust_jax.methods.shared.given_optimizer import GivenOptimizer
from robust_jax.methods.shared.part import Part
from robust_jax.methods.shared.registry import METHODS, part_names
from robust_jax.methods.shared.stage import Stage
from robust_jax.training import own_batches, own_networks
from robust_jax.training.train_step import Hyperparameters, first_state, updated

_OF_CLASSES = Capability.CATEGORICAL | Capability.LABEL_SET


class StepState(struct.PyTreeNode):
    """Holds all that `make_step`'s step changes. It is a pytree of arrays, so it can be saved and restored.

    Attributes:
      params: The network's weights, in the structure that `init` got.
      step: The number of steps made.
      optimizer_state: The optax state, of the network under `model`, and of any other weights under their names.
      algorithm_state: What the method carries from step to step, such as group DRO's logarithms of weights.
      other_params: The weights that the method trains beside the network's.
    """

    params: PyTree
    step: Count
    optimizer_state: PyTree
    algorithm_state: PyTree
    other_params: dict[str, PyTree]

    @classmethod
    def of(cls, train_state: TrainState, step: Count) -> "StepState":
        others = dict(train_state.params)
        return cls(others.pop("model"), step, train_state.optimizer_state, train_state.algorithm_state, others)


def make_step(
    method: str,
    apply_fn: Any,
    optimizer: Any,
    *,
    groups: int | None = None,
    axis: str | None = None,
    group_sizes: Sequence[float] | None = None,
    with_key: bool = False,
    seed: int = 0,
    **settings: Any,
) -> tuple[Callable[[PyTree], StepState], Callable[..., tuple[StepState, Scalars]]]:
    """Returns `init(params)` and `step(state, inputs, labels, groups)`, which gives the next state and some metrics.

    `inputs` is any pytree of arrays that lead with the row. `labels` are class indices, or real targets for one column
    of logits. `groups` has each row's group or environment, from 0, in any order and in any numbers.

    Args:
      method: An update rule that needs only logits or gradients, such as `fish` or `focal+irm`.
      apply_fn: `apply_fn(params, inputs)` gives logits [row, class]. It may be an NNX module, whose `nnx.Param`s are
        then the params.
      optimizer: An optax transformation.
      groups: The number of groups or environments.
      axis: The batch axis's name under `pmap` or `shard_map`. Each device gets the whole state and some of the rows.
      group_sizes: The training set's rows in each group, for the settings that use them.
      with_key: Calls `apply_fn(params, inputs, key)`, with one row at a time and a new key, as dropout needs.
      seed: The seed of those keys, and of what the method draws.
      **settings: The method's config keys, without its name.

    Raises:
      UserError: For a method that needs more than logits, or a mistake in the settings or the arrays. Under `jit`, a
        label or a group that is out of range stops the step with JAX's runtime error, which has the same message.
    """
    parts = _parts(method, settings)
    algorithm, criterion, shards = parts.algorithm, parts.criterion, Shards(axis)
    sizes = _sizes(method, algorithm, groups, group_sizes)
    network = own_networks.Network(apply_fn, with_key)
    fixed: Any = np.uint32(values.checked({"seed": seed})["seed"]), ABSENT, ABSENT, sizes, {}, ()
    hyperparameters = Hyperparameters(algorithm, criterion, GivenOptimizer.of(optimizer), *fixed)
    is_grouped = bool(algorithm.needs or groups or group_sizes is not None)

    def init(params: PyTree) -> StepState:
        train_state = first_state(network.trainable(params), hyperparameters, ABSENT, ABSENT)
        # Each array gets a buffer of its own and a firm type, so that the state can be donated, and is traced once.
        return jax.tree.map(own_networks.firm_copy, StepState.of(train_state, jnp.int32(0)))

    @jax.jit
    def traced(state: StepState, inputs: PyTree, labels: Array, groups: Array) -> tuple[StepState, Scalars]:
        state = shards.unvarying(state)
        classes = network.classes(state.params, inputs, labels)
        if classes == 1 and any(part.requires & _OF_CLASSES for part in parts.parts.values()):
            raise UserError(f"{method} needs classes, and these labels are real numbers.")
        faults = own_batches.faults(labels, classes, groups, len(sizes), algorithm, shards)
        if shards.count > 1 or algorithm.separate_environments or network.is_random:  # the batch is split
            faults |= network.faults(state.params, inputs, state.step, shards)
        groups = own_batches.stop_at(faults, groups, shards)
        batch = own_batches.as_block(inputs, labels, groups, bool(algorithm.needs), shards)
        if isinstance(algorithm, BalancedErm):  # in our own loop, the sampler does this
            batch = own_batches.balanced(batch, len(sizes), shards)
        train_state = TrainState(
            {"model": state.params, **state.other_params}, state.optimizer_state, state.algorithm_state
        )

        def forward(params: PyTree, block: Batch, dropout_rng: DropoutRng) -> Outputs:
            return network.outputs(params, block, jax.random.fold_in(jax.random.key(seed), state.step))

        def run(blocks: Batch, present: Array | None) -> tuple[TrainState, Scalars]:
            return updated(forward, shards, hyperparameters, train_state, blocks, state.step, present=present)

        parts_of_batch = len(sizes) if algorithm.separate_environments else 0
        moved, logs = own_batches.run_in_parts(run, batch, parts_of_batch, shards)
        return StepState.of(moved, state.step + 1), logs

    def step(state: StepState, inputs: PyTree, labels: Any, groups: Any = None) -> tuple[StepState, Scalars]:
        if not isinstance(state, StepState):
            raise UserError(f"The step's first argument must come from init(params), and it is {quoted(state)}.")
        if algorithm.needs and groups is None:
            raise UserError(f"{method} needs {algorithm.needs}. Call step(state, inputs, labels, groups).")
        labels, groups = own_batches.checked(inputs, labels, groups if is_grouped else None, len(sizes), shards)
        moved: tuple[StepState, Scalars] = _left_to_the_compiler(traced, state, inputs, labels, groups)
        return moved

    return init, step


def _left_to_the_compiler(step: Callable[..., Any], state: StepState, *batch: PyTree) -> Any:
    """Runs the step. Where arrays are sharded explicitly, XLA shards what is inside, and the state keeps its layout."""
    meshes = (jax.typeof(x).sharding.mesh for x in jax.tree.leaves((state, batch)))
    if not (mesh := next((one for one in meshes if one.explicit_axes), None)):
        return step(state, *batch)
    layout = jax.tree.map(lambda x: jax.typeof(x).sharding.spec, state), PartitionSpec()
    with jax.sharding.use_abstract_mesh(mesh):
        return jax.sharding.auto_axes(step, axes=mesh.explicit_axes, out_sharding=layout)(state, *batch)


def _parts(method: str, settings: Mapping[str, Any]) -> Combination:
    """Returns the method with its settings, which are checked as config keys are."""
    names = part_names(str(method))
    keys = {f"{name}.{field.name}": field.name for name in names for field in dataclasses.fields(METHODS[name])}
    given = {"method": method}
    for name in names:
        if lacking := _beyond_logits(METHODS[name]()):
            raise UserError(f"{name} {lacking}, and make_step has only a network's logits. Use robust_jax.train.")
    for setting, value in settings.items():
        if len(meant := [key for key, name in keys.items() if setting in (key, name)]) > 1:
            raise UserError(f"{setting} could be {' or '.join(meant)}. Pass it as **{{{meant[0]!r}: ...}}.")
        if not meant:
            raise unknown(f"setting of {method}", setting, keys.values())
        given[meant[0]] = value.item() if isinstance(value, jax.Array) and not value.ndim else value
    return schema.method_of(values.checked(given))


def _beyond_logits(part: Part) -> str:
    """Says what a part of a method needs that a function to logits cannot give, if anything."""
    if isinstance(part, Stage) or not isinstance(part, Algorithm | Criterion):
        return "works on the whole training set, before or after the steps"
    if isinstance(part, Algorithm) and (part.reads_tokens or part.reads_embeddings):
        return "reads or changes the embeddings of tokens"
    if isinstance(part, Algorithm) and part.reads_features:
        return "needs the features that the last layer reads"
    if part.fits_head:
        return "builds the network's last layers itself"
    return "needs what a stage prepares on the training set" if part.helpers else ""


def _sizes(method: str, algorithm: Algorithm, groups: Any, group_sizes: Sequence[float] | None) -> np.ndarray:
    """Returns each group's size in training. Where those are not read, ones stand for them."""
    if group_sizes is None and algorithm.reads_group_sizes:
        raise UserError(f"With these settings, {method} needs group_sizes: the training rows in each group.")
    if groups is None and group_sizes is None and algorithm.needs:
        raise UserError(f"{method} needs {algorithm.needs}. Give their number, as in groups=3.")
    if groups is not None and (not isinstance(groups, int | np.integer) or isinstance(groups, bool) or groups < 1):
        raise UserError(f"groups is the number of groups, and not {quoted(groups)}. Each row's group goes to the step.")
    sizes = np.ones(groups or 1) if group_sizes is None else np.asarray(group_sizes, float)
    if sizes.shape != (groups or sizes.size,) or not (sizes.size and (sizes > 0).all()):
        raise UserError(f"group_sizes must have a number above 0 for each group, and it is {quoted(group_sizes)}.")
    if algorithm.needs == "environments" and len(sizes) < 2:
        raise UserError(f"{method} compares environments, so it needs at least two.")
    return sizes
