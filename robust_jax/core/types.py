"""The values that pass between data, models, tasks and algorithms."""

from typing import Any

import jax
from flax import struct, traverse_util

Array = Any  # NumPy on the host, JAX on a device
PyTree = Any
MASKED = -1e9  # the logit of an impossible class: finite, so that no gradient becomes NaN


def flat(params: PyTree) -> dict[str, Array]:
    """Weights by path, such as `head/kernel`."""
    return dict(traverse_util.flatten_dict(params, sep="/"))


def nested(weights: dict[str, Array]) -> PyTree:
    return traverse_util.unflatten_dict(weights, sep="/")


class Tokens(struct.PyTreeNode):
    """Sequences laid into rows. A sequence is contiguous and never spans two rows."""

    ids: Array  # [row, column]
    positions: Array  # [row, column], counted from the start of each sequence
    segments: Array  # [row, column], the sequence's index, or -1 for padding
    starts: Array  # [sequence], where it begins in the flattened rows
    lengths: Array  # [sequence]
    extras: dict[str, Array]  # further [row, column] values, such as token types


class Batch(struct.PyTreeNode):
    """One block of examples, as a network sees it.

    The first stream is the input. A source and its target share a row. `columns` has one entry per example, and always
    holds `slot`: the example's place in the global batch, or -1 for a filler.
    """

    streams: dict[str, Tokens]
    columns: dict[str, Array]


class Outputs(struct.PyTreeNode):
    """What a network makes of a batch. A unit is one prediction: a label, an end of a span, or a target token."""

    logits: Array  # [unit, class]
    targets: Array  # [unit], a class, or a float for regression
    owners: Array  # [unit], the example that it belongs to
    weights: Array  # [unit], its share of that example's loss; 0 for padding
    features: Array  # [example, feature]
    penalty: Array = None  # [unit], which a criterion may add to the loss

    def per_example(self, values: Array) -> Array:
        """Sums a value over each example's units."""
        return jax.ops.segment_sum(values, self.owners, len(self.features))
