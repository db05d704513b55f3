"""Checks a batch of the user's own arrays, and lays it out as a step wants it."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Int

from robust_jax.core import fingerprints
from robust_jax.core.errors import UserError
from robust_jax.core.shards import Shards
from robust_jax.core.types import ABSENT, Array, Batch, PyTree
from robust_jax.methods.shared.algorithm import Algorithm
from robust_jax.methods.shared.step import slots_of

Faults = dict[str, Bool[Array, ""]]  # by its message, whether this device has each fault


def checked(inputs: PyTree, labels: Any, groups: Any, count: int, shards: Shards) -> tuple[Array, Array]:
    """Returns the labels and the groups as arrays, after checking all that is known before the step runs."""
    try:
        _ = shards.count
    except NameError as error:
        raise UserError(
            f"axis={shards.axis!r} needs the step to run under a pmap or shard_map of that name."
        ) from error
    labels = _by_row("labels", labels, "biuf")
    groups = np.zeros(len(labels), np.int32) if groups is None else _by_row("groups", groups, "biu")
    for path, x in jax.tree.leaves_with_path({"inputs": inputs, "groups": groups}):
        if np.shape(x)[:1] != labels.shape or not (isinstance(x, jax.Array) or np.asarray(x).dtype.kind in "biufc"):
            name = path[0].key + jax.tree_util.keystr(path[1:])
            raise UserError(
                f"There are {len(labels)} labels, so {name} must be an array of numbers with {len(labels)} rows. It is "
                f"a {type(x).__name__} of the shape {np.shape(x)}."
            )
    if not isinstance(groups, jax.core.Tracer) and _outside(groups, count):
        raise UserError(_group_message(count))
    return labels.astype(jnp.int32) if _kind(labels) != "f" else labels, groups.astype(jnp.int32)


def _kind(x: Any) -> str:
    return "f" if jnp.issubdtype(x.dtype, jnp.floating) else str(x.dtype.kind)


def _by_row(name: str, given: Any, kinds: str) -> Any:
    is_traced = any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(given))
    x = jnp.asarray(given) if is_traced else np.asarray(given)
    if x.ndim != 1 or not len(x) or _kind(x) not in kinds:
        wanted = "a class index or a real target" if "f" in kinds else "a whole number"
        raise UserError(f"{name} must have {wanted} for each row, and they are {x.dtype} of the shape {x.shape}.")
    return x


def _outside(x: Array, count: int) -> Bool[Array, ""]:
    return ((x < 0) | (x >= count)).any()


def _group_message(count: int) -> str:
    return f"A row's group is not from 0 to {count - 1}. Number the groups from 0, or raise make_step's groups={count}."


def faults(labels: Array, classes: int, groups: Array, count: int, algorithm: Algorithm, shards: Shards) -> Faults:
    found = {_group_message(count): _outside(groups, count)}
    if classes > 1:
        found[f"A label is not from 0 to {classes - 1}, and there are {classes} logits."] = _outside(labels, classes)
    if algorithm.separate_environments and not fingerprints.is_built_in(type(algorithm)):
        message = f"{type(algorithm).__name__} takes each environment apart, so each must have a row in every batch."
        found[message] = (shards.sum(jnp.bincount(groups, length=count)) == 0).any()
    return found


def stop_at(found: Mapping[str, Array], groups: Array, shards: Shards) -> Array:
    """Stops the program on every device if any has a fault. It returns the groups, so that the step waits for that."""
    counts = shards.sum(jnp.stack(list(found.values())).astype(jnp.int32))

    def report(counts: Array) -> Array:
        raising, zero = functools.partial(_raise_first, tuple(found)), jax.ShapeDtypeStruct((), jnp.int32)
        return jnp.asarray(jax.pure_callback(raising, zero, counts, vmap_method="sequential"))

    return groups + jax.lax.cond(counts.any(), report, lambda _: jnp.int32(0), counts)


def _raise_first(messages: tuple[str, ...], counts: np.ndarray) -> np.int32:
    for message, count in zip(messages, np.asarray(counts), strict=True):
        if count:
            raise UserError(message)
    return np.int32(0)


def as_block(inputs: PyTree, labels: Array, groups: Array, by_group: bool, shards: Shards) -> Batch:
    columns = {"inputs": inputs, "row": slots_of(groups, False, shards)}
    return Batch(ABSENT, slots_of(groups, by_group, shards), labels=labels, groups=groups, columns=columns)


def balanced(block: Batch, count: int, shards: Shards) -> Batch:
    """Weights the rows so that each group that is present has an equal share of the mean loss."""
    sizes = shards.sum(jnp.bincount(block.groups, length=count))
    weights = sizes.sum() / (sizes > 0).sum() / sizes[block.groups]
    return block.replace(columns={**block.columns, "weight": weights})


def run_in_parts(
    run: Callable[[Batch, Array | None], PyTree], block: Batch, environments: int, shards: Shards
) -> PyTree:
    """Runs a step on the block: whole, or with a part for each of the `environments` and a mask of those with rows.

    Shapes are fixed before the groups are known. So a part has room for an equal share of the rows if that holds every
    environment, and otherwise for all of them.
    """
    if not environments:
        return run(jax.tree.map(lambda x: x[None, None, None], block), None)
    sizes, rows = jnp.bincount(block.groups, length=environments), len(block.groups)
    share, present = -(-rows // environments), shards.sum(sizes) > 0
    fits = shards.sum((sizes > share).sum()) == 0
    return jax.lax.cond(fits, *(lambda room=room: run(_parts(block, sizes, room), present) for room in (share, rows)))


def _parts(block: Batch, sizes: Int[Array, " environment"], room: int) -> Batch:
    """Returns the block as [shard, environment, microbatch, row]. Real rows fill the padding, so that it is finite."""
    places, firsts = jnp.arange(room), jnp.cumsum(sizes) - sizes
    is_real = places < sizes[:, None]
    rows = jnp.argsort(block.groups, stable=True)[jnp.where(is_real, firsts[:, None] + places, 0)]
    parts = jax.tree.map(lambda x: x[rows], block)
    return jax.tree.map(lambda x: x[None, :, None], parts.replace(slots=jnp.where(is_real, parts.slots, -1)))
